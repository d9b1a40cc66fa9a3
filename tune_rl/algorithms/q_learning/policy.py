"""The policy of DQN, Rainbow and Ape-X."""

from typing import TYPE_CHECKING, Any

import numpy as np

from tune_rl.algorithms.q_learning import kernels
from tune_rl.algorithms.q_learning.config import DQNConfig
from tune_rl.algorithms.q_learning.rainbow import CompiledRainbow
from tune_rl.arrays import Array, Floats, Integers
from tune_rl.batch import Batch, Stats
from tune_rl.nn.architecture import Architecture
from tune_rl.nn.compiled.network import CompiledNetwork
from tune_rl.nn.compiled.random import Rng
from tune_rl.policies.epsilon_greedy import EpsilonGreedyPolicy, epsilon_greedy
from tune_rl.policies.policy import Acting
from tune_rl.policies.replay_policy import ReplayPolicy

if TYPE_CHECKING:
    from torch import Tensor

    from tune_rl.algorithms.q_learning.losses import TorchQ
    from tune_rl.nn.torch.model import Model


class QPolicy(EpsilonGreedyPolicy, ReplayPolicy):
    """The Q-network of DQN, Rainbow and Ape-X."""

    kind = "dqn"
    stat_names = ("total_loss", "mean_q", "min_q", "max_q", "mean_td_error", "grad_gnorm")
    architecture_keys = (
        *ReplayPolicy.architecture_keys,
        *("dueling", "hiddens", "num_atoms", "v_min", "v_max", "noisy"),
    )
    config: DQNConfig
    learner: "CompiledQ | CompiledRainbow | TorchQ"

    def _architectures(self) -> dict[str, Architecture]:
        config = self.config
        architecture = Architecture(
            config.model,
            self.row_layout,
            self.action_space,
            outputs=self.actions.outputs * config.num_atoms,
            value_outputs=config.num_atoms if config.dueling else 0,
            head_hiddens=tuple(config.hiddens),
            noise=config.sigma0 if config.noisy else None,
            has_target=True,
            mask_entries=self.actions.mask_entries,
        )
        return {"q": architecture}

    def _learner(self) -> "CompiledQ | CompiledRainbow | TorchQ":
        if isinstance(self.network, CompiledNetwork):
            is_plain = self.config.num_atoms == 1 and not self.config.noisy
            return (CompiledQ if is_plain else CompiledRainbow)(self, self.network)
        from tune_rl.algorithms.q_learning.losses import TorchQ

        return TorchQ(self)

    @property
    def target_model(self) -> "Model":
        return self._torch_model(self.network, target=True)

    def greedy_scores(self, outputs: "Tensor", values: "Tensor | None") -> "Tensor":
        from tune_rl.algorithms.q_learning.losses import q_values_from

        return q_values_from(outputs, values, self.config)[0]

    def compute_actions(
        self, obs: Array, state: Floats | None, acting: Acting
    ) -> tuple[Array, None]:
        if not acting.explore:
            return self.learner.q_values(obs).argmax(1), None
        if self.is_plain and acting.envs is not None:  # as below, in one call of a kernel
            return self.learner.explore(obs, self.epsilons[acting.envs], acting.rng), None
        values = self.learner.q_values(obs, acting.rng if self.config.noisy else None)
        return self.explored(values, acting), None

    def action_info(self, obs: Array, state: Floats | None, actions: Array) -> dict[str, Any]:
        return {"q_values": self.learner.q_values(obs)[0]}

    def td_errors(self, batch: Batch) -> Floats:
        """Against the online network, which is the only one that workers are sent."""
        return self.learner.td_errors(batch)

    def _column_types(self) -> dict[str, tuple[tuple[int, ...], Any]]:
        return super()._column_types() | {"actions": ((), np.int64)}

    def learn_on_batch(self, batch: Batch) -> Stats:
        return self.record_stats(self.learner.update(batch))

    def loss(self, batch: dict[str, "Tensor"]) -> tuple["Tensor", dict[str, "Tensor"]]:
        """The statistics must include each row's `td_error`, which sets its priority."""
        from tune_rl.algorithms.q_learning.losses import q_loss

        return q_loss(self.model, self.target_model, batch, self.config)


class CompiledQ:
    """Hands the policy's arrays to the kernels. `losses.TorchQ` has the same methods."""

    def __init__(self, policy: QPolicy, network: CompiledNetwork) -> None:
        self.policy, self.network, self._head = policy, network, network.head
        self._ones = np.ones(0, np.float32)

    def q_values(self, obs: Array, noise: Rng | None = None) -> Floats:
        """`noise` is for the noisy heads that other learners have."""
        rows = self.network.prepare(obs)
        layers, convolutions, params, _, _, outputs, _ = self.network.mlp
        values = kernels.q_values(layers, convolutions, params, outputs, self._head, rows)
        return self.network.mask_illegal(values, obs)

    def explore(self, obs: Array, epsilons: Array, rng: Rng) -> Integers:
        if self.policy.encoder.mask_size:
            return epsilon_greedy(self.q_values(obs), epsilons, rng)
        obs = self.network.prepare(obs)
        layers, convolutions, params, _, _, outputs, _ = self.network.mlp
        return kernels.explore(
            layers, convolutions, params, outputs, self._head, obs, epsilons, rng
        )

    def _transitions(self, batch: Batch) -> kernels.Transitions:
        return (
            self.network.prepare(batch["obs"]),
            batch["actions"],
            batch["rewards"],
            self.network.prepare(batch["new_obs"]),
            batch["terminateds"],
            batch["n_steps"],
            self.network.illegal(batch["new_obs"]),
        )

    def td_errors(self, batch: Batch) -> Floats:
        transitions = self._transitions(batch)
        mlp, gamma = self.network.mlp, self.policy.config.gamma
        return kernels.td_errors(mlp, mlp.params, self._head, transitions, gamma, False)[0]

    def update(self, batch: Batch) -> Stats:
        network, config, transitions = self.network, self.policy.config, self._transitions(batch)
        if len(self._ones) != len(batch["obs"]):
            self._ones = np.ones(len(batch["obs"]), np.float32)
        errors, loss, (mean_q, min_q, max_q, mean_error), norm = kernels.q_update(
            network.mlp,
            network.target,
            self._head,
            transitions,
            batch.get("weights", self._ones),
            config.gamma,
            config.double_q,
            network.steps + 1,
            network.adam,
        )
        network.steps += 1
        return {
            "td_error": errors,
            "total_loss": loss,
            "mean_q": mean_q,
            "min_q": min_q,
            "max_q": max_q,
            "mean_td_error": mean_error,
            "grad_gnorm": norm,
        }

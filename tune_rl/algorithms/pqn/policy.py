"""The policy of PQN."""

from typing import TYPE_CHECKING, Any

import numpy as np

from tune_rl.algorithms.pqn import kernels
from tune_rl.algorithms.pqn.config import PQNConfig
from tune_rl.arrays import Array, Floats, Integers
from tune_rl.batch import Batch, Stats, row_count
from tune_rl.nn.architecture import Architecture
from tune_rl.nn.compiled.acting import ILLEGAL
from tune_rl.nn.compiled.mlp import last_outputs
from tune_rl.nn.compiled.network import CompiledNetwork
from tune_rl.policies.epsilon_greedy import EpsilonGreedyPolicy
from tune_rl.policies.minibatches import epochs_of_minibatches
from tune_rl.policies.policy import Acting
from tune_rl.policies.sequences import to_sequences, trajectory_ends

if TYPE_CHECKING:
    from torch import Tensor

    from tune_rl.algorithms.pqn.losses import TorchPQN

_ROWS_IN_CACHE = 128  # with more, a layer's outputs leave the CPU's cache before they are read


class PQNPolicy(EpsilonGreedyPolicy):
    """PQN's Q-network."""

    kind = "pqn"
    stat_names = kernels.STATS
    config: PQNConfig
    learner: "CompiledPQN | TorchPQN"

    def _architectures(self) -> dict[str, Architecture]:
        architecture = Architecture(
            self.config.model,
            self.row_layout,
            self.action_space,
            outputs=self.actions.outputs,
            value_outputs=0,
            mask_entries=self.actions.mask_entries,
        )
        return {"q": architecture}

    def _learner(self) -> "CompiledPQN | TorchPQN":
        if isinstance(self.network, CompiledNetwork):
            return CompiledPQN(self.network)
        from tune_rl.algorithms.pqn.losses import TorchPQN

        return TorchPQN(self)

    def compute_actions(
        self, obs: Array, state: Floats | None, acting: Acting
    ) -> tuple[Array, Floats | None]:
        values, state = self.learner.q_values(obs, state)
        return self.explored(values, acting) if acting.explore else values.argmax(1), state

    def action_info(self, obs: Array, state: Floats | None, actions: Array) -> dict[str, Any]:
        return {"q_values": self.learner.q_values(obs, state)[0][0]}

    def postprocess(self, batch: Batch) -> Batch:
        config = self.config
        batch["ends"] = trajectory_ends(batch["streams"], batch["terminateds"], batch["truncateds"])
        batch["value_targets"] = kernels.lambda_returns(
            batch["rewards"], self._next_values(batch), batch["ends"], config.gamma, config.lambda_
        )
        return batch

    def _next_values(self, batch: Batch) -> Floats:
        """The highest Q-value after each row. A time limit bootstraps, and a true end does not."""
        states = None
        if self.state_size:
            states = self.learner.q_values(batch["obs"], batch["state_in"])[1]
        best: Floats = self.learner.q_values(batch["new_obs"], states)[0].max(1)
        best[batch["terminateds"] | (best == ILLEGAL)] = 0
        return best

    def _column_types(self) -> dict[str, tuple[tuple[int, ...], Any]]:
        return {
            "obs": (self.row_layout.shape, self.row_layout.dtype),
            "actions": ((), np.int64),
            "value_targets": ((), np.float32),
        }

    def learn_on_batch(self, batch: Batch) -> Stats:
        config, rows = self.config, row_count(batch)
        batch = {name: column for name, column in batch.items() if name != "new_obs"}
        if self.state_size:
            batch = to_sequences(batch, config.model.max_seq_len)
        items = row_count(batch)
        size = config.sgd_minibatch_size * items // rows
        minibatches = epochs_of_minibatches(
            items, size, config.num_sgd_iter, config.num_learner_actors, self.rng
        )
        return self.record_stats(self.learner.update(batch, minibatches))

    def loss(self, batch: dict[str, "Tensor"]) -> tuple["Tensor", dict[str, "Tensor"]]:
        from tune_rl.algorithms.pqn.losses import pqn_loss

        return pqn_loss(self.model, batch)


class CompiledPQN:
    """Hands the policy's arrays to the kernels. `losses.TorchPQN` has the same methods."""

    def __init__(self, network: CompiledNetwork) -> None:
        self.network = network

    def q_values(self, obs: Array, state: Floats | None) -> tuple[Floats, None]:
        """With illegal actions at `ILLEGAL`; and the next state."""
        if len(obs) > _ROWS_IN_CACHE:
            starts = range(0, len(obs), _ROWS_IN_CACHE)
            blocks = [self.q_values(obs[at : at + _ROWS_IN_CACHE], None)[0] for at in starts]
            return np.concatenate(blocks), None
        rows = self.network.prepare(obs)
        layers, convolutions, params, _, _, outputs, _ = self.network.mlp
        values = last_outputs(layers, convolutions, params, outputs, rows).copy()
        return self.network.mask_illegal(values, obs), None

    def update(self, batch: Batch, minibatches: Integers) -> Stats:
        """One update on each line of row numbers. Returns mean statistics."""
        network = self.network
        network.reserve(minibatches.shape[1])
        sums = kernels.train_minibatches(
            network.mlp,
            network.features(batch["obs"]),
            batch["actions"],
            batch["value_targets"],
            minibatches,
            network.steps + 1,
            network.adam,
        )
        network.steps += len(minibatches)
        return dict(zip(kernels.STATS, (sums / len(minibatches)).tolist(), strict=True))

"""The policies of SAC and TD3."""

import math
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from tune_rl.algorithms.continuous import kernels
from tune_rl.algorithms.continuous.compiled import (
    CRITIC_STATS,
    CompiledContinuous,
    CompiledSAC,
    CompiledTD3,
)
from tune_rl.algorithms.continuous.config import ContinuousConfig, SACConfig, TD3Config
from tune_rl.algorithms.continuous.temperature import Temperature
from tune_rl.arrays import Array, Floats
from tune_rl.batch import Batch, Stats, row_count
from tune_rl.errors import ConfigError, DivergenceError
from tune_rl.nn.actions import BoxActions, DiscreteActions, actions_for
from tune_rl.nn.architecture import Architecture
from tune_rl.nn.compiled.acting import first_non_finite
from tune_rl.nn.network import Weights
from tune_rl.policies.epsilon_policy import ARM, EpsilonPolicy
from tune_rl.policies.policy import Acting
from tune_rl.policies.replay_policy import ReplayPolicy
from tune_rl.schedules import rate_with_peak

if TYPE_CHECKING:
    from torch import Tensor

    from tune_rl.algorithms.continuous.losses import TorchContinuous
    from tune_rl.nn.torch.model import Model
    from tune_rl.nn.torch.network import Tensors

_PENALTY_HALF_LIFE = 750  # updates of the actor


class ContinuousPolicy(ReplayPolicy):
    """An actor, whose actions lie in [-1, 1], and one network that holds both critics."""

    stat_names: ClassVar[tuple[str, ...]] = (
        *CRITIC_STATS,
        "grad_gnorm",
        "actor_loss",
        "actor_gnorm",
    )
    architecture_keys = (
        *ReplayPolicy.architecture_keys,
        *("twin_q", "critic_hiddens", "critic_layer_norm"),
    )
    config: ContinuousConfig
    learner: "CompiledContinuous | TorchContinuous"

    _compiled_learner: ClassVar[type[CompiledContinuous]]

    def _actor_architecture(self) -> Architecture:
        raise NotImplementedError

    def _actions(self) -> BoxActions:
        actions = actions_for(self.action_space, most_choices=0)
        if not (isinstance(actions, BoxActions) and actions.bounded):
            others = "PPO, A2C or IMPALA"
            if isinstance(actions, DiscreteActions):
                others = f"DQN, Rainbow, Ape-X, {others}"
            raise ConfigError(
                f"env: {self.config.algorithm} needs continuous actions with finite bounds, got "
                f"{self.action_space}. Use {others}."
            )
        return actions

    def _architectures(self) -> dict[str, Architecture]:
        config, model = self.config, self.config.model
        hiddens = model.fcnet_hiddens if config.critic_hiddens is None else config.critic_hiddens
        # The action joins after the convolutions or the custom model, which both critics share.
        front = model if model.custom_model else model.model_copy(update={"fcnet_hiddens": []})
        critics = Architecture(
            front,
            self.row_layout,
            self.action_space,
            outputs=1,
            value_outputs=int(config.twin_q),
            head_hiddens=tuple(hiddens),
            has_target=True,
            layer_norm=config.critic_layer_norm,
            action_inputs=self.actions.outputs,
        )
        return {"actor": self._actor_architecture(), "critics": critics}

    def _learner(self) -> "CompiledContinuous | TorchContinuous":
        if self.backend == "compiled":
            return self._compiled_learner(self)
        from tune_rl.algorithms.continuous.losses import TorchContinuous

        return TorchContinuous(self)

    def _model_of(self, network: str, target: bool = False) -> "Model":
        return self._torch_model(self.networks[network], target)

    @property
    def critic_model(self) -> "Model":
        return self._model_of("critics")

    def _rate(self, peak: float | None) -> float:
        """A learning rate that follows `lr_schedule`, and by default is the actor's."""
        if peak is None:
            return self.cur_lr
        return rate_with_peak(self.config.lr_schedule, peak, self.timestep)

    def set_timestep(self, timestep: int) -> None:
        super().set_timestep(timestep)
        config = self.config
        if config.critic_lr is not None:
            self.networks["critics"].adam[0] = self._rate(config.critic_lr)
        warm_up = config.random_timesteps
        self._acts_at_random = timestep < (config.learning_starts if warm_up is None else warm_up)

    def applied_values(self) -> dict[str, float]:
        critic_lr = float(self.networks["critics"].adam[0])
        return super().applied_values() | {"cur_critic_lr": critic_lr}

    def compute_actions(
        self, obs: Array, state: Floats | None, acting: Acting
    ) -> tuple[Array, None]:
        if not acting.explore:
            return np.tanh(self._actor_outputs(obs)[:, : self.actions.outputs]), None
        noise = self.exploration_noise(len(obs), acting, self.config.noise_correlation)
        if self._acts_at_random:
            return kernels.uniform_actions(noise), None
        return self._explore(self._actor_outputs(obs), noise, acting), None

    def _actor_outputs(self, obs: Array) -> Floats:
        """Checked here, since an environment would take the blame for what follows from a NaN."""
        outputs = self.learner.actor_outputs(obs)
        if first_non_finite(outputs.ravel()) >= 0 and np.isfinite(obs).all():
            raise DivergenceError(
                f"Training diverged at step {self.timestep}, by update {self.num_updates}: the "
                f"actor's output is not finite, at learning rate {self.cur_lr:g}."
            )
        return outputs

    def _explore(self, outputs: Floats, noise: Array, acting: Acting) -> Floats:
        raise NotImplementedError

    def greedy_scores(self, outputs: "Tensor", values: "Tensor | None") -> "Tensor":
        return outputs[:, : self.actions.outputs].tanh()

    def td_errors(self, batch: Batch) -> Floats:
        """Against the online networks, which are all that workers are sent, and without noise."""
        noise = np.zeros((row_count(batch), self.actions.outputs))
        return self.learner.td_errors(batch | {"new_noise": noise})

    def _column_types(self) -> dict[str, tuple[tuple[int, ...], Any]]:
        return super()._column_types() | {"actions": ((self.actions.outputs,), np.float32)}

    def learn_on_batch(self, batch: Batch) -> Stats:
        """`total_loss` and `grad_gnorm` are the critics'."""
        noise = kernels.normals(self.rng, row_count(batch), self.actions.outputs)
        stats = self.learner.update(batch | {"noise": noise[0], "new_noise": noise[1]})
        if not math.isfinite(stats.get("actor_loss", 0) + stats.get("actor_gnorm", 0)):
            stats |= {"total_loss": stats["actor_loss"], "grad_gnorm": stats["actor_gnorm"]}
        return self.record_stats(stats)

    def update_targets(self, tau: float | None = None) -> None:
        super().update_targets(self.config.tau if tau is None else tau)

    def next_values(self, batch: "Tensors", online: bool = False) -> "Tensor":
        """What the critics' targets bootstrap from: the value of each `new_obs`."""
        raise NotImplementedError

    def loss(self, batch: "Tensors") -> tuple["Tensor", "Tensors"]:
        """The critics'. The statistics must include each row's `td_error`, for its priority."""
        from tune_rl.algorithms.continuous.losses import critic_loss

        return critic_loss(self.critic_model, self.next_values(batch), batch, self.config.gamma)

    def actor_loss(self, batch: "Tensors") -> tuple["Tensor", "Tensors"]:
        raise NotImplementedError


class SACPolicy(ContinuousPolicy):
    """SAC's actor, critics and temperature."""

    kind = "sac"
    stat_names = (*ContinuousPolicy.stat_names, "entropy")
    config: SACConfig

    _compiled_learner = CompiledSAC

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.temperature = Temperature()
        if self.target_entropy >= (highest := self.actions.outputs * math.log(2)):
            raise ConfigError(
                f"target_entropy: must lie below {highest:.3g}, that of uniform actions, got "
                f"{self.target_entropy:g}."
            )

    def _actor_architecture(self) -> Architecture:
        outputs = 2 * self.actions.outputs  # means, and log deviations
        return Architecture(self.config.model, self.row_layout, self.action_space, outputs, 0)

    @property
    def alpha(self) -> float:
        return self.config.initial_alpha * self.temperature.factor

    @property
    def target_entropy(self) -> float:
        given = self.config.target_entropy
        return -float(self.actions.outputs) if given == "auto" else given

    def applied_values(self) -> dict[str, float]:
        own = {"alpha": self.alpha, "cur_alpha_lr": self._rate(self.config.alpha_lr)}
        return super().applied_values() | own | {"target_entropy": self.target_entropy}

    def _explore(self, outputs: Floats, noise: Array, acting: Acting) -> Floats:
        return kernels.squashed_gaussian(outputs, noise)[0]

    def learn_on_batch(self, batch: Batch) -> Stats:
        stats, config = super().learn_on_batch(batch), self.config
        if "entropy" in stats and config.initial_alpha:
            rate = self._rate(config.alpha_lr)
            self.temperature.update(
                stats["entropy"], self.target_entropy, rate, config.adam_epsilon
            )
        return stats

    def next_values(self, batch: "Tensors", online: bool = False) -> "Tensor":
        from tune_rl.algorithms.continuous.losses import sac_next_values

        return sac_next_values(self.model, self._model_of("critics", not online), batch, self.alpha)

    def actor_loss(self, batch: "Tensors") -> tuple["Tensor", "Tensors"]:
        """The statistics must include `entropy`, which steers the temperature."""
        from tune_rl.algorithms.continuous.losses import sac_actor_loss

        return sac_actor_loss(self.model, self.critic_model, batch, self.alpha)

    def get_state(self) -> Weights:
        return super().get_state() | {"temperature": self.temperature.state.copy()}

    def set_state(self, state: Weights) -> None:
        super().set_state(state)
        self.temperature.state[:] = state["temperature"]


class TD3Policy(ContinuousPolicy, EpsilonPolicy):
    """TD3's actor and critics. Its `epsilons` are the sizes of each environment's action noise."""

    kind = "td3"
    config: TD3Config

    _compiled_learner = CompiledTD3

    def _actor_architecture(self) -> Architecture:
        model, outputs = self.config.model, self.actions.outputs
        return Architecture(model, self.row_layout, self.action_space, outputs, 0, has_target=True)

    def initial_noise(self, rows: int) -> Array:
        return np.full((rows, self.actions.log_stds + 1), np.nan)  # the last is for the arm

    def exploration_noise(self, rows: int, acting: Acting, correlation: float) -> Array:
        memory = self.initial_noise(rows) if acting.noise is None else acting.noise
        if not self.is_adaptive or acting.envs is None:
            return kernels.noise_by_arm(memory, np.array([correlation]), acting.rng)
        self._choose_arms(memory, acting.envs, acting.rng)
        correlations = self.exploration.correlations(len(self.arm_epsilons), correlation)
        return kernels.noise_by_arm(memory, correlations, acting.rng)

    def _arm_traits(self, count: int) -> dict[str, list[float]]:
        correlations = self.exploration.correlations(count, self.config.noise_correlation)
        return {"hold": [1] * count, "correlation": correlations.tolist()}

    @property
    def action_penalty(self) -> float:
        """Without it, the actor follows an untrained critic's slope to the bounds of its actions.

        There tanh passes no gradient, and a plant may run away. The rows that this leaves in replay
        then dwarf all differences near the optimum. SAC's temperature does the same job.
        """
        updates = self.networks["critics"].steps / self.config.policy_delay
        return self.config.action_penalty * math.pow(0.5, updates / _PENALTY_HALF_LIFE)

    def applied_values(self) -> dict[str, float]:
        return super().applied_values() | {"action_penalty": self.action_penalty}

    def _explore(self, outputs: Floats, noise: Array, acting: Acting) -> Floats:
        envs, epsilons = acting.envs, self.epsilons
        scales = np.full(len(noise), epsilons.mean()) if envs is None else epsilons[envs]
        if self.is_adaptive and envs is not None and acting.noise is not None:
            scales = self.arm_epsilons[acting.noise[:, ARM].astype(int)]
        return kernels.noisy_actions(outputs, noise, scales, math.inf)

    def next_values(self, batch: "Tensors", online: bool = False) -> "Tensor":
        from tune_rl.algorithms.continuous.losses import td3_next_values

        actor, critics = (self._model_of(name, not online) for name in ("actor", "critics"))
        return td3_next_values(actor, critics, batch, self.config)

    def actor_loss(self, batch: "Tensors") -> tuple["Tensor", "Tensors"]:
        from tune_rl.algorithms.continuous.losses import td3_actor_loss

        return td3_actor_loss(self.model, self.critic_model, batch, self.action_penalty)

"""The policies of A2C, PPO and IMPALA."""

import math
import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from tune_rl.algorithms.actor_critic import kernels
from tune_rl.algorithms.actor_critic.config import (
    A2CConfig,
    ActorCriticConfig,
    ImpalaConfig,
    PPOConfig,
)
from tune_rl.algorithms.actor_critic.kernels import LossTerms
from tune_rl.algorithms.actor_critic.returns import (
    explained_variance,
    generalized_advantages,
    vtrace,
)
from tune_rl.arrays import Array, Floats, Integers
from tune_rl.batch import Batch, Stats, row_count
from tune_rl.errors import ConfigWarning
from tune_rl.nn.actions import Actions, MixedActions, log_softmax
from tune_rl.nn.architecture import Architecture
from tune_rl.nn.compiled.network import CompiledNetwork
from tune_rl.policies.learning_policy import LearningPolicy
from tune_rl.policies.minibatches import epochs_of_minibatches
from tune_rl.policies.policy import Acting, Weights
from tune_rl.policies.sequences import to_sequences, trajectory_ends
from tune_rl.schedules import schedule_value

if TYPE_CHECKING:
    from torch import Tensor

    from tune_rl.algorithms.actor_critic.losses import TorchActorCritic

_ROWS_IN_CACHE = 512  # with more, a layer's outputs leave the CPU's cache before they are read


class ActorCriticPolicy(LearningPolicy):
    stat_names = (*kernels.STATS[: kernels.CLIP_FRACTION], "vf_explained_var")
    config: ActorCriticConfig
    learner: "CompiledActorCritic | TorchActorCritic"

    def _actions(self) -> Actions:
        actions = super()._actions()
        for key, neutral in {"noise_correlation": 0, "initial_std": 1}.items():
            if not actions.log_stds and getattr(self.config, key) != neutral:
                message = f"{key} has no effect: {self.action_space} is discrete."
                warnings.warn(message, ConfigWarning, stacklevel=2)
        return actions

    def _architectures(self) -> dict[str, Architecture]:
        architecture = Architecture(
            self.config.model,
            self.row_layout,
            self.action_space,
            outputs=self.actions.outputs,
            value_outputs=1,
            may_separate_value=True,
            log_stds=self.actions.log_stds,
            initial_std=self.config.initial_std,
            orthogonal=True,
            first_outputs=self.actions.layout.first_numbers,
        )
        return {"actor_critic": architecture}

    def _why_not_compiled(self, architecture: Architecture) -> str | None:
        if isinstance(self.actions, MixedActions):
            return "it has no kernels for discrete and continuous actions together"
        return super()._why_not_compiled(architecture)

    def _learner(self) -> "CompiledActorCritic | TorchActorCritic":
        if isinstance(self.network, CompiledNetwork):
            return CompiledActorCritic(self, self.network)
        from tune_rl.algorithms.actor_critic.losses import TorchActorCritic

        return TorchActorCritic(self)

    def compute_actions(
        self, obs: Array, state: Floats | None, acting: Acting
    ) -> tuple[Array, Floats | None]:
        inputs, state = self.learner.action_dist_inputs(obs, state)
        actions, correlation = self.actions, self.config.noise_correlation
        if not acting.explore:
            return actions.greedy(inputs), state
        if correlation and actions.log_stds:
            # Each step's noise is still a standard normal, and the loss takes it as one.
            noise = self.exploration_noise(len(obs), acting, correlation)
            return actions.sample(inputs, acting.rng, noise), state
        return actions.sample(inputs, acting.rng), state

    def action_info(self, obs: Array, state: Floats | None, actions: Array) -> dict[str, Any]:
        inputs, values, _ = self.learner.predict(obs, state)
        logp = self.actions.log_prob(inputs, actions)
        return {"action_dist_inputs": inputs[0], "action_logp": logp[0], "vf_preds": values[0]}

    def _evaluate(self, batch: Batch) -> tuple[Floats, Floats, Floats]:
        """Each row's distribution inputs, value, and the value of its next observation."""
        inputs, values, states = self.learner.predict(batch["obs"], batch.get("state_in"))
        next_values = np.append(values[1:], np.float32(0))
        next_values[batch["terminateds"]] = 0
        cut = batch["ends"] & ~batch["terminateds"]
        if cut.any():
            last_states = None if states is None else states[cut]
            next_values[cut] = self.learner.predict(batch["new_obs"][cut], last_states)[1]
        return inputs, values, next_values

    def postprocess(self, batch: Batch) -> Batch:
        # One pass over the fragment costs far less than a value and a log probability each step.
        batch["ends"] = trajectory_ends(batch["streams"], batch["terminateds"], batch["truncateds"])
        inputs, values, next_values = self._evaluate(batch)
        batch["action_dist_inputs"], batch["vf_preds"] = inputs, values
        batch["action_logp"] = self.actions.log_prob(inputs, batch["actions"])
        self._add_targets(batch, next_values)
        return batch

    def _add_targets(self, batch: Batch, next_values: Floats) -> None:
        """Add `advantages` and `value_targets`, if they can be known at sampling time."""

    def _column_types(self) -> dict[str, tuple[tuple[int, ...], Any]]:
        outputs, log_stds = self.actions.outputs, self.actions.log_stds
        example = self.actions.greedy(np.zeros((1, outputs + log_stds), np.float32))
        return {
            "obs": (self.row_layout.shape, self.row_layout.dtype),
            "actions": (example.shape[1:], example.dtype),
            "action_dist_inputs": ((outputs + log_stds,), np.float32),
            **dict.fromkeys(("action_logp", "vf_preds", *self._target_columns), ((), np.float32)),
        }

    _target_columns: tuple[str, ...] = ("advantages", "value_targets")

    def learn_on_batch(self, batch: Batch) -> Stats:
        rows = row_count(batch)
        batch = {name: column for name, column in batch.items() if name != "new_obs"}
        explained = explained_variance(batch["vf_preds"], batch["value_targets"])
        if self.is_warming_up:
            batch["advantages"] = np.zeros_like(batch["advantages"])
        if self.state_size:
            batch = to_sequences(batch, self.config.model.max_seq_len)
        minibatches = self._minibatches(row_count(batch), rows)
        stats = self.learner.update(batch, minibatches)
        return self.record_stats({"vf_explained_var": explained, **stats})

    def _minibatches(self, items: int, rows: int) -> Integers:
        """For each update, the numbers of its items: rows, or with an LSTM sequences."""
        return epochs_of_minibatches(items, items, 1, self.config.num_learner_actors, None)

    def loss_terms(self) -> LossTerms:
        config = self.config
        entropy = schedule_value(config.entropy_coeff_schedule, config.entropy_coeff, self.timestep)
        return LossTerms(
            clipped=False,
            clip=math.inf,
            vf_clip=math.inf,
            vf_coeff=config.vf_loss_coeff,
            entropy_coeff=0.0 if self.is_warming_up else entropy,
            kl_coeff=0.0,
        )

    def _warmup_scale(self) -> float:
        """The critic shares this rate, so the actor is held by its loss instead."""
        return 1.0 if self.is_warming_up else super()._warmup_scale()

    def start_from(self, state: Weights) -> None:
        most = math.log(self.config.initial_std)
        names = {"weights/log_std", "average/log_std"} & state.keys()
        super().start_from(state | {name: np.minimum(state[name], most) for name in names})

    def applied_values(self) -> dict[str, float]:
        return {**super().applied_values(), "entropy_coeff": self.loss_terms().entropy_coeff}

    def loss(self, batch: dict[str, "Tensor"]) -> tuple["Tensor", dict[str, "Tensor"]]:
        from tune_rl.algorithms.actor_critic.losses import actor_critic_loss

        return actor_critic_loss(self.model, self.actions, batch, self.loss_terms())


class A2CPolicy(ActorCriticPolicy):
    """A2C's actor and critic."""

    kind = "a2c"
    config: A2CConfig

    def _add_targets(self, batch: Batch, next_values: Floats) -> None:
        config, values = self.config, batch["vf_preds"]
        lambda_ = config.lambda_ if config.use_gae else 1.0
        batch["advantages"] = generalized_advantages(
            batch["rewards"], values, next_values, batch["ends"], config.gamma, lambda_
        )
        batch["value_targets"] = batch["advantages"] + values


class PPOPolicy(A2CPolicy):
    """PPO's actor and critic."""

    kind = "ppo"
    stat_names = (*A2CPolicy.stat_names, "clip_fraction")
    config: PPOConfig

    # Kept apart from `kl_coeff`, so that a restored trial's own coefficient takes effect.
    kl_multiplier = 1.0

    def _minibatches(self, items: int, rows: int) -> Integers:
        config = self.config
        size = config.sgd_minibatch_size * items // rows
        rng = self.rng if config.shuffle_sequences else None
        return epochs_of_minibatches(
            items, size, config.num_sgd_iter, config.num_learner_actors, rng
        )

    def learn_on_batch(self, batch: Batch) -> Stats:
        stats = super().learn_on_batch(batch)
        kl = stats.get("kl")
        if self.config.kl_coeff and kl is not None:
            if kl > 2 * self.config.kl_target:
                self.kl_multiplier = min(self.kl_multiplier * 1.5, 1e4)
            elif kl < self.config.kl_target / 2:
                # The floor lets the penalty come back after a long quiet stretch.
                self.kl_multiplier = max(self.kl_multiplier / 2, 1e-4)
        return stats

    def loss_terms(self) -> LossTerms:
        config, terms = self.config, super().loss_terms()
        return terms._replace(
            clipped=True,
            clip=schedule_value(config.clip_param_schedule, config.clip_param, self.timestep),
            vf_clip=config.vf_clip_param or math.inf,
            kl_coeff=config.kl_coeff * self.kl_multiplier,
        )

    def applied_values(self) -> dict[str, float]:
        terms = self.loss_terms()
        own = {"cur_clip_param": terms.clip, "cur_kl_coeff": terms.kl_coeff}
        return {**super().applied_values(), **own}

    def get_state(self) -> Weights:
        return {**super().get_state(), "kl_multiplier": np.array([self.kl_multiplier])}

    def set_state(self, state: Weights) -> None:
        super().set_state(state)
        self.kl_multiplier = float(state["kl_multiplier"][0])


class ImpalaPolicy(ActorCriticPolicy):
    """IMPALA's actor and critic, which learn from V-trace targets."""

    kind = "impala"
    config: ImpalaConfig

    _target_columns = ("rewards",)

    def _column_types(self) -> dict[str, tuple[tuple[int, ...], Any]]:
        types = super()._column_types()
        flags = dict.fromkeys(("ends", "terminateds"), ((), np.bool_))
        return {**types, "new_obs": types["obs"], **flags}

    def learn_on_batch(self, batch: Batch) -> Stats:
        """V-trace's targets carry no gradient, so they come first and the rest is A2C's update."""
        config = self.config
        if self.state_size:
            batch = {**batch, "state_in": self._unrolled_states(batch)}
        inputs, values, next_values = self._evaluate(batch)
        log_ratios = self.actions.log_prob(inputs, batch["actions"]) - batch["action_logp"]
        targets, advantages = vtrace(
            batch["rewards"],
            values,
            next_values,
            np.exp(np.minimum(log_ratios, 20)),
            batch["ends"],
            config.gamma,
            config.lambda_,
            config.vtrace_clip_rho_threshold,
            config.vtrace_clip_pg_rho_threshold,
        )
        return super().learn_on_batch({**batch, "value_targets": targets, "advantages": advantages})

    def _unrolled_states(self, batch: Batch) -> Floats:
        """The LSTM's states under these weights, from the worker's at each trajectory's start."""
        states, goes_on = batch["state_in"].copy(), np.append(~batch["ends"][:-1], False)
        rows = np.flatnonzero(~np.roll(goes_on, 1))
        while len(rows := rows[goes_on[rows]]):
            states[rows + 1] = self.learner.action_dist_inputs(batch["obs"][rows], states[rows])[1]
            rows += 1
        return states


class CompiledActorCritic:
    """Hands the policy's arrays to the kernels. `losses.TorchActorCritic` has the same methods."""

    def __init__(self, policy: ActorCriticPolicy, network: CompiledNetwork) -> None:
        self.policy, self.network, self._head = policy, network, network.head
        self._policy_layers = network.mlp.layers[: network.head + 1]  # acting needs no value
        self._log_std_start = network.layout.starts.get("log_std", -1)
        self._starts = np.cumsum([0, *policy.actions.sizes])

    def action_dist_inputs(self, obs: Array, state: Floats | None) -> tuple[Floats, None]:
        """Logits, or means and then log deviations; and the next state."""
        rows, head, log_std_start = self.network.prepare(obs), self._head, self._log_std_start
        layers, (_, convolutions, params, _, _, outputs, _) = self._policy_layers, self.network.mlp
        inputs = kernels.action_dist_inputs(
            layers, convolutions, params, outputs, head, log_std_start, rows
        )
        return self.network.mask_illegal(inputs, obs), None

    def predict(self, obs: Array, state: Floats | None) -> tuple[Floats, Floats, None]:
        """Distribution inputs, values and the next state."""
        if len(obs) > _ROWS_IN_CACHE:
            blocks = np.array_split(obs, math.ceil(len(obs) / _ROWS_IN_CACHE))
            by_block = [self.predict(block, None)[:2] for block in blocks]
            inputs, values = map(np.concatenate, zip(*by_block, strict=True))
            return inputs, values, None
        rows, mlp, head = self.network.prepare(obs), self.network.mlp, self._head
        inputs = kernels.action_dist_inputs(
            mlp.layers, mlp.convolutions, mlp.params, mlp.outputs, head, self._log_std_start, rows
        )
        return self.network.mask_illegal(inputs, obs), mlp.outputs[-1, : len(obs)].copy(), None

    def update(self, batch: Batch, minibatches: Integers) -> Stats:
        """One update on each line of row numbers. Returns mean statistics."""
        network, old_inputs = self.network, batch["action_dist_inputs"]
        if self._log_std_start < 0:
            parts = np.split(old_inputs, self._starts[1:-1], axis=1)
            old_inputs = np.hstack([log_softmax(part) for part in parts])
        rollouts = kernels.Rollouts(
            obs=network.features(batch["obs"]),
            actions=batch["actions"].astype(np.float32).reshape(len(batch["actions"]), -1),
            action_logp=batch["action_logp"],
            action_dist_inputs=old_inputs,
            advantages=batch["advantages"],
            value_targets=batch["value_targets"],
            vf_preds=batch["vf_preds"],
            illegal=network.illegal(batch["obs"]),
            starts=self._starts,
        )
        network.reserve(minibatches.shape[1])
        terms = self.policy.loss_terms()
        sums = kernels.train_minibatches(
            network.mlp,
            self._head,
            self._log_std_start,
            rollouts,
            minibatches,
            terms,
            network.steps + 1,
            network.adam,
        )
        network.steps += len(minibatches)
        stats = dict(zip(kernels.STATS, (sums / len(minibatches)).tolist(), strict=True))
        if not terms.clipped:
            del stats["clip_fraction"]
        return stats

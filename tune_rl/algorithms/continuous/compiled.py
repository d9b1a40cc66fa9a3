"""Hands a policy's arrays to the kernels. `losses.TorchContinuous` has the same methods."""

from typing import Any

import numpy as np

from tune_rl.algorithms.continuous import kernels
from tune_rl.arrays import Array, Floats
from tune_rl.batch import Batch, Stats
from tune_rl.nn.compiled.mlp import last_outputs
from tune_rl.nn.compiled.network import CompiledNetwork

CRITIC_STATS = ("mean_td_error", "total_loss", "mean_q", "min_q", "max_q")


class CompiledContinuous:
    def __init__(self, policy: Any) -> None:
        self.policy = policy
        self.actor: CompiledNetwork = policy.networks["actor"]
        self.critics: CompiledNetwork = policy.networks["critics"]
        self._heads = np.array(sorted({self.critics.head, len(self.critics.mlp.layers) - 1}))
        self._ones = np.ones(0, np.float32)

    def actor_outputs(self, obs: Array, target: bool = False) -> Floats:
        obs = self.actor.prepare(obs)
        layers, convolutions, params, _, _, outputs, _ = self.actor.mlp
        return last_outputs(
            layers, convolutions, self.actor.target if target else params, outputs, obs
        )

    def _next_actions(self, batch: Batch, online: bool) -> tuple[Floats, Floats]:
        """The actions that targets bootstrap from, and what is taken off their values."""
        raise NotImplementedError

    def _update_actor(self, obs: Floats, batch: Batch) -> Stats:
        raise NotImplementedError

    def _transitions(self, batch: Batch) -> kernels.Transitions:
        rows = len(batch["obs"])
        if len(self._ones) != rows:
            self._ones = np.ones(rows, np.float32)
            self.critics.reserve(rows)
        obs, new_obs = self.actor.prepare(batch["obs"]), self.actor.prepare(batch["new_obs"])
        rewards, terminateds = batch["rewards"], batch["terminateds"]
        return obs, batch["actions"], rewards, new_obs, terminateds, batch["n_steps"]

    def td_errors(self, batch: Batch) -> Floats:
        transitions, gamma = self._transitions(batch), self.policy.config.gamma
        mlp, heads, following = self.critics.mlp, self._heads, self._next_actions(batch, True)
        targets = kernels.td_targets(mlp, mlp.params, heads, transitions, *following, gamma)
        inputs = kernels.side_by_side(*transitions[:2])
        return kernels.critic_loss(mlp, heads, inputs, targets, self._ones)[0]

    def update(self, batch: Batch) -> Stats:
        critics, config, transitions = self.critics, self.policy.config, self._transitions(batch)
        (errors, *numbers), norm = kernels.critic_update(
            critics.mlp,
            critics.target,
            self._heads,
            transitions,
            *self._next_actions(batch, False),
            batch.get("weights", self._ones),
            config.gamma,
            critics.steps + 1,
            critics.adam,
        )
        critics.steps += 1
        stats = dict(zip(CRITIC_STATS, numbers, strict=True), td_error=errors, grad_gnorm=norm)
        if critics.steps % config.policy_delay == 0:
            self.actor.steps += 1
            stats |= self._update_actor(transitions[0], batch)
        return stats


class CompiledSAC(CompiledContinuous):
    def _next_actions(self, batch: Batch, online: bool) -> tuple[Floats, Floats]:
        outputs = self.actor_outputs(batch["new_obs"])
        actions, log_probs = kernels.squashed_gaussian(outputs, batch["new_noise"])
        log_probs *= self.policy.alpha
        return actions, log_probs

    def _update_actor(self, obs: Floats, batch: Batch) -> Stats:
        actor, noise, alpha = self.actor, batch["noise"], self.policy.alpha
        loss, norm, entropy = kernels.sac_actor_update(
            actor.mlp, self.critics.mlp, self._heads, obs, noise, alpha, actor.steps, actor.adam
        )
        return {"actor_loss": loss, "actor_gnorm": norm, "entropy": entropy}


class CompiledTD3(CompiledContinuous):
    def _next_actions(self, batch: Batch, online: bool) -> tuple[Floats, Floats]:
        config, noise = self.policy.config, batch["new_noise"]
        outputs = self.actor_outputs(batch["new_obs"], target=not online)
        scales = np.full(len(noise), config.target_noise)
        actions = kernels.noisy_actions(outputs, noise, scales, config.target_noise_clip)
        return actions, np.zeros(len(noise), np.float32)

    def _update_actor(self, obs: Floats, batch: Batch) -> Stats:
        actor = self.actor
        loss, norm = kernels.td3_actor_update(
            actor.mlp,
            self.critics.mlp,
            self._heads,
            obs,
            self.policy.action_penalty,
            actor.steps,
            actor.adam,
        )
        return {"actor_loss": loss, "actor_gnorm": norm}

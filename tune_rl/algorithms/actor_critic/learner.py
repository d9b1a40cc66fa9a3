"""Actor-critic on the compiled back end. `losses.TorchActorCritic` has the same methods."""

import numpy as np

from tune_rl.algorithms.actor_critic import kernels
from tune_rl.batch import Batch, Stats
from tune_rl.nn.actions import log_softmax
from tune_rl.nn.compiled.jit import Array, Floats, Integers
from tune_rl.nn.compiled.mlp import OUTPUTS, forward
from tune_rl.nn.compiled.network import CompiledNetwork


class CompiledActorCritic:
    def __init__(self, network: CompiledNetwork) -> None:
        self.network, self._head = network, network.head
        self._log_std_start = network.layout.starts.get("log_std", -1)

    def action_dist_inputs(self, obs: Array, state: Floats | None) -> tuple[Floats, None]:
        """Logits, or means and then log deviations; and the next state."""
        obs, head, log_std_start = self.network.prepare(obs), self._head, self._log_std_start
        layers, params, _, _, outputs, _ = self.network.mlp
        return kernels.action_dist_inputs(layers, params, outputs, head, log_std_start, obs), None

    def predict(self, obs: Array, state: Floats | None) -> tuple[Floats, Floats, None]:
        """Distribution inputs, values and the next state."""
        obs, mlp, rows = self.network.prepare(obs), self.network.mlp, len(obs)
        forward(mlp.layers, mlp.params, mlp.outputs, obs)
        width = mlp.layers[self._head, OUTPUTS]
        inputs = mlp.outputs[self._head, : rows * width].reshape(rows, width).copy()
        if self._log_std_start >= 0:
            log_stds = self.network.views("weights")["log_std"]
            inputs = np.hstack([inputs, np.tile(log_stds, (rows, 1))])
        return inputs, mlp.outputs[-1, :rows].copy(), None

    def update(self, batch: Batch, minibatches: Integers, terms: kernels.LossTerms) -> Stats:
        """One update on each line of row numbers. Returns mean statistics."""
        network, old_inputs = self.network, batch["action_dist_inputs"]
        rollouts = kernels.Rollouts(
            obs=batch["obs"].reshape(len(batch["obs"]), -1),
            actions=batch["actions"].astype(np.float32).reshape(len(batch["actions"]), -1),
            action_logp=batch["action_logp"],
            action_dist_inputs=log_softmax(old_inputs) if self._log_std_start < 0 else old_inputs,
            advantages=batch["advantages"],
            value_targets=batch["value_targets"],
            vf_preds=batch["vf_preds"],
        )
        network.reserve(minibatches.shape[1])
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
        return dict(zip(kernels.STATS, (sums / len(minibatches)).tolist(), strict=True))

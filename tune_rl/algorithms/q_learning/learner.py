"""Q-learning on the compiled back end. `losses.TorchQ` has the same methods."""

import numpy as np

from tune_rl.algorithms.q_learning import kernels
from tune_rl.algorithms.q_learning.config import DQNConfig
from tune_rl.batch import Batch, Stats
from tune_rl.nn.compiled.jit import Array, Floats, Integers
from tune_rl.nn.compiled.network import CompiledNetwork
from tune_rl.nn.compiled.random import Rng


class CompiledQ:
    def __init__(self, network: CompiledNetwork) -> None:
        self.network, self._head = network, network.head
        self._ones = np.ones(0, np.float32)

    def q_values(self, obs: Array) -> Floats:
        obs = self.network.prepare(obs)
        layers, params, _, _, outputs, _ = self.network.mlp
        return kernels.q_values(layers, params, outputs, self._head, obs)

    def explore(self, obs: Array, epsilons: Array, rng: Rng) -> Integers:
        obs = self.network.prepare(obs)
        layers, params, _, _, outputs, _ = self.network.mlp
        return kernels.explore(layers, params, outputs, self._head, obs, epsilons, rng)

    def _transitions(self, batch: Batch) -> kernels.Transitions:
        return (
            self.network.prepare(batch["obs"]),
            batch["actions"],
            batch["rewards"],
            self.network.prepare(batch["new_obs"]),
            batch["terminateds"],
            batch["n_steps"],
        )

    def td_errors(self, batch: Batch, config: DQNConfig) -> Floats:
        transitions, mlp = self._transitions(batch), self.network.mlp
        return kernels.td_errors(mlp, mlp.params, self._head, transitions, config.gamma, False)[0]

    def update(self, batch: Batch, config: DQNConfig) -> Stats:
        network, transitions = self.network, self._transitions(batch)
        if len(self._ones) != len(batch["obs"]):
            self._ones = np.ones(len(batch["obs"]), np.float32)
        errors, loss, mean_q, norm = kernels.q_update(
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
        return {"td_error": errors, "total_loss": loss, "mean_q": mean_q, "grad_gnorm": norm}

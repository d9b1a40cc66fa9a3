"""The compiled back end: the built-in MLPs, run and updated by kernels, without torch."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from tune_rl.algorithms.actor_critic import kernels as actor_critic
from tune_rl.algorithms.q_learning import kernels as q_learning
from tune_rl.batch import Batch
from tune_rl.nn.actions import log_softmax
from tune_rl.nn.architecture import Architecture, DenseLayer
from tune_rl.nn.compiled.jit import Array, Floats, Integers
from tune_rl.nn.compiled.mlp import ACTIVATIONS, OUTPUTS, Mlp, forward
from tune_rl.nn.compiled.random import Rng
from tune_rl.policies.learner import ALIGNMENT, Layout, Learner, Stats, aligned

if TYPE_CHECKING:
    from tune_rl.algorithms.actor_critic.policy import ActorCriticPolicy
    from tune_rl.algorithms.q_learning.policy import QPolicy


def why_not_compiled(architecture: Architecture) -> str | None:
    model = architecture.model
    obstacles = {
        "a custom model": model.custom_model,
        "convolutions": architecture.convolutions,
        "an LSTM": model.use_lstm,
        "noisy layers": architecture.noise,
        "action masks": architecture.observations.mask_size,
        "uint8 observations": architecture.observations.dtype != np.float32,
        f"the {model.fcnet_activation} activation": model.fcnet_activation not in ACTIVATIONS,
    }
    return next((f"it has no kernels for {name}" for name, met in obstacles.items() if met), None)


def _aligned_zeros(*shape: int) -> Floats:
    spare = np.zeros(math.prod(shape) + ALIGNMENT, np.float32)
    start = -spare.ctypes.data // spare.itemsize % ALIGNMENT
    return spare[start : start + math.prod(shape)].reshape(shape)


def _layer_tree(architecture: Architecture) -> tuple[list[tuple[DenseLayer, int]], int]:
    """Each layer with the index of its source, and the index of the head's last layer."""
    tree: list[tuple[DenseLayer, int]] = []

    def grow(layers: list[DenseLayer], source: int) -> int:
        for layer in layers:
            tree.append((layer, source))
            source = len(tree) - 1
        return source

    inputs = architecture.observations.size
    width = [inputs, *architecture.model.fcnet_hiddens][-1]
    features = grow(architecture.encoder_layers("encoder", inputs), -1)
    head = grow(architecture.head_layers("head", width), features)
    if architecture.separate_value:
        features = grow(architecture.encoder_layers("value_encoder", inputs), -1)
    if architecture.value_outputs:
        grow(architecture.head_layers("value_head", width), features)
    return tree, head


class CompiledLearner(Learner):
    backend = "compiled"

    def __init__(self, architecture: Architecture, seed: int, has_target: bool) -> None:
        super().__init__(has_target)
        tree, self._head = _layer_tree(architecture)
        weights: dict[str, Floats] = {}
        for layer, _ in tree:
            names = f"{layer.name}.weight", f"{layer.name}.bias"
            weights.update(zip(names, layer.initial_weights(seed), strict=True))
        if architecture.log_stds:
            weights["log_std"] = np.zeros(architecture.log_stds, np.float32)
        self.layout = Layout({name: array.shape for name, array in weights.items()})
        starts, size = self.layout.starts, self.layout.size
        table = [
            [
                source,
                layer.inputs,
                layer.outputs,
                starts[f"{layer.name}.weight"],
                starts[f"{layer.name}.bias"],
                ACTIVATIONS[layer.activation],
            ]
            for layer, source in tree
        ]
        params, grads, self._target = (_aligned_zeros(size) for _ in range(3))
        moments, no_room = _aligned_zeros(2, size), _aligned_zeros(0, 0)
        self.net = Mlp(np.array(table, np.int64), params, grads, moments, no_room, no_room)
        self._room = 0
        flats = zip(self.groups, (params, *moments, self._target), strict=False)
        self._named = {group: self.layout.views(flat) for group, flat in flats}
        self.write("weights", weights)
        self.update_target()

    def _net_for(self, rows: int) -> Mlp:
        """The network, with scratch space for that many rows."""
        if rows > self._room:
            layers = self.net.layers
            shape = len(layers), aligned(rows * layers[:, OUTPUTS].max())
            outputs, deltas = _aligned_zeros(*shape), _aligned_zeros(*shape)
            self.net, self._room = self.net._replace(outputs=outputs, deltas=deltas), rows
        return self.net

    def update_target(self) -> None:
        self._target[:] = self.net.params

    def _views(self, group: str) -> dict[str, Any]:
        return self._named[group]

    def _copy_out(self, view: Array) -> Array:
        return view.copy()

    def _copy_in(self, view: Array, array: Array) -> None:
        view[...] = array


def _flat(obs: Array) -> Floats:
    return obs if obs.ndim == 2 else obs.reshape(len(obs), -1)


class CompiledQ(CompiledLearner):
    def __init__(self, policy: "QPolicy", seed: int) -> None:
        super().__init__(policy.architecture, seed, has_target=True)
        self._policy = policy
        self._ones = np.ones(0, np.float32)

    def action_outputs(
        self, obs: Array, state: Floats | None, noise: Rng | None
    ) -> tuple[Floats, None]:
        layers, params, _, _, outputs, _ = self._net_for(len(obs))
        return q_learning.q_values(layers, params, outputs, self._head, _flat(obs)), None

    def explore(self, obs: Array, epsilons: Array, rng: Rng) -> Integers:
        layers, params, _, _, outputs, _ = self._net_for(len(obs))
        return q_learning.explore(layers, params, outputs, self._head, _flat(obs), epsilons, rng)

    def _columns(self, batch: Batch) -> tuple[Array, Array, Array, Array, Array, Array]:
        if len(self._ones) != len(batch["obs"]):
            self._ones = np.ones(len(batch["obs"]), np.float32)
        return (
            _flat(batch["obs"]),
            batch["actions"],
            batch["rewards"],
            _flat(batch["new_obs"]),
            batch["terminateds"],
            batch["n_steps"],
        )

    def td_errors(self, batch: Batch) -> Floats:
        net, gamma = self._net_for(len(batch["obs"])), self._policy.config.gamma
        columns = self._columns(batch)
        return q_learning.td_errors(net, net.params, self._head, columns, gamma, False)[0]

    def update(self, batch: Batch, minibatches: Integers | None) -> Stats:
        config, columns = self._policy.config, self._columns(batch)
        self.steps += 1
        errors, loss, mean_q, norm = q_learning.q_update(
            self._net_for(len(self._ones)),
            self._target,
            self._head,
            columns,
            batch.get("weights", self._ones),
            config.gamma,
            config.double_q,
            self.steps,
            self.adam,
        )
        return {"td_error": errors, "total_loss": loss, "mean_q": mean_q, "grad_gnorm": norm}


class CompiledActorCritic(CompiledLearner):
    def __init__(self, policy: "ActorCriticPolicy", seed: int) -> None:
        super().__init__(policy.architecture, seed, has_target=False)
        self._policy = policy
        self._log_std_start = self.layout.starts.get("log_std", -1)

    def action_outputs(
        self, obs: Array, state: Floats | None, noise: Rng | None
    ) -> tuple[Floats, None]:
        layers, params, _, _, outputs, _ = self._net_for(len(obs))
        head, log_std_start = self._head, self._log_std_start
        inputs = actor_critic.action_outputs(
            layers, params, outputs, head, log_std_start, _flat(obs)
        )
        return inputs, None

    def predict(self, obs: Array, state: Floats | None) -> tuple[Floats, Floats, None]:
        net, rows = self._net_for(len(obs)), len(obs)
        forward(net.layers, net.params, net.outputs, _flat(obs))
        width = net.layers[self._head, OUTPUTS]
        inputs = net.outputs[self._head, : rows * width].reshape(rows, width).copy()
        if self._log_std_start >= 0:
            inputs = np.hstack([inputs, np.tile(self._named["weights"]["log_std"], (rows, 1))])
        return inputs, net.outputs[-1, :rows].copy(), None

    def update(self, batch: Batch, minibatches: Integers | None) -> Stats:
        assert minibatches is not None
        old_inputs = batch["action_dist_inputs"]
        rollouts = actor_critic.Rollouts(
            obs=_flat(batch["obs"]),
            actions=_flat(batch["actions"].astype(np.float32)),
            action_logp=batch["action_logp"],
            action_dist_inputs=log_softmax(old_inputs) if self._log_std_start < 0 else old_inputs,
            advantages=batch["advantages"],
            value_targets=batch["value_targets"],
            vf_preds=batch["vf_preds"],
        )
        sums = np.zeros(len(actor_critic.STATS))
        actor_critic.train_minibatches(
            self._net_for(minibatches.shape[1]),
            self._head,
            self._log_std_start,
            rollouts,
            minibatches,
            self._policy.loss_terms(),
            self.steps + 1,
            self.adam,
            sums,
        )
        self.steps += len(minibatches)
        return dict(zip(actor_critic.STATS, (sums / len(minibatches)).tolist(), strict=True))

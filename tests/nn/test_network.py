import numpy as np
import pytest
import torch
from gymnasium import spaces

from tests.policies.twins import assert_close, pick
from tune_rl.config.sections import ModelConfig
from tune_rl.nn.architecture import Architecture
from tune_rl.nn.compiled import mlp
from tune_rl.nn.compiled.network import CompiledNetwork
from tune_rl.nn.network import Networks
from tune_rl.nn.observations import ObservationEncoder
from tune_rl.nn.torch.network import TorchNetwork


def architecture(inputs, model, **fields):
    observations = ObservationEncoder(spaces.Box(-9, 9, (inputs,)))
    return Architecture(ModelConfig(**model), observations, spaces.Discrete(2), **fields)


@pytest.mark.parametrize("seed", range(20))
def test_input_gradients_equal_torch_s(seed):
    rng = np.random.default_rng(seed)
    model = {
        "fcnet_hiddens": rng.integers(1, 140, rng.integers(0, 3)).tolist(),
        "fcnet_activation": pick(rng, "tanh", "relu", "linear"),
    }
    rows, inputs = pick(rng, 1, 5, 64), pick(rng, 1, 4, 40)
    heads = {"outputs": pick(rng, 1, 3), "value_outputs": pick(rng, 0, 1)}
    shape = architecture(inputs, model, may_separate_value=pick(rng, True, False), **heads)
    if shape.separate_value and not shape.value_outputs:
        shape = architecture(inputs, model, **heads)
    compiled, obs = CompiledNetwork(shape, seed), np.float32(rng.normal(size=(rows, inputs)))
    compiled.reserve(rows)
    net, tensor = compiled.mlp, torch.tensor(obs, requires_grad=True)
    mlp.forward(net.layers, net.params, net.outputs, obs)

    outputs, values, _ = TorchNetwork(shape, seed).model(tensor)
    for layer, output in [(compiled.head, outputs), (len(net.layers) - 1, values)]:
        if output is not None:
            deltas = mlp.layer_view(net.deltas, net.layers, layer, rows)
            deltas[:] = rng.normal(size=deltas.shape)
            output.backward(torch.tensor(deltas), retain_graph=True)
    assert_close({"input": mlp.input_gradients(net, rows)}, {"input": tensor.grad.numpy()})


@pytest.mark.parametrize("network_class", [CompiledNetwork, TorchNetwork])
def test_a_target_moves_its_share_of_the_way(network_class):
    shape = architecture(1, {"fcnet_hiddens": []}, outputs=1, value_outputs=0, has_target=True)
    networks = Networks(only=network_class(shape, 0))
    networks.write("weights", {"head.0.weight": np.array([[8.0]]), "head.0.bias": np.array([0.0])})
    networks.write("target", {"head.0.weight": np.array([[4.0]]), "head.0.bias": np.array([2.0])})
    for tau, expected in [(0.25, [5, 1.5]), (1, [8, 0])]:
        networks["only"].update_target(tau)
        assert [array.item() for array in networks.read("target").values()] == expected

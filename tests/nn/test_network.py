import numpy as np
import pytest
import torch
from gymnasium import spaces

from tests.policies.twins import assert_close, pick
from tests.trainers import same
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


@pytest.mark.parametrize("layer_norm", [False, True])
@pytest.mark.parametrize("seed", range(20))
def test_outputs_and_gradients_equal_torch_s(seed, layer_norm):
    rng = np.random.default_rng(seed)
    # Normalising two numbers leaves only their order, and a gradient of rounding errors.
    narrowest = 3 if layer_norm else 1
    model = {
        "fcnet_hiddens": rng.integers(narrowest, 140, rng.integers(0, 3)).tolist(),
        "fcnet_activation": ("tanh", "relu", "leaky_relu", "linear", "elu", "swish")[seed % 6],
    }
    rows, inputs, value_outputs = pick(rng, 1, 5, 64), pick(rng, 1, 4, 40), pick(rng, 0, 1)
    shape = architecture(
        inputs,
        model,
        outputs=pick(rng, 1, 3),
        value_outputs=value_outputs,
        may_separate_value=pick(rng, bool(value_outputs), False),
        head_hiddens=pick(rng, (), (20,)),
        layer_norm=layer_norm,
    )
    compiled, reference = CompiledNetwork(shape, seed), TorchNetwork(shape, seed)
    weights = Networks(only=reference).read("weights")
    assert same(weights, Networks(only=compiled).read("weights"))
    shaken = {name: np.float32(w + rng.normal(0, 0.05, w.shape)) for name, w in weights.items()}
    for network in (compiled, reference):
        Networks(only=network).write("weights", shaken)

    obs = compiled.prepare(rng.normal(size=(rows, inputs)))
    net, tensor = compiled.mlp, torch.tensor(obs, requires_grad=True)
    mlp.forward(net.layers, net.convolutions, net.params, net.outputs, obs)
    outputs, values, _ = reference.model(tensor)
    for layer, output in [(compiled.head, outputs), (len(net.layers) - 1, values)]:
        if output is not None:
            own = mlp.layer_view(net.outputs, net.layers, layer, rows)
            assert_close({"output": own}, {"output": output.detach().numpy()})
            deltas = mlp.layer_view(net.deltas, net.layers, layer, rows)
            deltas[:] = rng.normal(size=deltas.shape)
            output.backward(torch.tensor(deltas), retain_graph=True)
    assert_close({"input": mlp.input_gradients(net, rows)}, {"input": tensor.grad.numpy()})
    mlp.backward(net, obs)
    assert_close(compiled.layout.views(net.grads), reference.layout.views(reference.grads.numpy()))


def test_layer_norm_standardises_hidden_layers_and_leaves_the_outputs():
    model = {"fcnet_hiddens": [50], "fcnet_activation": "linear"}
    network = CompiledNetwork(
        architecture(3, model, outputs=2, value_outputs=0, layer_norm=True), 0
    )
    assert [name for name in network.layout.shapes if ".norm." in name] == [
        "encoder.dense.0.norm.weight",
        "encoder.dense.0.norm.bias",
    ]
    obs = network.prepare(np.array([[1.0, 2, 3], [500, 0, -70]]))
    layers, convolutions, params, _, _, outputs, _ = network.mlp
    mlp.forward(layers, convolutions, params, outputs, obs)
    hidden = mlp.layer_view(outputs, layers, network.head - 1, 2)
    assert [*hidden.mean(1), *hidden.std(1)] == pytest.approx([0, 0, 1, 1], abs=1e-4)


@pytest.mark.parametrize("network_class", [CompiledNetwork, TorchNetwork])
def test_a_target_moves_its_share_of_the_way(network_class):
    shape = architecture(1, {"fcnet_hiddens": []}, outputs=1, value_outputs=0, has_target=True)
    networks = Networks(only=network_class(shape, 0))
    networks.write("weights", {"head.0.weight": np.array([[8.0]]), "head.0.bias": np.array([0.0])})
    networks.write("target", {"head.0.weight": np.array([[4.0]]), "head.0.bias": np.array([2.0])})
    for tau, expected in [(0.25, [5, 1.5]), (1, [8, 0])]:
        networks["only"].update_target(tau)
        assert [array.item() for array in networks.read("target").values()] == expected

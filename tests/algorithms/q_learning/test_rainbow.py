import numpy as np
import pytest
import torch
from gymnasium import spaces

from tests.policies.twins import assert_close, pick, shake, transitions, twins
from tune_rl.algorithms.q_learning import rainbow
from tune_rl.nn.compiled.mlp import WEIGHT_SIGMA
from tune_rl.nn.compiled.noisy import draw_noise, noise_view
from tune_rl.nn.compiled.random import new_rng


@pytest.fixture
def same_noise(monkeypatch):
    """Torch's layers get the normals behind the noise that the kernels drew, in their order."""
    normals = []

    def recorded(layers, rows, rng):
        noise = draw_noise(layers, rows, rng)
        for layer in np.flatnonzero(layers[:, WEIGHT_SIGMA] >= 0):
            roots = noise_view(noise, layers, layer, rows)
            normals.append(torch.tensor(roots * np.abs(roots)))
        return noise

    monkeypatch.setattr(rainbow, "draw_noise", recorded)
    monkeypatch.setattr(torch, "randn", lambda *shape: normals.pop(0))
    yield
    assert not normals


@pytest.mark.usefixtures("same_noise")
@pytest.mark.parametrize("seed", range(30))
def test_the_kernels_equal_torch(seed):
    rng = np.random.default_rng(seed)
    options = {"double_q": pick(rng, True, False), "dueling": pick(rng, True, False)}
    options["noisy"], options["num_atoms"] = [(True, 1), (False, 11), (True, 51)][seed % 3]
    options |= {"hiddens": pick(rng, [], [5], [40, 7]), "v_min": -2, "v_max": 3}
    size = int(rng.integers(1, 6))
    pair = twins(
        rng, "rainbow", spaces.Discrete(size), size * (seed % 5 == 0), seed > 23, **options
    )
    shake(rng, pair)
    rows = pick(rng, 1, 5, 64)
    batch = transitions(rng, pair[0], rows) | {"n_steps": np.float32(rng.integers(1, 4, rows))}
    pair[1].learner.q_values(batch["obs"], new_rng(0))  # takes the noise that chose the actions
    if seed % 2:
        batch["weights"] = np.float32(rng.random(rows))
    for noise in (None, new_rng(1)):
        assert_close(*({"q": p.learner.q_values(batch["obs"], noise).clip(-99)} for p in pair))
    assert_close(*({"errors": policy.td_errors(batch)} for policy in pair))
    for _ in range(3):
        assert_close(*(policy.learn_on_batch(dict(batch)) for policy in pair))
        assert_close(*(policy.get_state() | {"stream": 0} for policy in pair))


def test_the_noise_is_the_signed_root_of_independent_normals():
    layers = np.array([[-1, 5, 3, 0, 0, 0, 0, 0, 0]])
    roots = noise_view(draw_noise(layers, 20_000, new_rng(0)), layers, 0, 20_000)
    normals = roots * np.abs(roots)
    assert np.abs(normals.mean(0)).max() < 0.03
    np.testing.assert_allclose(np.cov(normals.T), np.eye(8), atol=0.04)
    assert np.mean(normals**4) == pytest.approx(3, abs=0.1)


def test_the_projection_splits_each_atom_between_its_neighbours_and_keeps_to_the_ends():
    probs, atoms = np.float32([[0.5, 0.25, 0.25]] * 3), np.float32([-1, 0, 1])
    found = rainbow.project_distribution(
        probs, np.float32([0.5, -9, 0.25]), np.float32([1, 1, 0]), atoms
    )
    assert found.tolist() == [[0.25, 0.375, 0.375], [1, 0, 0], [0, 0.75, 0.25]]

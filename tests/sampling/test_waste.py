import gymnasium as gym
import pytest

from tests.toys import Counter, Identity
from tune_rl.sampling.waste import waste_notes
from tune_rl.search.space.run_specs import RunSpecs


def endless(config):
    return Counter({"ending": None})


def unlimited_cartpole(config):
    return gym.make("CartPole-v1").unwrapped


FILTER = {"observation_filter": "MeanStdFilter"}


@pytest.mark.parametrize(
    ("kind", "config", "env", "notes"),
    [
        ("ppo", {}, Identity, []),
        ("ppo", {"train_batch_size": 20_000}, Identity, ["before step 20,000"]),
        ("dqn", {"learning_starts": 10_000}, Identity, ["before step 10,000"]),
        ("dqn", {"learning_starts": 9000}, Identity, []),
        (
            "ppo",
            {"observation_filter": "NoFilter"},
            endless,
            ["no episode ended", "far from unit scale"],
        ),
        ("ppo", {}, endless, ["no episode ended"]),
        ("ppo", FILTER | {"horizon": 50}, endless, []),
        ("ppo", {}, unlimited_cartpole, ["pays for lasting longer"]),
    ],
)
def test_what_would_waste_a_sweep_is_pointed_out(kind, config, env, notes):
    found = waste_notes(RunSpecs().of(kind, config | {"env": env}), 10_000)
    assert len(found) == len(notes)
    assert all(part in note for part, note in zip(notes, found, strict=True))

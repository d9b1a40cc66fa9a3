"""A search notices a task whose observations hide part of its state."""

import collections

import gymnasium as gym
import numpy as np
import pytest

from tune_rl import run_sweep
from tune_rl.sampling.hidden_state import hidden_state_steps
from tune_rl.sampling.probe import probe
from tune_rl.search.space.run_specs import RunSpecs
from tune_rl.sweep.file.reading import read_plan
from tune_rl.sweep.forecast import forecast

CARTPOLE = "searches.hidden:cartpole"


class Late(gym.Wrapper):
    """A pendulum that acts on the torque of two steps ago."""

    def __init__(self):
        super().__init__(gym.make("Pendulum-v1", g=1.0))
        self.waiting = collections.deque([[0.0]] * 2)

    def step(self, action):
        self.waiting.append(action)
        return self.env.step(self.waiting.popleft())


@pytest.mark.parametrize(
    ("env", "needed"),
    [
        (CARTPOLE, True),
        ("searches.hidden:pendulum", True),
        (Late, True),
        *((name, False) for name in ("CartPole-v1", "Pendulum-v1", "Acrobot-v1", "MountainCar-v0")),
        ("searches.plant:Winch", False),
    ],
)
@pytest.mark.parametrize(("timesteps", "steps"), [(6000, 600), (100_000, 1000)])
def test_random_steps_tell_whether_the_state_is_whole(env, needed, timesteps, steps):
    run_spec = RunSpecs().of("ppo", {"env": env, "env_processes": False})
    facts = probe(run_spec, memory_steps=hidden_state_steps(run_spec, timesteps)).facts
    assert (facts.has_hidden_state, facts.steps) == (needed, steps)


class Puck(gym.Env):
    """A point mass that shows its position, and its velocity only if asked to."""

    def __init__(self, shows_velocity, axes, length, speed, dt):
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (axes * (1 + shows_velocity),))
        self.action_space = gym.spaces.Box(-1, 1, (axes,))
        self.length, self.speed, self.dt = length, speed, dt

    def observe(self):
        return self.state.ravel()[: self.observation_space.shape[0]].astype(np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        self.state = self.np_random.normal(size=(2, *self.action_space.shape)) * [[1], [self.speed]]
        return self.observe(), {}

    def step(self, action):
        self.time += 1
        self.state[1] += self.dt * action
        self.state[0] += self.dt * self.state[1]
        return self.observe(), 0.0, False, self.time == self.length, {}


@pytest.mark.parametrize("shows_velocity", [False, True])
@pytest.mark.parametrize("kind", [(1, 1000, 0, 0.1), (2, 250, 1, 0.05), (3, 100, 2, 0.5)])
def test_a_drifting_point_mass_needs_memory_unless_it_shows_its_velocity(kind, shows_velocity):
    config = {"env": lambda: Puck(shows_velocity, *kind), "env_processes": False}
    facts = probe(RunSpecs().of("ppo", config), memory_steps=1000).facts
    assert facts.has_hidden_state is not shows_velocity


@pytest.mark.parametrize(("length", "reserved"), [({"timesteps": 100_000}, 20_000), ({}, 0)])
def test_every_config_but_the_default_gets_the_stack(length, reserved):
    plan = read_plan({"algorithm": "ppo", "env": CARTPOLE} | length, {})
    runs = list(iter(plan.strategy().ask, None))
    assert any("tries frame_stack" in line for line in forecast(plan).lines)
    stacks = {run.candidate.name: plan.parse(plan.config(run.role)).frame_stack for run in runs}
    assert stacks.pop("default") == 1
    assert set(stacks.values()) == {4}
    for_runs = 3_200_000 - reserved - plan.test_steps  # less the policy's checks, and the probe
    assert plan.strategy().budget.steps == pytest.approx(for_runs)


def test_a_stack_that_the_user_has_fixed_is_not_tested():
    plan = read_plan({"algorithm": "ppo", "env": CARTPOLE, "config": {"frame_stack": 1}}, {})
    assert "frame_stack" not in plan.searches["ppo"].ranges
    assert plan.facts().has_hidden_state is None


@pytest.mark.slow
@pytest.mark.usefixtures("local_ray")
@pytest.mark.parametrize("is_shared", [False, True])
def test_the_recommendation_says_that_it_needs_memory(tmp_path, is_shared):
    sweep = {"algorithm": "dqn" if is_shared else "ppo", "env": CARTPOLE, "timesteps": 8000}
    sweep |= {"budget": 3 if is_shared else 6, "share_replay": is_shared}
    summary = run_sweep(sweep | {"tracking": {"mlflow": False}}, out=tmp_path / "sweep")
    assert summary["recommendation"]["config"]["frame_stack"] > 1
    assert "It needs memory" in summary["recommendation"]["text"]

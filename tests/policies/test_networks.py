"""A policy with an actor and a critic, written as a new family's would be."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces

from tests.policies.twins import assert_close
from tests.trainers import reaches, same, small
from tune_rl import Trainer, load_policy
from tune_rl.config import A2CConfig
from tune_rl.nn.architecture import Architecture
from tune_rl.nn.compiled import mlp
from tune_rl.nn.compiled.random import normal
from tune_rl.nn.observations import ObservationEncoder
from tune_rl.optimizers import SyncSGDOptimizer
from tune_rl.policies.learning_policy import LearningPolicy
from tune_rl.policies.torch_learner import TorchLearner


class Mirror(gym.Env):
    """One step, in which the best action is the opposite of the observation."""

    observation_space = action_space = spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.shown = np.float32(self.np_random.uniform(-1, 1, 1))
        return self.shown, {}

    def step(self, action):
        return self.shown, -abs(float(action[0] + self.shown[0])), True, False, {}


class Compiled:
    def __init__(self, policy):
        self.actor, self.critic = policy.networks.values()

    def run(self, network, inputs):
        """The head's outputs, and the place for its deltas."""
        inputs, net = network.prepare(inputs), network.mlp
        mlp.forward(net.layers, net.convolutions, net.params, net.outputs, inputs)
        scratches = net.outputs, net.deltas
        return [mlp.layer_view(each, net.layers, network.head, len(inputs)) for each in scratches]

    def descend(self, network, inputs):
        mlp.backward(network.mlp, inputs)
        network.steps += 1
        return mlp.adam_step(network.mlp, network.steps, network.adam)

    def act(self, obs):
        return self.run(self.actor, obs)[0].copy()

    def update(self, batch):
        obs, rows = batch["obs"], len(batch["obs"])
        taken = np.hstack([obs, batch["actions"]])
        values, deltas = self.run(self.critic, taken)
        errors = values - batch["rewards"][:, None]
        deltas[:] = 2 * errors / rows
        norm = self.descend(self.critic, taken)

        actions, action_deltas = self.run(self.actor, obs)
        self.run(self.critic, np.hstack([obs, actions]))[1][:] = -1 / rows
        action_deltas[:] = mlp.input_gradients(self.critic.mlp, rows)[:, 1:] + 0.1 * actions / rows
        self.descend(self.actor, obs)
        return {"total_loss": np.square(errors).mean(), "grad_gnorm": norm}


class Torch(TorchLearner):
    def act(self, obs):
        return self.network.model(self.network.tensor(obs)).outputs.detach().numpy()

    def step(self, batch, share):
        actor, critic = self.networks

        def values(actions):
            return critic.model(torch.cat([batch["obs"], actions], 1)).outputs[:, 0]

        loss = (values(batch["actions"]) - batch["rewards"]).square().mean()
        norm = critic.minimize(loss, share)
        actions = actor.model(batch["obs"]).outputs
        actor.minimize(0.05 * actions.square().mean() - values(actions).mean(), share)
        return {"total_loss": loss.detach(), "grad_gnorm": norm}


class TwoNetworks(LearningPolicy):
    stat_names = ("total_loss", "grad_gnorm")

    def _architectures(self):
        pairs = ObservationEncoder(spaces.Box(-1, 1, (2,)))
        model, actions = self.config.model, self.action_space
        return {
            "actor": Architecture(model, self.encoder, actions, 1, 0),
            "critic": Architecture(model, pairs, actions, 1, 0, has_target=True),
        }

    def _why_not_compiled(self, architecture):
        return None

    def _learner(self):
        return Compiled(self) if self.backend == "compiled" else Torch(self)

    def compute_actions(self, obs, state, acting):
        noise = [[0.5 * normal(acting.rng) * acting.explore] for _ in obs]
        return self.learner.act(obs) + np.float32(noise), None

    def learn_on_batch(self, batch):
        stats = self.record_stats(self.learner.update(batch))
        self.update_targets(tau=0.1)
        return stats


class TwoNetworksTrainer(Trainer):
    config_class = A2CConfig
    policy_class = TwoNetworks
    optimizer_class = SyncSGDOptimizer


@pytest.fixture
def build(request):
    def built(backend, **changes):
        settings = {"env": Mirror, "lr": 0.01, "adam_epsilon": 1e-3, "evaluation_duration": 20}
        settings["standardize_fields"] = []  # its batches have no advantages
        trainer = TwoNetworksTrainer(config=small("a2c", backend=backend, **settings, **changes))
        request.addfinalizer(trainer.stop)
        return trainer

    return built


def test_both_back_ends_make_the_same_updates(build):
    pair = [build("compiled"), build("torch")]
    assert [trainer.train()["info"]["backend"] for trainer in pair] == ["compiled", "torch"]
    assert_close(*(trainer.get_policy().get_state() for trainer in pair))


@pytest.mark.parametrize(("first", "second"), [("compiled", "torch"), ("torch", "compiled")])
def test_it_trains_saves_and_restores(build, tmp_path, first, second):
    trainer, restored = build(first), build(second, seed=1)
    assert reaches(trainer, -0.1, 50_000)
    saved, state = trainer.save(tmp_path), trainer.get_policy().get_state()
    restored.restore(saved)
    assert same(restored.get_policy().get_state(), state)
    assert same(load_policy(saved).get_state(), state)
    assert {"weights/actor/head.0.bias", "adam_mean/critic/head.0.bias"} <= state.keys()
    assert {name.split("/")[1] for name in state if name.startswith("target/")} == {"critic"}
    assert state["target/critic/head.0.bias"] != state["weights/critic/head.0.bias"]
    assert state["adam_steps"].tolist() == [trainer.optimizer.num_steps_trained // 32] * 2

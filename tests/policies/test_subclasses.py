"""Users' subclasses of the built-in policies: how they train, and how they load."""

from collections.abc import Callable

import numpy as np
import pytest
import torch

from tests.toy_models import TinyModel
from tests.trainers import run_python, same, small, weights_of
from tune_rl import (
    CheckpointError,
    Policy,
    RandomPolicy,
    get_trainer,
    load_policy,
)
from tune_rl.checkpoint import evaluate_checkpoint, read_manifest
from tune_rl.checkpoint.format import write_manifest
from tune_rl.config import PPOConfig
from tune_rl.policies import PPOPolicy, QPolicy

OBSERVATIONS = np.random.default_rng(0).uniform(-1, 1, (8, 4)).astype(np.float32)


@pytest.fixture
def own(request):
    """Builds a small trainer of a built-in algorithm around a class of one's own."""

    def built(policy_class, algorithm="ppo", config_class=None, **changes):
        base = get_trainer(algorithm)
        parts = {"policy_class": policy_class, "config_class": config_class or base.config_class}
        trainer = type("Own", (base,), parts)(config=small(algorithm, **changes))
        request.addfinalizer(trainer.stop)
        return trainer

    return built


def actions_of(actor):
    return [actor.compute_single_action(obs) for obs in OBSERVATIONS]


@pytest.mark.parametrize("attributes", [{}, {"kind": "ppo"}, {"kind": "dqn"}, {"kind": "idle"}])
def test_a_loss_is_never_bypassed_and_its_policy_loads_like_the_rest(own, tmp_path, attributes):
    def loss(self, batch):
        loss, stats = PPOPolicy.loss(self, batch)
        return 0 * loss, stats

    trainer = own(type("Idle", (PPOPolicy,), {"loss": loss, **attributes}))
    before = weights_of(trainer)
    assert trainer.train()["info"]["backend"] == "torch"
    assert same(before, weights_of(trainer))
    loaded = load_policy(trainer.save(tmp_path))
    assert type(loaded) is PPOPolicy
    assert actions_of(loaded) == actions_of(trainer)


def test_a_subclass_that_changes_nothing_trains_like_its_base(own):
    trainers = own(type("Same", (PPOPolicy,), {})), own(PPOPolicy, backend="torch")
    for trainer in trainers:
        trainer.train()
    assert same(*(trainer.get_policy().get_state() for trainer in trainers))


class NoisyLoss:
    def loss(self, batch):
        return super().loss({**batch, "obs": batch["obs"] + torch.randn_like(batch["obs"])})


class NoisyRewards(PPOPolicy):
    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.scale = torch.rand(1).numpy()

    def postprocess(self, batch):
        noise = self.scale * torch.randn(len(batch["obs"])).numpy()
        return super().postprocess(batch | {"rewards": batch["rewards"] + noise})


class NoisyModel(TinyModel):
    def forward(self, obs):
        return super().forward(obs + torch.randn_like(obs))


@pytest.mark.parametrize(
    ("policy_class", "algorithm", "changes"),
    [
        (type("NoisyPPO", (NoisyLoss, PPOPolicy), {}), "ppo", {}),
        (type("NoisyQ", (NoisyLoss, QPolicy), {}), "dqn", {}),
        (NoisyRewards, "ppo", {}),
        (PPOPolicy, "ppo", {"model": {"custom_model": NoisyModel}}),
        (QPolicy, "apex", {"model": {"custom_model": NoisyModel}}),
    ],
)
def test_torch_s_random_numbers_follow_the_seed(own, policy_class, algorithm, changes):
    def trained(global_seed):
        with torch.random.fork_rng(devices=[]):
            before = torch.manual_seed(global_seed).get_state()
            trainer = own(policy_class, algorithm, **changes)
            scores = [trainer.train()["score"], trainer.evaluate()["score"]]
            assert torch.equal(before, torch.get_rng_state())
        return weights_of(trainer) | {"scores": scores}

    assert same(trained(1), trained(2))


def test_each_update_draws_anew_and_a_restored_policy_draws_the_same(own, tmp_path):
    draws = []

    class Drawing(QPolicy):
        def loss(self, batch):
            draws.append(torch.rand(1).item())
            return super().loss(batch)

    original, restored = own(Drawing, "dqn"), own(Drawing, "dqn", seed=1)
    original.train()
    assert len(set(draws)) == len(draws) > 1
    restored.restore(original.save(tmp_path))
    batch = original.workers.local.sample()[0]
    for trainer in (original, restored):
        trainer.optimizer.learn_on_batch(batch)
    assert draws[-1] == draws[-2] != draws[-3]


class FlipConfig(PPOConfig):
    flip: bool = False
    hook: Callable | None = None


class Flipped(PPOPolicy):
    def compute_actions(self, obs, state, acting):
        actions, state = super().compute_actions(obs, state, acting)
        return actions ^ self.config.flip, state


class AlwaysLeft(Policy):
    def compute_actions(self, obs, state, acting):
        return np.zeros(len(obs), np.int64), None


class NotSoRandom(RandomPolicy):
    compute_actions = AlwaysLeft.compute_actions


def test_a_subclass_that_acts_differently_loads_as_itself(own, tmp_path):
    trainer = own(Flipped, config_class=FlipConfig, flip=True, postprocess_batch=lambda b, _: b)
    trainer.train()
    plain = own(PPOPolicy)
    plain.set_weights(trainer.get_weights())
    saved = trainer.save(tmp_path)
    assert actions_of(load_policy(saved)) == actions_of(trainer) != actions_of(plain)
    assert evaluate_checkpoint(saved, 1)["score"] > 0


@pytest.mark.parametrize("scripted", [AlwaysLeft, NotSoRandom])
def test_a_scripted_policy_loads_as_itself(build, tmp_path, scripted):
    policies = {"default_policy": (None, None, None, {}), "other": (scripted, None, None, {})}
    multiagent = {"policies": policies, "policy_mapping": {"*": "default_policy"}}
    saved = build("dqn", multiagent=multiagent).save(tmp_path)
    assert actions_of(load_policy(saved, "other")) == [0] * 8


def test_one_that_cannot_be_rebuilt_is_refused_with_what_to_do(own, tmp_path):
    class Local(Flipped):
        pass

    with pytest.raises(CheckpointError, match=r"Local is a class of your own.*top of a module"):
        load_policy(own(Local, config_class=FlipConfig).save(tmp_path))
    with pytest.raises(CheckpointError, match="cannot hold its hook"):
        load_policy(own(Flipped, config_class=FlipConfig, hook=print).save(tmp_path))


def test_one_that_only_might_act_differently_is_not_loaded_without_its_class(own, tmp_path):
    class Local(NoisyRewards):
        pass

    trainer = own(Local)
    with pytest.raises(CheckpointError, match=r"defined in a function.* restore it with a trainer"):
        load_policy(trainer.save(tmp_path))


def test_loading_imports_neither_the_class_nor_ray_nor_torch(own, tmp_path):
    flipped = own(Flipped, config_class=FlipConfig).save(tmp_path)
    loss_only = own(type("NoisyPPO", (NoisyLoss, PPOPolicy), {})).save(tmp_path)
    named = own(PPOPolicy).save(tmp_path)
    manifest = read_manifest(named)
    manifest["policies"]["default_policy"]["kind"] = f"{__name__}:Flipped"
    write_manifest(tmp_path / named, manifest)
    code = """
        import sys
        from tune_rl import CheckpointError, load_policy

        for path in sys.argv[1:]:
            try:
                print(type(load_policy(path)).__name__)
            except CheckpointError as error:
                print(error)
        print([name for name in ("tests", "ray", "torch") if name in sys.modules])
    """
    lines = run_python(code, flipped, loss_only, named).splitlines()
    assert f"Import {__name__} first, or restore it with a trainer" in lines[0]
    assert lines[1] == "PPOPolicy"
    assert "a class of your own" in lines[2]
    assert lines[3] == "[]"

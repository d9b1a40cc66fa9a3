import numpy as np
import pytest

from tune_rl import CheckpointError, ConfigError
from tune_rl.registry import ALGORITHMS
from tune_rl.sweep.file.reading import read_plan


def greedy_outputs(trainer):
    space = trainer.get_policy().observation_space
    space.seed(0)
    found = [trainer.compute_single_action(space.sample(), full_fetch=True) for _ in range(5)]
    names = ("q_values", "action_dist_inputs")
    return np.array([next((info[n] for n in names if n in info), a) for a, _, info in found])


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_run_begins_with_the_greedy_policy_and_none_of_its_progress(build, algorithm, tmp_path):
    old = build(algorithm, weight_averaging=0.5)
    for _ in range(3):
        old.train()
    new = build(algorithm, weight_averaging=0.5, seed=1, start_from=old.save(tmp_path))
    assert greedy_outputs(new) == pytest.approx(greedy_outputs(old))
    assert new.get_policy().num_updates == 0
    assert not new.optimizer.stats().get("replay_shard_0", {}).get("rows")
    assert new.train()["timesteps_total"] == 64


@pytest.mark.parametrize("algorithm", ["ppo", "a2c", "impala", "sac", "td3"])
def test_only_the_critic_learns_during_the_warm_up(build, algorithm):
    trainer = build(algorithm, warmup_timesteps=200)

    def changes(iterations):
        before = trainer.get_policy().get_weights()
        for _ in range(iterations):
            trainer.train()
        after = trainer.get_policy().get_weights()
        sizes = {name: np.abs(after[name] - before[name]).max() for name in after}
        of_critic = [name for name in sizes if "value" in name or "critic" in name]
        return [max(sizes[n] for n in sizes if (n in of_critic) == side) for side in (False, True)]

    actor, critic = changes(3)
    assert actor < critic / 100
    assert changes(4)[0] > 1e-4


def test_the_rate_rises_after_the_warm_up(build):
    policy = build("dqn", lr=1e-3, warmup_timesteps=100).get_policy()
    rates = [policy.set_timestep(step) or policy.cur_lr for step in (0, 100, 150, 200, 300)]
    assert rates == pytest.approx([0, 0, 5e-4, 1e-3, 1e-3])


def test_initial_std_caps_the_checkpoint_s_noise(build, tmp_path):
    config = {"env": "Pendulum-v1", "horizon": 20}
    saved = build("ppo", initial_std=0.5, **config).save(tmp_path)
    for given, expected in ((1.0, 0.5), (0.1, 0.1)):
        policy = build("ppo", start_from=saved, initial_std=given, **config).get_policy()
        assert np.exp(policy.get_weights()["log_std"]) == pytest.approx(expected)


def test_a_sweep_takes_the_checkpoint_s_model_and_refuses_another(build, tmp_path):
    saved = str(build("a2c", gamma=0.9, model={"fcnet_activation": "relu"}).save(tmp_path))
    sweep = {"env": "CartPole-v1", "start_from": saved, "timesteps": 2000}
    plan = read_plan(sweep, {})
    config = plan.parse(plan.start_config("a2c"))
    assert (config.gamma, config.model.fcnet_hiddens) == (0.9, [16])
    search = plan.searches["a2c"]
    assert search.count_ineffective_keys(search.start | {"model.fcnet_hiddens": [32]}) == np.inf
    for changes, cause in [
        ({"config": {"model": {"fcnet_hiddens": [32]}}}, r"fcnet_hiddens \[16\], but .* \[32\]"),
        ({"env": "Acrobot-v1"}, "has action space .*2.*, but this trainer's is .*3"),
        ({"algorithm": "dqn"}, "has kind 'a2c', but this trainer's is 'dqn'"),
        ({"algorithm": "a2c", "trials": 2, "space": {"frame_stack": {"choice": [1, 2]}}}, "vary"),
    ]:
        with pytest.raises(ConfigError, match=cause):
            read_plan(sweep | changes, {})
    with pytest.raises(CheckpointError, match="fcnet_activation 'relu'"):
        build("a2c", start_from=saved)

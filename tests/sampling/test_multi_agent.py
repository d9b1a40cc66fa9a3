import numpy as np
import pytest
from gymnasium import spaces

from tests.toys import Pair, Relay
from tests.trainers import every_algorithm, learner_stats, run_python, same, small, weights_of
from tune_rl import ConfigError, ModelCatalog, RandomPolicy, load_policy, run_sweep
from tune_rl.checkpoint import evaluate_checkpoint
from tune_rl.sweep import extend_sweep

TIC_TAC_TOE = "pettingzoo.classic.tictactoe_v3:env"
AGAINST_RANDOM = {
    "policies": {"learner": None, "opponent": "random"},
    "policy_mapping": {"player_1": "learner", "player_2": "opponent"},
    "score_policy": "learner",
}


@every_algorithm
def test_agents_join_and_leave_with_legal_actions_and_final_rewards(build, algorithm):
    result = build(algorithm, env=Relay, multiagent={"policies": ["early", "late"]}).train()
    assert result["policy_reward_mean"] == {"early": 13, "late": 3}
    assert (result["score"], result["episode_len_mean"]) == (16, 5)


def test_a_leaving_agent_s_last_row_is_terminal_and_holds_its_reward(build):
    trainer = build("dqn", env=Relay, multiagent={"policies": ["early", "late"]}, n_step=1)
    rows = trainer.workers.local_worker().sample()[0]["early"]
    assert rows["rewards"][:3].tolist() == [1, 1, 11]
    assert rows["terminateds"][:3].tolist() == [False, False, True]


@every_algorithm
def test_each_policy_has_its_own_model_and_schedule(build, tmp_path, algorithm):
    three = spaces.Discrete(3)
    own = {"model": {"fcnet_hiddens": [5]}, "gamma": 0.5, "lr_schedule": [[0, 0.02], [128, 0]]}
    multiagent = {
        "policies": {"a": (None, three, three, own), "b": (None, None, None, {})},
        "policy_mapping_fn": lambda agent_id, episode, worker, **kwargs: "ab"[agent_id == "right"],
    }
    trainer = build(algorithm, env=Pair, multiagent=multiagent, lr=0.003)
    result = trainer.train()
    assert [learner_stats(result, name)["cur_lr"] for name in "ab"] == [0.01, 0.003]
    assert [len(weights_of(trainer, name)["encoder.dense.0.bias"]) for name in "ab"] == [5, 16]
    assert [trainer.get_policy(name).config.gamma for name in "ab"] == [0.5, 0.99]
    saved = trainer.save(tmp_path)
    assert same(load_policy(saved, "b").get_weights(), weights_of(trainer, "b"))


def test_only_the_policies_to_train_change_and_one_is_scored(build):
    multiagent = {"policies": ["left", "right"], "policies_to_train": ["left"]}
    trainer = build("dqn", env=Pair, multiagent=multiagent | {"score_policy": "right"})
    before, result = trainer.get_weights(), trainer.train()
    assert [same(before[name], weights_of(trainer, name)) for name in before] == [False, True]
    assert result["score"] == result["evaluation"]["policy_reward_mean"]["right"]


@pytest.mark.parametrize(("unit", "agent_steps"), [("env_steps", 128), ("agent_steps", 64)])
def test_steps_count_environments_or_agents(build, unit, agent_steps):
    result = build("ppo", env=Pair, multiagent={"count_steps_by": unit}).train()
    assert (result["timesteps_total"], result["agent_timesteps_total"]) == (64, agent_steps)


def test_synchronize_sampling_replays_the_same_steps(build):
    seen = []

    def look(batches, policies, size):
        seen.append(np.array_equal(*(batch["terminateds"] for batch in batches.values())))
        return batches

    settings = {"synchronize_sampling": True, "prioritized_replay": False}
    multiagent = {"policies": ["left", "right"]}
    build("dqn", env=Pair, multiagent=multiagent, before_learn_on_batch=look, **settings).train()
    assert seen == [True] * 8


def test_an_unknown_policy_is_named(build):
    multiagent = {"policies": ["left", "right"], "policy_mapping_fn": lambda agent_id: "lift"}
    with pytest.raises(ConfigError, match=r"gave 'lift' for agent 'left'.*Did you mean 'left'"):
        build("ppo", env=Pair, multiagent=multiagent)


def test_a_parallel_pettingzoo_game_trains(build):
    game = {"env": "pettingzoo.classic.rps_v2:parallel_env", "env_config": {"max_cycles": 6}}
    result = build("ppo", multiagent={"policies": ["player_0", "player_1"]}, **game).train()
    assert result["episode_len_mean"] == 6
    assert sum(result["policy_reward_mean"].values()) == pytest.approx(0)


@pytest.mark.parametrize("env", ["classic/tictactoe-v3", "classic/rps_v2"])
def test_pettingzoos_own_ids_name_its_games(build, env):
    assert build("ppo", env=env).train()["episodes_total"] > 0


def test_an_entry_that_is_no_agents_is_left_out(build):
    from pettingzoo.classic import rps_v2
    from pettingzoo.utils import BaseParallelWrapper

    class WithCommon(BaseParallelWrapper):
        def reset(self, seed=None, options=None):
            return tuple(each | {"common": {}} for each in super().reset(seed, options))

        def step(self, actions):
            observations, *rest, infos = super().step(actions)
            return observations | {"common": "a board"}, *rest, infos | {"common": {}}

    result = build("ppo", env=lambda _: WithCommon(rps_v2.parallel_env(max_cycles=6))).train()
    assert result["episode_len_mean"] == 6


@pytest.mark.slow
def test_the_json_form_runs_in_a_sweep_and_goes_on_from_its_folder(local_ray, tmp_path):
    config = small("dqn", multiagent=AGAINST_RANDOM)
    del config["env"]
    sweep = {"algorithm": "dqn", "env": TIC_TAC_TOE, "timesteps": 64, "config": config, "space": {}}
    run_sweep(sweep, tmp_path, progress=False, tracking={"mlflow": False})
    assert extend_sweep(tmp_path, progress=False)["best"]["timesteps_total"] == 128
    assert set(evaluate_checkpoint(tmp_path / "best")["policy_reward_mean"]) == {
        "learner",
        "opponent",
    }


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algorithm", "settings"),
    [
        ("dqn", {"buffer_size": 20_000, "train_batch_size": 64, "n_step": 1}),
        ("ppo", {"train_batch_size": 1024, "sgd_minibatch_size": 128, "num_sgd_iter": 6}),
    ],
)
def test_tic_tac_toe_is_won_against_a_random_opponent(build, tmp_path, algorithm, settings):
    trainer = build(
        algorithm,
        env=TIC_TAC_TOE,
        multiagent=AGAINST_RANDOM,
        model={"fcnet_hiddens": [64, 64]},
        num_envs_per_worker=8,
        lr=1e-3,
        timesteps_per_iteration=40_000,
        **settings,
    )
    trainer.train()
    played = trainer.runs[0]._evaluator.play(500, 1)
    wins = [dict(episode.agent_returns)["learner"] == 1 for episode in played]
    print("won", np.mean(wins))
    assert np.mean(wins) > 0.8


@pytest.mark.slow
def test_multi_agent_apex_with_a_conv_model_plays_from_its_checkpoints(build, tmp_path):
    from tests.toy_models import BoardModel

    ModelCatalog.register_custom_model("board", BoardModel)
    model = {"custom_model": "board", "custom_model_config": {"channels": 4}}
    multiagent = {
        "policies": {
            "learner": (None, None, None, {"model": model}),
            "opponent": (RandomPolicy, None, None, {}),
        },
        "policy_mapping_fn": lambda agent_id: "learner" if agent_id == "player_1" else "opponent",
    }
    trainer = build("apex", env=TIC_TAC_TOE, multiagent=multiagent, num_workers=2)
    sums = []
    for _ in range(3):
        trainer.train(), trainer.train(), trainer.save(tmp_path)
        sums.append(str(weights_of(trainer, "learner")["encoder.front.conv.weight"].sum()))
    code = f"""
        import sys
        from pettingzoo.classic import tictactoe_v3
        from tests.toy_models import BoardModel
        from tests.trainers import small
        from tune_rl import ApexTrainer, ModelCatalog

        ModelCatalog.register_custom_model("board", BoardModel)
        multiagent = {AGAINST_RANDOM}
        multiagent["policies"]["learner"] = {{"config": {{"model": {model}}}}}
        config = small("apex", env={TIC_TAC_TOE!r}, multiagent=multiagent, in_evaluation=True)
        for path in sys.argv[1:]:
            trainer, game = ApexTrainer(config=config), tictactoe_v3.env()
            trainer.restore(path)
            assert not trainer.optimizer.replay.buffers
            game.reset()
            for agent in game.agent_iter():
                obs, _, over, _, _ = game.last()
                policy_id = multiagent["policy_mapping"][agent]
                action = None if over else trainer.compute_action(obs, policy_id=policy_id)
                assert over or obs["action_mask"][action]
                game.step(action)
            print(trainer.get_weights()["learner"]["encoder.front.conv.weight"].sum())
    """
    printed = run_python(code, tmp_path / "checkpoint_000000", tmp_path).split()
    assert printed[-2:] == [sums[0], sums[2]]
    assert sums[0] != sums[2]

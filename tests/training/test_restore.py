import json

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from tests.toys import Noise
from tests.trainers import (
    ACTOR_CRITIC,
    ALGORITHMS,
    Q_LEARNING,
    every_algorithm,
    every_backend,
    learner_stats,
    run_python,
    same,
    weights_of,
)
from tune_rl import ConfigWarning, load_policy
from tune_rl.algorithms.lookup import config_class
from tune_rl.config.dicts import flatten, merge, nest


@every_backend
def test_the_trial_s_own_rate_wins_over_the_donor_s(build, tmp_path, algorithm, backend):
    donor, trial = (build(algorithm, backend=backend, lr=lr) for lr in (0.01, 0))
    donor.train()
    trial.restore(donor.save(tmp_path))
    result = trial.train()
    assert result["info"]["num_steps_trained"] > donor.optimizer.num_steps_trained
    assert same(weights_of(trial), weights_of(donor))
    assert (result["timesteps_total"], result["training_iteration"]) == (128, 2)


MUTATIONS = {
    "gamma": 0.5,
    "lr": 0.02,
    "lr_schedule": {"steps": 500},
    "adam_epsilon": 0.1,
    "warmup_timesteps": 1000,
    "grad_clip": 1e-4,
    "train_batch_size": 64,
    "rollout_fragment_length": 4,
    "exploration_config": {"type": "EpsilonGreedy", "initial_epsilon": 0.6, "final_epsilon": 0.6},
    "n_step": 1,
    "double_q": False,
    "training_intensity": 8,
    "target_network_update_freq": 1,
    "prioritized_replay_alpha": 2,
    "prioritized_replay_beta": 1,
    "final_prioritized_replay_beta": 1,
    "prioritized_replay_beta_annealing_timesteps": 10,
    "prioritized_replay_eps": 1,
    "lambda": 0.3,
    "use_gae": False,
    "vf_loss_coeff": 2,
    "entropy_coeff": 0.5,
    "entropy_coeff_schedule": [[0, 0.5]],
    "clip_param": 1e-4,
    "clip_param_schedule": [[0, 1e-4]],
    "vf_clip_param": 1e-4,
    "kl_coeff": 20,
    "kl_target": 1e-9,
    "standardize_fields": ["value_targets"],
    "sgd_minibatch_size": 8,
    "num_sgd_iter": 3,
    "shuffle_sequences": False,
    "vtrace_clip_rho_threshold": 0.5,
    "vtrace_clip_pg_rho_threshold": 0.5,
}


@every_algorithm
def test_every_mutable_key_is_tried(algorithm):
    config = config_class(algorithm)
    mutable = filter(config.is_mutable, flatten(config.defaults()))
    untried = {key for key in mutable if key.split(".")[0] not in MUTATIONS}
    # The first needs workers, the second has the next test, and the third test_averaging.py.
    assert untried <= {"optimizer.max_weight_sync_delay", "noise_correlation", "weight_averaging"}


@pytest.mark.parametrize("algorithm", ACTOR_CRITIC)
def test_the_correlation_of_noise_takes_effect_after_a_restore_or_on_schedule(
    build, tmp_path, algorithm
):
    def outcome(**changes):
        trial = build(algorithm, **base, **changes)
        trial.restore(saved)
        trial.train()
        return weights_of(trial)

    base = {"env": "Pendulum-v1", "evaluation_interval": None}
    donor = build(algorithm, **base)
    donor.train()
    saved, change = donor.save(tmp_path), {"noise_correlation": 0.9}
    assert not same(outcome(**change), outcome())
    assert same(outcome(**change), outcome(config_schedule=[[64, change]]))


@pytest.mark.slow
@every_backend
def test_every_mutable_key_takes_effect_after_a_restore_or_on_schedule(
    build, tmp_path, algorithm, backend
):
    base = {"backend": backend, "lr": 0.01, "evaluation_interval": None}
    base |= {"final_prioritized_replay_beta": 0.7} if algorithm in Q_LEARNING else {"lambda": 0.9}
    donor = build(algorithm, **base)
    donor.train()
    saved = donor.save(tmp_path)

    def outcome(changes):
        trial = build(algorithm, **merge(base, changes))
        trial.restore(saved)
        trial.train()
        return weights_of(trial)

    unchanged, keys = outcome({}), config_class(algorithm).defaults()
    assert same(unchanged, outcome({}))
    for key in MUTATIONS.keys() & keys:
        change = {key: MUTATIONS[key]}
        mutated = outcome(change)
        assert not same(mutated, unchanged), key
        assert same(mutated, outcome({"config_schedule": [[64, flatten(change)]]})), key


@every_backend
def test_the_next_update_is_that_of_the_uninterrupted_run(build, tmp_path, algorithm, backend):
    settings = {
        "backend": backend,
        "lr": 0.01,
        **({"kl_target": 1e-9} if algorithm == "ppo" else {}),
    }
    original, restored = build(algorithm, **settings), build(algorithm, seed=9, **settings)
    original.train()
    restored.restore(original.save(tmp_path))
    batch = build(algorithm, **settings).workers.local_worker().sample()[0]  # which moves filters
    before = weights_of(original)
    for trainer in (original, restored):
        trainer.optimizer.learn_on_batch(batch)
    assert same(original.get_policy().get_state(), restored.get_policy().get_state())
    assert not same(before, weights_of(restored))


@pytest.mark.parametrize("algorithm", ["dqn", "ppo"])
@pytest.mark.parametrize("backends", [("compiled", "torch"), ("torch", "compiled")])
def test_checkpoints_move_between_back_ends(build, tmp_path, algorithm, backends):
    source, target = (build(algorithm, backend=backend) for backend in backends)
    source.train()
    target.restore(source.save(tmp_path))
    assert same(source.get_policy().get_state(), target.get_policy().get_state())


@pytest.mark.parametrize("workers", [0, pytest.param(2, marks=pytest.mark.slow)])
def test_steps_rate_and_epsilon_go_on_in_a_new_process(build, tmp_path, workers):
    decay = {"type": "EpsilonGreedy", "initial_epsilon": 1, "final_epsilon": 0}
    configs = {}
    for algorithm in ALGORITHMS:
        settings = {"lr_schedule": [[0, 0.004], [256, 0]], "num_workers": workers}
        if algorithm not in ACTOR_CRITIC:
            settings["exploration_config"] = decay | {"epsilon_timesteps": 256}
        # Only the asynchronous algorithms hold anything outside the local worker when they save.
        saving = {} if algorithm in ("apex", "impala") else {"num_workers": 0}
        trainer = build(algorithm, **settings | saving)
        trainer.train(), trainer.train(), trainer.save(tmp_path / algorithm), trainer.stop()
        configs[algorithm] = settings
    code = """
        import json, sys
        from tests.trainers import epsilons_of, learner_stats, small
        from tune_rl import get_trainer

        found = {}
        for name, settings in json.loads(sys.argv[2]).items():
            trainer = get_trainer(name)(config=small(name, **settings))
            trainer.restore(f"{sys.argv[1]}/{name}")
            before, result = epsilons_of(trainer)[-1], trainer.train()
            rate = learner_stats(result)["cur_lr"]
            found[name] = [result["timesteps_total"], rate, before, epsilons_of(trainer)[-1]]
            trainer.stop()
        print(json.dumps(found))
    """
    found = json.loads(run_python(code, tmp_path, json.dumps(configs)).splitlines()[-1])
    for algorithm in ALGORITHMS:
        epsilons = [0, 0] if algorithm in ACTOR_CRITIC else [0.5, 0.25]
        assert found[algorithm] == pytest.approx([192, 0.001, *epsilons]), algorithm


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("algorithm", Q_LEARNING)
def test_replay_round_trips_with_its_priorities(build, tmp_path, algorithm, compressed):
    settings = {"buffer_size": 100, "compress_observations": compressed}
    original, restored = build(algorithm, **settings), build(algorithm, **settings)
    original.train(), original.train()
    restored.restore(original.save(tmp_path))
    kept, back = (t.optimizer.replay.contents()["default_policy"] for t in (original, restored))
    assert same(kept, back)
    assert len(set(kept["priorities"])) > 20


@pytest.mark.parametrize(("algorithm", "workers"), [("dqn", 0), ("apex", 0), ("apex", 1)])
def test_without_saved_replay_learning_waits_and_does_not_burst(
    build, tmp_path, algorithm, workers
):
    settings = {"store_buffer_in_checkpoints": False, "learning_starts": 100}
    trainer = build(algorithm, num_workers=workers, **settings)
    trained = [trainer.train()["info"]["num_steps_trained"] for _ in range(3)]
    trainer.restore(trainer.save(tmp_path))
    again = [trainer.train()["info"]["num_steps_trained"] - trained[-1] for _ in range(3)]
    assert trained == again == [0, 4 * 32, 4 * 96]


@every_algorithm
def test_filters_travel_with_the_policy_so_that_scores_match(build, tmp_path, algorithm):
    def seeded(config):
        env = gym.make("CartPole-v1")
        env = gym.wrappers.TransformObservation(env, lambda obs: 50 * obs + 100, None)
        env.reset = lambda reset=env.reset, **_: reset(seed=1)
        return env

    trainer = build(algorithm, env=seeded, observation_filter="MeanStdFilter", lr=0.003)
    score = [trainer.train()["score"] for _ in range(4)][-1]
    policy, env = load_policy(trainer.save(tmp_path)), seeded({})
    obs, total, over = env.reset()[0], 0, False
    while not over:
        action, _, info = policy.compute_single_action(obs, full_fetch=True)
        for name, value in trainer.compute_action(obs, full_fetch=True)[2].items():
            np.testing.assert_array_equal(info[name], value)
        obs, reward, terminated, truncated, _ = env.step(action)
        total, over = total + reward, terminated or truncated
    assert total == score
    assert policy.observation_filter.moments[1, 0] == pytest.approx(100, abs=20)


def test_a_config_schedule_changes_values_at_its_steps(build):
    schedule = [[64, {"lr": 0.002}], [128, nest({"exploration_config.base": 0.1})]]
    trainer = build("apex", lr=0.001, config_schedule=schedule)
    results = [trainer.train() for _ in range(3)]
    assert [learner_stats(result)["cur_lr"] for result in results] == [0.001, 0.002, 0.002]
    assert [result["info"]["epsilon_per_worker"]["env_0"] for result in results] == [0.4, 0.4, 0.1]


@pytest.mark.slow
def test_replay_of_any_size_comes_back(build, tmp_path):
    wide = {"spaces": (spaces.Box(-1, 1, (150_000,)), spaces.Discrete(2))}
    settings = {"env": Noise, "env_config": wide, "buffer_size": 256, "learning_starts": 9999}
    settings |= {"timesteps_per_iteration": 256, "evaluation_interval": None}
    with pytest.warns(ConfigWarning, match="is below learning_starts"):
        trainer, restored = build("dqn", **settings), build("dqn", **settings)
    trainer.train()
    restored.restore(trainer.save(tmp_path))
    assert restored.optimizer.store.nbytes() == trainer.optimizer.store.nbytes() > 2**28

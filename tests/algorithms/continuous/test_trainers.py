"""What must hold for every algorithm, here with continuous actions."""

import json
import math

import numpy as np
import pytest
import ray
from gymnasium import spaces
from gymnasium.wrappers import TransformObservation

from tests.toys import Aim
from tests.trainers import (
    CONTINUOUS,
    epsilons_of,
    learner_stats,
    quick,
    reaches,
    run_python,
    same,
    weights_of,
)
from tune_rl import DivergenceError, MultiAgentEnv, load_sweep, run_sweep
from tune_rl.algorithms.lookup import config_class
from tune_rl.config.dicts import flatten, merge
from tune_rl.search import noise_space

every_algorithm = pytest.mark.parametrize("algorithm", CONTINUOUS)
every_backend = pytest.mark.parametrize(
    ("algorithm", "backend"), [(name, end) for name in CONTINUOUS for end in ("compiled", "torch")]
)

MUTATIONS = {
    "gamma": 0.5,
    "lr": 0.02,
    "lr_schedule": {"steps": 500},
    "critic_lr": 0.02,
    "adam_epsilon": 0.1,
    "warmup_timesteps": 1000,
    "grad_clip": 1e-4,
    "train_batch_size": 64,
    "rollout_fragment_length": 4,
    "n_step": 2,
    "training_intensity": 8,
    "target_network_update_freq": 3,
    "tau": 0.5,
    "policy_delay": 3,
    "noise_correlation": 0.9,
    "random_timesteps": 1000,
    "prioritized_replay_alpha": 2,
    "prioritized_replay_beta": 1,
    "final_prioritized_replay_beta": 1,
    "prioritized_replay_beta_annealing_timesteps": 10,
    "prioritized_replay_eps": 1,
    "initial_alpha": 0.1,
    "alpha_lr": 0.1,
    "target_entropy": 0.5,
    "exploration_config": {"base": 0.7},
    "action_penalty": 50,
    "target_noise": 0.5,
    "target_noise_clip": 0.01,
}


@every_algorithm
def test_every_mutable_key_is_tried(algorithm):
    config = config_class(algorithm)
    mutable = filter(config.is_mutable, flatten(config.defaults()))
    untried = {key for key in mutable if key.split(".")[0] not in MUTATIONS}
    # The first needs workers, and the second has test_averaging.py.
    assert untried <= {"optimizer.max_weight_sync_delay", "weight_averaging"}


@pytest.mark.slow
@every_backend
def test_every_mutable_key_takes_effect_after_a_restore_or_on_schedule(
    build, tmp_path, algorithm, backend
):
    base = {"backend": backend, "lr": 0.01, "evaluation_interval": None}
    base |= {"prioritized_replay": True, "final_prioritized_replay_beta": 0.7}
    donor = build(algorithm, **base)
    donor.train()
    saved = donor.save(tmp_path)

    def outcome(changes):
        trial = build(algorithm, **merge(base, changes))
        trial.restore(saved)
        trial.train()
        return weights_of(trial)

    unchanged = outcome({})
    assert same(unchanged, outcome({}))
    assert same(weights_of(donor), outcome({"lr": 0}))
    for key in MUTATIONS.keys() & config_class(algorithm).defaults():
        change = {key: MUTATIONS[key]}
        mutated = outcome(change)
        assert not same(mutated, unchanged), key
        if backend == "compiled":  # a schedule does not know the back end, and torch is slow
            assert same(mutated, outcome({"config_schedule": [[64, flatten(change)]]})), key


@every_backend
def test_with_a_schedule_that_reaches_zero_the_weights_stop(build, algorithm, backend):
    trainer = build(algorithm, backend=backend, critic_lr=0.1, lr_schedule=[[0, 0.01], [128, 0]])
    history, alphas = [weights_of(trainer)], []
    for _ in range(3):
        alphas.append(learner_stats(trainer.train()).get("alpha"))
        history.append(weights_of(trainer))
    assert [same(*history[i : i + 2]) for i in range(3)] == [False, False, True]
    assert alphas[1] == alphas[2]


@every_backend
def test_the_next_updates_are_those_of_the_uninterrupted_run(build, tmp_path, algorithm, backend):
    settings = {"backend": backend, "lr": 0.01, "policy_delay": 3, "prioritized_replay": True}
    original, restored = build(algorithm, **settings), build(algorithm, seed=9, **settings)
    original.train()
    restored.restore(original.save(tmp_path))
    kept, back = (t.optimizer.replay.contents()["default_policy"] for t in (original, restored))
    assert same(kept, back)
    assert len(set(kept["priorities"])) > 20
    batch = build(algorithm, **settings).workers.local_worker().sample()[0]  # which moves filters
    before = weights_of(original)
    for trainer in [original, restored] * 3:
        trainer.optimizer.learn_on_batch(batch)
    assert same(original.get_policy().get_state(), restored.get_policy().get_state())
    assert not same(before, weights_of(restored))


@pytest.mark.parametrize("algorithm", ["sac", "td3"])
@pytest.mark.parametrize("backends", [("compiled", "torch"), ("torch", "compiled")])
def test_checkpoints_move_between_back_ends(build, tmp_path, algorithm, backends):
    source, target = (build(algorithm, backend=each, critic_layer_norm=True) for each in backends)
    source.train()
    target.restore(source.save(tmp_path))
    assert same(source.get_policy().get_state(), target.get_policy().get_state())


@every_algorithm
def test_without_saved_replay_learning_waits_and_does_not_burst(build, tmp_path, algorithm):
    trainer = build(algorithm, store_buffer_in_checkpoints=False, learning_starts=100)
    trained = [trainer.train()["info"]["num_steps_trained"] for _ in range(3)]
    trainer.restore(trainer.save(tmp_path))
    again = [trainer.train()["info"]["num_steps_trained"] - trained[-1] for _ in range(3)]
    assert trained == again == [0, 4 * 32, 4 * 96]


@every_backend
def test_a_reused_trainer_matches_a_fresh_one(build, algorithm, backend):
    settings = {"backend": backend, "observation_filter": "MeanStdFilter", "noise_correlation": 0.5}
    fresh, reused = build(algorithm, **settings), build(algorithm, seed=5, lr=0.1, **settings)
    reused.train()
    assert reused.reset(fresh.config)
    reused.evaluate()  # which must leave training as it is
    assert fresh.train()["score"] == reused.train()["score"]
    assert same(fresh.get_policy().get_state(), reused.get_policy().get_state())


@every_algorithm
def test_seeds_train_in_step_as_they_would_alone(build, algorithm):
    together = build(algorithm, num_seeds=2, compress_observations=True)
    together.train()
    for seed, run in enumerate(together.runs):
        (alone := build(algorithm, seed=seed)).train()
        assert same(weights_of(alone), run.workers.local.get_policy().get_weights())


@every_backend
def test_every_key_is_there_from_the_first_iteration(build, algorithm, backend):
    trainer = build(algorithm, backend=backend, learning_starts=100, evaluation_interval=3)
    first, _, last = (trainer.train() for _ in range(3))
    assert flatten(first | {"config": 0}).keys() == flatten(last | {"config": 0}).keys()
    assert math.isnan(learner_stats(first)["actor_loss"])
    assert all(map(math.isfinite, learner_stats(last).values()))
    assert bool(last["info"]["epsilon_per_worker"]) == (algorithm != "sac")


@every_backend
@pytest.mark.parametrize("rates", [{"lr": 1e30, "critic_lr": 0}, {"critic_lr": 1e30}])
def test_divergence_of_either_network_fails_with_its_step(build, algorithm, backend, rates):
    model = {"fcnet_activation": "linear", "fcnet_hiddens": [16, 16]}
    with pytest.raises(DivergenceError, match=r"diverged at step \d+, by update \d+"):
        build(algorithm, backend=backend, model=model, **rates).train()


class TwoAims(MultiAgentEnv):
    """`left` must repeat its observation, and `right` must mirror it."""

    possible_agents = ("left", "right")
    observation_space = action_space = spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.random = np.random.default_rng(seed)
        self.shown = np.float32(self.random.uniform(-0.8, 0.8, 1))
        return dict.fromkeys(self.possible_agents, self.shown), {}

    def step(self, actions):
        misses = {"left": actions["left"] - self.shown, "right": actions["right"] + self.shown}
        rewards = {agent: -abs(miss[0]) for agent, miss in misses.items()}
        return {}, rewards, {"__all__": True}, {}, {}


@every_algorithm
@pytest.mark.parametrize("workers", [0, pytest.param(2, marks=pytest.mark.slow)])
def test_independent_agents_each_learn_their_own_policy(build, algorithm, workers):
    policies = {"left": {}, "right": {"config": {"critic_layer_norm": True, "tau": 0.1}}}
    settings = quick(algorithm) | ({"initial_alpha": 0.1} if algorithm == "sac" else {})
    settings |= {"num_workers": workers, "multiagent": {"policies": policies}}
    assert reaches(build(algorithm, env=TwoAims, **settings), -0.25, 20_000)


def measured_noise(trainer):
    """The deviation of each remote environment's actions from the greedy ones."""

    def measure(worker):
        policy, rows = worker.get_policy(), worker.sample()[0]["default_policy"]
        greedy = np.tanh(policy.learner.actor_outputs(rows["obs"]))
        return (rows["actions"] - greedy).reshape(len(worker.envs), -1).std(1).tolist()

    found = trainer.workers.foreach_worker(lambda worker: measure(worker) if worker.envs else [])
    return [deviation for deviations in found for deviation in deviations]


@pytest.mark.slow
def test_each_worker_has_its_own_noise_also_after_a_change_and_a_restart(build):
    first, second = [0.2, 0.1, 0.05, 0], [0, 0.02, 0.1, 0.15]
    trainer = build(
        "apex_td3",
        # Centred, so that greedy actions lie far from the bounds that would clip the noise.
        env=lambda _: TransformObservation(Aim(), lambda obs: obs - 3, spaces.Box(-1, 1, (1,))),
        observation_filter="NoFilter",
        num_workers=2,
        lr=0,
        random_timesteps=0,
        rollout_fragment_length=1000,
        training_intensity=0.1,
        exploration_config={"epsilons": first},
        config_schedule=[[1, {"exploration_config.epsilons": second}]],
    )
    assert measured_noise(trainer) == pytest.approx(first, rel=0.1, abs=1e-5)
    trainer.train(), trainer.train()
    assert measured_noise(trainer) == pytest.approx(second, rel=0.1, abs=1e-5)
    ray.kill(trainer.workers.remote_workers()[1])
    assert measured_noise(trainer) == pytest.approx(second, rel=0.1, abs=1e-5)
    reported = trainer.train()["info"]["epsilon_per_worker"]
    assert reported == pytest.approx({"worker_1": 0.01, "worker_2": 0.125})


@pytest.mark.slow
def test_apex_td3_keeps_its_intensity_and_goes_on_in_a_new_process(build, tmp_path):
    settings = {"lr_schedule": [[0, 0.004], [2048, 0]], "timesteps_per_iteration": 1024}
    settings["exploration_config"] = {"distribution": "constant", "schedule": {"steps": 2048}}
    many = build("apex_td3", num_workers=2, optimizer={"num_replay_buffer_shards": 2}, **settings)
    result = many.train()
    info = result["info"]
    assert info["num_steps_trained"] / info["num_steps_sampled"] == pytest.approx(4, rel=0.02)
    assert info["num_target_updates"] == info["num_steps_trained"] // 32 // 2
    assert epsilons_of(many) == pytest.approx([0, 0.2, 0.2])
    saved = many.save(tmp_path)
    many.stop()
    code = """
        import json, sys, tune_rl

        tune_rl.load_policy(sys.argv[1]).compute_single_action([1, 0, 0])
        assert "ray" not in sys.modules
        from tests.trainers import epsilons_of, learner_stats, small

        settings = json.loads(sys.argv[2]) | {"timesteps_per_iteration": 512}
        trainer = tune_rl.ApexTD3Trainer(small("apex_td3", **settings))
        trainer.restore(sys.argv[1])
        result = trainer.train()
        tune_rl.SACTrainer(small("sac")).train()
        assert "torch" not in sys.modules
        print([result["timesteps_total"], learner_stats(result)["cur_lr"], *epsilons_of(trainer)])
    """
    found = json.loads(run_python(code, saved, json.dumps(settings)))
    assert found == pytest.approx([1536, 0.001, 0.1])


@pytest.mark.slow
def test_the_learner_thread_s_error_is_raised_as_itself(build):
    settings = {"lr": 1e30, "model": {"fcnet_activation": "linear"}, "timesteps_per_iteration": 1e9}
    with pytest.raises(DivergenceError, match="Training diverged"):
        build("apex_td3", num_workers=1, **settings).train()


def test_a_space_of_noise_gives_valid_distributions_that_can_be_previewed():
    from tune_rl.analysis import preview_epsilons

    space = noise_space(1000, distribution="geometric", base=0.5, alpha=(1, 2))
    for line in preview_epsilons(space, num_envs=3).lines:
        assert line.get_ydata()[0] == 0.5
        assert 0.125 <= line.get_ydata()[2] <= 0.25
    keys = flatten(space)
    assert all(map(config_class("apex_td3").is_mutable, keys))
    assert "exploration_config.type" not in keys


@pytest.mark.slow
def test_pbt_mutates_the_noise_which_is_recorded_and_plotted(local_ray, tmp_path):
    from tests.trainers import small
    from tune_rl.analysis import plot_epsilons

    config = small("apex_td3")
    sweep = {"algorithm": "apex_td3", "env": config.pop("env"), "timesteps": 512, "trials": 3}
    sweep |= {"config": config, "scheduler": {"type": "pbt", "interval": 128}}
    sweep["space"] = {
        "exploration_config.base": {"uniform": [0.1, 0.6]},
        "tau": {"uniform": [0, 1]},
    }
    summary = run_sweep(sweep, tmp_path, progress=False, tracking={"mlflow": False})
    assert {trial["status"] for trial in summary["trials"]} == {"finished"}
    results = load_sweep(tmp_path)
    assert results.history["info/epsilon_per_worker/env_0"].nunique() > 3
    for line in plot_epsilons(results).lines:
        highest, lowest = line.get_ydata()
        assert lowest == pytest.approx(highest**3)

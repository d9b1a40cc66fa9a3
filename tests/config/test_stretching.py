from tune_rl.algorithms.lookup import config_class
from tune_rl.config import ApexConfig, DQNConfig, PPOConfig, SACConfig
from tune_rl.config.dicts import flatten
from tune_rl.config.stretching import ANNEALING_STEPS, SCHEDULES, longest_schedule, stretched
from tune_rl.registry import ALGORITHMS


def times(factor, kind, config):
    return stretched(config, kind.parse(config), factor)


def test_every_form_of_schedule_is_stretched_and_the_users_own_data_is_not():
    own = {"env_config": {"price_schedule": [[900, 1]], "max_timesteps": 5}}
    config = own | {
        "lr_schedule": {"steps": 100, "warmup_fraction": 0.1},
        "entropy_coeff_schedule": [[0, 0.1], [50, 0.0]],
        "config_schedule": [[20, {"lr": 0.1, "lr_schedule.steps": 70}]],
        "train_batch_size": 128,
    }
    assert longest_schedule(config) == 100
    assert times(10, PPOConfig, config) == own | {
        "lr_schedule": {"steps": 1000, "warmup_fraction": 0.1},
        "entropy_coeff_schedule": [[0, 0.1], [500, 0.0]],
        "config_schedule": [[200, {"lr": 0.1, "lr_schedule.steps": 700}]],
        "train_batch_size": 128,
    }


def test_a_default_decay_is_stretched_only_where_it_takes_effect():
    assert times(3, DQNConfig, {"prioritized_replay": False}) == {
        "prioritized_replay": False,
        "exploration_config": {"epsilon_timesteps": 30_000},
    }
    assert times(3, ApexConfig, {"exploration_config": {"schedule": {"steps": 5}}}) == {
        "prioritized_replay_beta_annealing_timesteps": 60_000,
        "exploration_config": {"schedule": {"steps": 15}},
    }


def test_points_that_meet_in_a_shorter_run_stay_a_valid_schedule():
    config = times(0.01, PPOConfig, {"lr_schedule": [[0, 0.0], [10, 0.1], [1000, 0.0]]})
    assert config == {"lr_schedule": [[0, 0.1], [10, 0.0]]}


def test_the_random_steps_stay_as_learning_starts_does():
    given = {"random_timesteps": 500, "learning_starts": 500}
    assert stretched(given, SACConfig.parse(given), 10).items() >= given.items()


def test_a_key_of_the_users_own_config_class_stays_however_it_is_spelt():
    class Own(PPOConfig):
        pause_timesteps: int = 50
        shift_schedule: tuple = ()

    given = {"shift_schedule": ["night", "day"]}
    assert times(10, Own, given) == given
    assert times(10, Own, {"pause_timesteps": 7}) == {"pause_timesteps": 7}
    assert longest_schedule(given) == 0


def test_a_policy_s_own_schedule_is_stretched():
    def with_steps(steps):
        return {"multiagent": {"policies": {"a": {"config": {"lr_schedule": {"steps": steps}}}}}}

    assert times(10, PPOConfig, with_steps(8)) == with_steps(80)
    assert longest_schedule(with_steps(8)) == 8


def test_no_built_in_schedule_is_forgotten():
    keys = {key for name in ALGORITHMS for key in flatten(config_class(name).defaults())}
    timed = {key for key in keys if key.endswith(("schedule", "_timesteps"))}
    assert timed == {*SCHEDULES, *ANNEALING_STEPS, "random_timesteps", "warmup_timesteps"}

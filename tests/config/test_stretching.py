from tune_rl.config import ApexConfig, DQNConfig, PPOConfig, SACConfig
from tune_rl.config.stretching import longest_schedule, stretched


def times(factor, config_class, config):
    return stretched(config, config_class.parse(config), factor)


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

"""Keys that people bring from RLlib and from Stable-Baselines3."""

import warnings

import pytest

from tune_rl import ConfigError, ConfigWarning
from tune_rl.algorithms.lookup import config_class
from tune_rl.config import PPOConfig, sb3
from tune_rl.config.dicts import flatten, nest
from tune_rl.config.rllib import DIFFERENCES, RENAMED
from tune_rl.registry import ALGORITHMS


def parsed(algorithm, **config):
    return flatten(config_class(algorithm).parse(config).to_dict())


def test_every_key_that_is_advised_exists():
    ours = {key for name in ALGORITHMS for key in parsed(name)} | {"model"}
    advised = {key for meanings in sb3.NAMES.values() for key, _ in meanings}
    assert (advised | set(RENAMED.values())) - ours == set()


@pytest.mark.parametrize("algorithm", ["ppo", "dqn", "impala", "sac"])
def test_a_key_that_asks_for_nothing_missing_is_accepted_with_a_note(algorithm):
    defaults = config_class(algorithm).defaults()
    for key, difference in DIFFERENCES.items():
        if key in defaults or key.startswith("exploration_config."):
            continue
        value = difference.harmless[-1] if difference.harmless else "anything"
        with pytest.warns(ConfigWarning, match=f"^{key} is RLlib's, and has no effect: "):
            assert parsed(algorithm, **nest({key: value})) == parsed(algorithm)


@pytest.mark.parametrize(
    ("algorithm", "theirs", "ours"),
    [
        ("ppo", {"rollout_fragment_length": "auto"}, {}),
        ("ppo", {"metrics_smoothing_episodes": 5}, {"metrics_num_episodes_for_smoothing": 5}),
        ("impala", {"learner_queue_size": 5}, {"optimizer.learner_queue_size": 5}),
        ("dqn", {"replay_buffer_config.min_size_for_sampling": 7}, {"learning_starts": 7}),
        ("dqn", {"replay_buffer_config.type": "ReplayBuffer"}, {"prioritized_replay": False}),
        (
            "apex",
            {"prioritized_replay": True, "replay_buffer_config.type": "MultiAgentReplayBuffer"},
            {"prioritized_replay": False},
        ),
        (
            "sac",
            {"replay_buffer_config.type": "MultiAgentPrioritizedReplayBuffer"},
            {"prioritized_replay": True},
        ),
        (
            "sac",
            {
                "Q_model": {"fcnet_hiddens": [5]},
                "policy_model": {"fcnet_hiddens": [6]},
                "optimization": {"actor_learning_rate": 0.1, "critic_learning_rate": 0.2},
                "target_network_update_freq": 0,
                "target_entropy": None,
            },
            {"critic_hiddens": [5], "model.fcnet_hiddens": [6], "lr": 0.1, "critic_lr": 0.2},
        ),
        ("td3", {"exploration_config.stddev": 0.3}, {"exploration_config.base": 0.3}),
    ],
)
def test_a_key_is_mapped_to_the_one_that_it_means(algorithm, theirs, ours):
    with warnings.catch_warnings(action="error"):
        assert parsed(algorithm, **theirs) == parsed(algorithm, **ours)


def test_all_that_is_refused_comes_in_one_message_with_the_reasons():
    config = {"soft_horizon": True, "gama": 1, "lr": -1, "model": {"dim": 42, "use_attention": 1}}
    with pytest.raises(ConfigError) as error:
        PPOConfig.parse(config)
    assert sorted(str(error.value).splitlines()) == [
        "gama: unknown key. Did you mean 'gamma'?",
        "lr: should be greater than or equal to 0, got -1.",
        "model.dim: 42 is not supported: Atari's frames are 84 x 84.",
        "model.use_attention: 1 is not supported: there are no attention models.",
        "soft_horizon: True is not supported: an episode that reaches its horizon is reset.",
    ]


def test_a_subclass_keeps_its_own_key_of_the_same_name():
    class Mine(PPOConfig):
        log_level: str = "quiet"
        actor_lr: float = 1.0

    config = Mine.parse({"log_level": "loud", "actor_lr": 2})
    assert (config.log_level, config.actor_lr, config.lr) == ("loud", 2, 6e-4)


@pytest.mark.parametrize(
    ("algorithm", "name", "advice"),
    [
        ("ppo", "learning_rate", r"name for lr\."),
        ("ppo", "n_epochs", r"name for num_sgd_iter\."),
        ("ppo", "batch_size", r"name for sgd_minibatch_size\."),
        ("dqn", "batch_size", r"name for train_batch_size\."),
        ("ppo", "n_steps", r"name for train_batch_size\. Set it to n_steps x n_envs"),
        ("ppo", "net_arch", r"name for model\.fcnet_hiddens"),
        ("sac", "ent_coef", r"name for initial_alpha"),
        ("dqn", "tau", r"not supported: .*target_network_update_freq"),
        ("dqn", "train_freq", r"name for rollout_fragment_length\. training_intensity is"),
        ("dqn", "exploration_fraction", r"epsilon_timesteps\. Set it to .* x timesteps"),
        ("dqn", "n_timesteps", r"Set timesteps"),
        ("dqn", "n_epochs", r"unknown key\.$"),
        ("ppo", "optimize_memory_usage", r"unknown key\.$"),
    ],
)
def test_another_librarys_name_gets_the_right_key_or_no_hint(algorithm, name, advice):
    with pytest.raises(ConfigError, match=f"^{name}: .*{advice}"):
        parsed(algorithm, **{name: 0.5})

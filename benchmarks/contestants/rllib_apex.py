"""RLlib 2.7.2 on the apex workload."""

import ray
from common import report_rate
from ray.rllib.algorithms.apex_dqn import ApexDQNConfig

ray.init(address="local", num_cpus=8, include_dashboard=False)  # it reserves more than it uses
config = ApexDQNConfig().environment("CartPole-v1").framework("torch").resources(num_gpus=0)
config.rollouts(num_rollout_workers=3, rollout_fragment_length=50)
config.reporting(min_time_s_per_iteration=0, min_sample_timesteps_per_iteration=1000)
config.training(
    train_batch_size=512,
    training_intensity=4,
    model={"fcnet_hiddens": [64, 64], "fcnet_activation": "relu"},
    hiddens=[64],
    optimizer={"num_replay_buffer_shards": 2},
    replay_buffer_config={"capacity": 20_000},
    num_steps_sampled_before_learning_starts=1000,
    target_network_update_freq=500,
)
algorithm = config.build()


def advance() -> tuple[int, int]:
    result = algorithm.train()
    return result["num_env_steps_sampled"], result["num_env_steps_trained"] // 512


report_rate(advance, warm_up=3000, seconds=15)
algorithm.stop()

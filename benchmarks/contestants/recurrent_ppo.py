"""sb3-contrib's RecurrentPPO on CartPole, with the sizes of tune_rl's PPO under `use_lstm`."""

import torch
from common import report_rate
from sb3_contrib import RecurrentPPO
from stable_baselines3.common.env_util import make_vec_env

torch.set_num_threads(1)
model = RecurrentPPO(
    "MlpLstmPolicy",
    make_vec_env("CartPole-v1", n_envs=8),
    n_steps=128,
    batch_size=64,
    policy_kwargs={"lstm_hidden_size": 64},
    seed=0,
)
report_rate(lambda: (model.learn(1024, reset_num_timesteps=False).num_timesteps, 0), warm_up=1024)

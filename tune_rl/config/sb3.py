"""Stable-Baselines3's and RL Zoo's names, each with the keys that it can mean here.

They are not aliases: most need a conversion, and `batch_size` means two things.
"""

_SCHEDULE = "For lin_X, set it to X and add {}_schedule: {{shape: linear}}"
_HIDDENS = ("model.fcnet_hiddens", "One list serves both the policy and the value function")
_INTENSITY = "training_intensity is batch_size x gradient_steps / train_freq"

# An algorithm is told of the first key that it has.
NAMES: dict[str, list[tuple[str, str]]] = {
    "learning_rate": [("lr", _SCHEDULE.format("lr"))],
    "n_envs": [("num_envs_per_worker", "")],
    "n_steps": [("n_step", ""), ("train_batch_size", "Set it to n_steps x n_envs")],
    "batch_size": [("sgd_minibatch_size", ""), ("train_batch_size", "")],
    "n_epochs": [("num_sgd_iter", "")],
    "gae_lambda": [("lambda", "")],
    "clip_range": [("clip_param", _SCHEDULE.format("clip_param"))],
    "clip_range_vf": [("vf_clip_param", "")],
    "ent_coef": [("entropy_coeff", ""), ("initial_alpha", "For a number, set alpha_lr: 0 too")],
    "vf_coef": [("vf_loss_coeff", "")],
    "max_grad_norm": [("grad_clip", "")],
    "target_kl": [("kl_target", "Here it steers a penalty, and ends no epoch")],
    "normalize_advantage": [("standardize_fields", "True is [advantages], and false is []")],
    "normalize": [("observation_filter", "Set it and reward_filter to MeanStdFilter")],
    "policy_kwargs": [("model.fcnet_hiddens", "That is net_arch; activation_fn is beside it")],
    "net_arch": [_HIDDENS],
    "activation_fn": [("model.fcnet_activation", "It takes a name, such as relu")],
    "train_freq": [("rollout_fragment_length", _INTENSITY)],
    "gradient_steps": [("training_intensity", _INTENSITY)],
    "target_update_interval": [("target_network_update_freq", "")],
    "exploration_fraction": [
        ("exploration_config.epsilon_timesteps", "Set it to exploration_fraction x timesteps")
    ],
    "exploration_initial_eps": [("exploration_config.initial_epsilon", "")],
    "target_policy_noise": [("target_noise", "")],
    "noise_std": [("exploration_config.base", "")],
    "noise_type": [("noise_correlation", "0 is normal, and 0.85 is ornstein-uhlenbeck")],
    "use_sde": [("noise_correlation", "It too makes the noise smooth in time; try 0.9")],
    "env_wrapper": [("wrappers", "")],
    "env_kwargs": [("env_config", "")],
    "device": [("num_gpus", "Set it to 1 for cuda")],
}

# These have no config key.
ELSEWHERE = {
    "n_timesteps": "Set timesteps, at the top of the sweep file",
    "total_timesteps": "Set timesteps, at the top of the sweep file",
    "policy": "Leave it out: the model follows from the observation space",
}


def advice(name: str, known: list[str]) -> str:
    """What to write in place of `name`, among an algorithm's `known` keys; or nothing."""
    if name in ELSEWHERE:
        return f"It is Stable-Baselines3's. {ELSEWHERE[name]}."
    for key, conversion in NAMES.get(name, []):
        if {key.split(".")[0], key.split(".")[-1]} & set(known):
            how = f" {conversion}." if conversion else ""
            return f"It is Stable-Baselines3's name for {key}.{how}"
    return ""

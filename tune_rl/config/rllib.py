"""RLlib's config keys that are not ours: what each becomes, or how things are here instead."""

from typing import Any, NamedTuple

# Unlike an alias, each of these holds only for an algorithm that has the second key, not the first.
RENAMED = {
    "metrics_smoothing_episodes": "metrics_num_episodes_for_smoothing",
    "train_batch_size_per_learner": "train_batch_size",
    "shuffle_batch_per_epoch": "shuffle_sequences",
    "num_cpus_for_local_worker": "num_cpus_for_driver",
    "num_cpus_for_main_process": "num_cpus_for_driver",
    "max_num_worker_restarts": "max_worker_restarts",
    "max_num_env_runner_restarts": "max_worker_restarts",
    "callbacks_class": "callbacks",
    "learner_queue_size": "optimizer.learner_queue_size",
    "max_sample_requests_in_flight_per_worker": "optimizer.sample_task_depth",
    "max_requests_in_flight_per_sampler_worker": "optimizer.sample_task_depth",
    "max_requests_in_flight_per_replay_worker": "optimizer.replay_task_depth",
    "exploration_final_eps": "exploration_config.final_epsilon",
    "replay_buffer_config.min_size_for_sampling": "learning_starts",
    "replay_buffer_config.alpha": "prioritized_replay_alpha",
    "replay_buffer_config.beta": "prioritized_replay_beta",
    "actor_lr": "lr",
    "optimization.actor_learning_rate": "lr",
    "optimization.critic_learning_rate": "critic_lr",
    "optimization.entropy_learning_rate": "alpha_lr",
    "actor_hiddens": "model.fcnet_hiddens",
    "actor_hidden_activation": "model.fcnet_activation",
    "policy_model": "model",
    "policy_model_config": "model",
    "Q_model.fcnet_hiddens": "critic_hiddens",
    "q_model_config.fcnet_hiddens": "critic_hiddens",
    "exploration_config.stddev": "exploration_config.base",
    "exploration_config.random_timesteps": "random_timesteps",
    **{
        key: f"multiagent.{key}"
        for key in ("policies", "policy_mapping_fn", "policies_to_train", "count_steps_by")
    },
}

ANY = None


class Difference(NamedTuple):
    harmless: tuple[Any, ...] | None  # the values that ask for nothing which is missing here
    here: str


_DIFFERENCES: list[tuple[str, tuple[Any, ...] | None, str]] = [
    ("framework", ("torch", "tf", "tf2", "tfe"), "networks are compiled, or run on torch"),
    (
        "use_pytorch eager eager_tracing eager_max_retraces tf_session_args local_tf_session_args "
        "torch_compile_learner torch_compile_worker",
        ANY,
        "networks are compiled, or run on torch",
    ),
    (
        "enable_connectors enable_rl_module_and_learner enable_env_runner_and_connector_v2 "
        "simple_optimizer _enable_rl_module_api _enable_learner_api _enable_new_api_stack "
        "_disable_execution_plan_api _disable_preprocessor_api _disable_action_flattening "
        "_use_trajectory_view_api model._disable_preprocessor_api model._time_major "
        "model._disable_action_flattening",
        ANY,
        "it chooses among RLlib's implementations",
    ),
    (
        "log_level log_sys_usage logger_config disable_env_checking collect_metrics_timeout "
        "metrics_episode_collection_timeout_s always_attach_evaluation_results",
        ANY,
        "what is checked and reported is fixed",
    ),
    (
        "placement_strategy create_env_on_driver create_env_on_local_worker remote_worker_envs "
        "remote_env_batch_wait_ms sample_async memory memory_per_worker object_store_memory "
        "object_store_memory_per_worker num_aggregation_workers num_multi_gpu_tower_stacks "
        "num_data_loader_buffers microbatch_size worker_side_prioritization "
        "replay_buffer_config.worker_side_prioritization "
        "replay_buffer_config.replay_buffer_shards_colocated_with_driver",
        ANY,
        "how the work is laid out follows from num_workers",
    ),
    (
        "ignore_worker_failures ignore_env_runner_failures recreate_failed_workers "
        "recreate_failed_env_runners restart_failed_env_runners learner_queue_timeout "
        "sample_timeout_s timeout_s_sampler_manager timeout_s_replay_manager",
        ANY,
        "workers are replaced as max_worker_restarts and worker_timeout_s say",
    ),
    (
        "evaluation_num_workers evaluation_num_env_runners evaluation_parallel_to_training",
        ANY,
        "evaluation runs in the trial's own process",
    ),
    ("evaluation_duration_unit", ("episodes",), "evaluation_schedule counts in steps"),
    ("custom_eval_function", (None,), "evaluation plays whole episodes; callbacks can add metrics"),
    ("num_gpus_per_worker num_gpus_per_env_runner", (0,), "workers act on CPUs"),
    ("_fake_gpus", (False,), "num_learners splits an update over CPUs"),
    (
        "custom_resources_per_worker custom_resources_per_env_runner",
        ({},),
        "workers reserve only CPUs",
    ),
    ("monitor record_env render_env", (False, None), "a wrapper such as RecordVideo can record"),
    ("input input_", ("sampler",), "there is no offline data"),
    ("output", (None,), "there is no offline data"),
    ("env_task_fn", (None,), "there are no curricula"),
    ("observation_space action_space", (None,), "the spaces come from the environment"),
    ("explore", (True,), "training always explores"),
    ("synchronize_filters", (True,), "all workers share one filter"),
    ("normalize_actions clip_actions", ANY, "actions are always brought into their bounds"),
    ("soft_horizon", (False,), "an episode that reaches its horizon is reset"),
    ("no_done_at_end", ANY, "a time limit is never terminal, and a true end always is"),
    (
        "min_train_timesteps_per_iteration min_train_timesteps_per_reporting",
        (0, None),
        "an iteration counts the steps sampled",
    ),
    ("use_critic use_gae vtrace", (True,), "this algorithm always does that"),
    ("use_kl_loss", (True,), "kl_coeff: 0 turns the KL penalty off"),
    ("vtrace_drop_last_ts", ANY, "V-trace bootstraps from the next observation, and drops no step"),
    ("opt_type", ("adam",), "the optimizer is Adam"),
    ("decay", (0.99,), "the optimizer is Adam, not RMSProp"),
    ("momentum", (0,), "the optimizer is Adam, not RMSProp"),
    ("num_sgd_iter minibatch_buffer_size", (1,), "this algorithm makes one pass over a batch"),
    ("broadcast_interval", (1,), "workers always get the latest weights"),
    ("replay_proportion replay_buffer_num_slots", (0,), "IMPALA has no replay"),
    (
        "replay_sequence_length replay_buffer_config.replay_sequence_length",
        (1,),
        "replay holds single steps",
    ),
    ("td_error_loss_fn", ("huber",), "the TD loss is Huber's"),
    ("categorical_distribution_temperature", (1,), "the atoms' softmax has no temperature"),
    ("tau", (1,), "the target network is copied whole, every target_network_update_freq"),
    ("preprocessor_pref", ("deepmind", None), "Atari gets the standard preprocessing"),
    ("is_atari model.grayscale model.zero_mean", ANY, "Atari gets the standard preprocessing"),
    ("model.dim", (84,), "Atari's frames are 84 x 84"),
    ("model.framestack", (True,), "Atari's frames are stacked"),
    ("model.conv_activation", ("relu",), "convolutions are followed by ReLU"),
    ("model.post_fcnet_hiddens", ([],), "fcnet_hiddens lists all the dense layers"),
    ("model.post_fcnet_activation", ANY, "fcnet_activation follows all the dense layers"),
    ("model.free_log_std", ANY, "the algorithm decides what the deviation depends on"),
    ("model.no_final_linear", (False,), "each head ends in a linear layer"),
    ("model.use_attention", (False,), "there are no attention models"),
    (
        "model.lstm_use_prev_action model.lstm_use_prev_reward model.lstm_use_prev_action_reward",
        (False,),
        "stack_actions shows a policy its last action",
    ),
    ("model.custom_preprocessor", (None,), "wrappers can change observations"),
    ("model.custom_action_dist", (None,), "the action space decides the distribution"),
    (
        "Q_model.fcnet_activation q_model_config.fcnet_activation critic_hidden_activation",
        ANY,
        "the critics have the actor's activation",
    ),
    ("smooth_target_policy", (True,), "target_noise: 0 turns the smoothing off"),
    ("l2_reg", (0,), "there is no weight decay"),
    ("use_state_preprocessor", ANY, "images get convolutions anyway"),
    (
        "exploration_config.type",
        ("StochasticSampling", "GaussianNoise"),
        "the algorithm decides how it explores, and noise_correlation makes its noise smooth",
    ),
    ("exploration_config.random_timesteps", (0,), "epsilon decides when actions are random"),
    ("exploration_config", ({}, None), "this algorithm explores by sampling from its policy"),
]
DIFFERENCES = {
    key: Difference(harmless, here) for keys, harmless, here in _DIFFERENCES for key in keys.split()
}


def is_harmless(key: str, value: Any) -> bool:
    harmless = DIFFERENCES[key].harmless
    return harmless is ANY or value in harmless

"""Decides which filters `auto` stands for, once the environment's spaces are known."""

from collections.abc import Mapping

import numpy as np

from tune_rl.config.base import AlgorithmConfig
from tune_rl.nn.images import find_images
from tune_rl.nn.observations import ObservationEncoder, Space


def with_filters_decided(
    config: AlgorithmConfig, observation_spaces: Mapping[str, Space], is_atari: bool
) -> AlgorithmConfig:
    """`config` with no `auto` left. A policy that needs other filters than the first overrides."""
    decided = {
        policy_id: _filters(config.for_policy(policy_id), space, is_atari)
        for policy_id, space in observation_spaces.items()
    }
    first = next(iter(decided.values()))
    shared = {key: first[key] for key in first if config[key] == "auto"}
    config = config.updated(shared)
    for policy_id, filters in decided.items():
        inherited = config.for_policy(policy_id)
        if own := {key: name for key, name in filters.items() if inherited[key] != name}:
            config = config.updated({"multiagent": {"policies": {policy_id: {"config": own}}}})
    return config


def _filters(config: AlgorithmConfig, space: Space, is_atari: bool) -> dict[str, str]:
    clips_by_default = is_atari and config.clip_rewards is None
    helps = {
        "observation_filter": _has_measurements(config, ObservationEncoder(space)),
        "reward_filter": not (config.uses_reward_units or clips_by_default),
    }
    automatic = {key: "MeanStdFilter" if helps[key] else "NoFilter" for key in helps}
    return {key: automatic[key] if config[key] == "auto" else config[key] for key in helps}


def _has_measurements(config: AlgorithmConfig, encoder: ObservationEncoder) -> bool:
    """Images and one-hot values have a sound scale, and a user's model may count on raw ones."""
    if config.model.custom_model or encoder.dtype != np.float32:
        return False
    images = [image.part for image in find_images(encoder, config.model.conv_filters)]
    return any(box not in images and not box.is_pixels for box in encoder.boxes)

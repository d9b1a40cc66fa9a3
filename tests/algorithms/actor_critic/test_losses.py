import pytest
import torch

from tune_rl.algorithms.actor_critic.losses import clipped_surrogate, value_loss

T = torch.tensor


def test_ppo_clips_only_what_would_gain():
    losses = clipped_surrogate(T([1.5, 0.5, 1.5, 0.5]), T([2.0, 2.0, -2.0, -2.0]), 0.2)
    assert losses.tolist() == pytest.approx([-2.4, -1, 3, 1.6])
    assert value_loss(T([3.0, -3.0]), T([0.0, 0.0]), T([4.0, 4.0]), 1).tolist() == [9, 49]

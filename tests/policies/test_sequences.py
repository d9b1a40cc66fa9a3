import numpy as np

from tune_rl.policies.sequences import to_sequences, trajectory_ends


def test_a_trajectory_ends_with_its_episode_or_its_stream():
    ends = trajectory_ends(
        np.array([0, 0, 0, 1, 1, 1]), np.bool_([1, 0, 0, 0, 0, 0]), np.bool_([0, 0, 0, 0, 1, 0])
    )
    assert ends.tolist() == [True, False, True, False, True, True]


def test_sequences_keep_their_order_and_mask_their_padding():
    ends = np.array([0, 0, 0, 1, 0, 1], bool)
    padded = to_sequences({"obs": np.arange(1, 7), "ends": ends, "state_in": np.arange(6)}, 3)
    assert padded["obs"].tolist() == [[1, 2, 3], [4, 0, 0], [5, 6, 0]]
    assert np.array_equal(padded["mask"], padded["obs"] > 0)
    assert padded["state_in"].tolist() == [0, 3, 4]

import numpy as np
import pytest
from gymnasium import spaces

from tests.toy_models import DropoutModel, TinyModel
from tests.toys import Noise
from tests.trainers import same, weights_of
from tune_rl import CheckpointError, ModelCatalog

BOX, TWO = spaces.Box(-1, 1, (4,)), spaces.Discrete(2)
PIXELS = spaces.Box(0, 255, (6, 6, 1), np.uint8)


class Scaled(TinyModel):
    def __init__(self, *spaces_and_width, scale):
        super().__init__(*spaces_and_width)
        self.scale = scale

    def forward(self, obs):
        return self.scale * super().forward(obs)


def env(observation_space, action_space=TWO, **model):
    return {
        "env": Noise,
        "env_config": {"spaces": (observation_space, action_space)},
        "model": model,
    }


def custom(model_class, **settings):
    return {"model": {"custom_model": model_class, "custom_model_config": settings}}


def keyed(*keys):
    return spaces.Dict([(key, spaces.Box(-1, 1, (2,))) for key in keys])


@pytest.mark.parametrize(
    ("algorithm", "saved", "own", "cause"),
    [
        ("rainbow", {}, {"v_min": -1}, "v_min -10.0, but this trainer's is -1"),
        ("rainbow", {}, {"v_max": 1}, "v_max"),
        ("ppo", {}, {"model": {"fcnet_activation": "relu"}}, "model.fcnet_activation"),
        ("dqn", {}, {"reward_filter": "NoFilter"}, "reward_filter"),
        ("dqn", custom(TinyModel), custom(DropoutModel), "custom_model 'TinyModel'"),
        ("dqn", custom(Scaled, scale=1), custom(Scaled, scale=2), "custom_model_config"),
        (
            "dqn",
            env(PIXELS, conv_filters=[[2, 2, 3]]),
            env(PIXELS, conv_filters=[[2, 2, 4]]),
            "conv_filters",
        ),
        ("dqn", env(PIXELS), env(spaces.Box(0, 1, (6, 6, 1))), "observation space"),
        ("dqn", env(keyed("a", "b")), env(keyed("b", "a")), "observation space"),
        ("dqn", env(BOX), env(BOX, spaces.Discrete(2, start=1)), "action space"),
        ("ppo", env(BOX, BOX), env(BOX, spaces.Box(0, 9, (4,))), "action space"),
    ],
)
def test_weights_that_would_mean_something_else_are_refused(
    build, tmp_path, algorithm, saved, own, cause
):
    trainer = build(algorithm, seed=1, **own)
    before = weights_of(trainer)
    with pytest.raises(CheckpointError, match=cause):
        trainer.restore(build(algorithm, **saved).save(tmp_path))
    assert same(before, weights_of(trainer))


@pytest.mark.filterwarnings("ignore::tune_rl.ConfigWarning")
@pytest.mark.parametrize(
    ("algorithm", "saved", "own"),
    [
        ("dqn", {}, {"v_min": -1}),
        ("dqn", {"reward_filter": "MeanStdFilter"}, {"in_evaluation": True}),
        ("ppo", {}, {"model": {"vf_share_layers": False, "lstm_cell_size": 3}}),
        ("ppo", {"model": {"use_lstm": True}}, {"model": {"use_lstm": True, "max_seq_len": 3}}),
        ("dqn", custom(TinyModel), custom("tiny")),
        ("dqn", env(PIXELS), env(PIXELS, conv_filters=[[16, [3, 3], 1]])),
        ("dqn", env(BOX), env(spaces.Box(-5, 5, (4,), np.float64))),
    ],
)
def test_a_setting_that_changes_no_meaning_may_differ(build, tmp_path, algorithm, saved, own):
    ModelCatalog.register_custom_model("tiny", TinyModel)
    donor, trainer = build(algorithm, **saved), build(algorithm, seed=1, **own)
    trainer.restore(donor.save(tmp_path))
    assert same(weights_of(donor), weights_of(trainer))

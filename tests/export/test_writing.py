"""Exported files give `load_policy`'s actions in a process that has only ONNX Runtime."""

import functools
import operator
from typing import NamedTuple

import numpy as np
import onnx
import pytest
import torch
from gymnasium import spaces

from tests.policies.spaces import CONTINUOUS, DISCRETE, MIXED, noise
from tests.toy_models import BoardModel, DropoutModel, ScanningModel, TinyModel
from tests.toys import Pair
from tests.trainers import run_python, small
from tune_rl import CheckpointError, ModelCatalog, get_trainer, load_policy
from tune_rl.errors import StorageError
from tune_rl.export import export_policy
from tune_rl.nn.observations import leaves
from tune_rl.policies import PPOPolicy

ROWS, STEPS = 20, 3
BOX, FAR = spaces.Box(-1, 1, (3,)), spaces.Box(1e12, 1e12 + 2, (2,), np.float64)
WIDE, PIXELS = spaces.Box(-20, 20, (3,)), spaces.Box(0, 255, (8, 8, 3), np.uint8)
FILTER = {"observation_filter": "MeanStdFilter"}
LSTM = {"use_lstm": True, "lstm_cell_size": 8}


def masked(space, size, key="obs"):
    # Nearly always with a legal option for each choice.
    return spaces.Dict({key: space, "action_mask": spaces.Box(0, 3, (size,), np.int8)})


class Case(NamedTuple):
    algorithm: str
    observations: spaces.Space
    actions: spaces.Space
    inputs: list[str]  # in the order of the observation space's leaves
    outputs: list[str]
    settings: dict = {}  # noqa: RUF012


def plain(algorithm, observations, actions, **settings):
    return Case(algorithm, observations, actions, ["obs"], ["action"], settings)


ROBOT = spaces.Dict(
    action=spaces.Discrete(3, start=-1),  # the name of the output,
    arm=spaces.Tuple([FAR, spaces.MultiBinary([2, 2])]),
    view=PIXELS,  # and that of a torch operation
)
NESTED_OUTPUTS = ["action.0.z", "action.0.a", "action.1.0", "action.1.1.on", "action.2"]
CASES = {
    "ppo": plain("ppo", FAR, CONTINUOUS["Box"], **FILTER),
    "a2c": plain("a2c", spaces.Discrete(9, start=2), DISCRETE["MultiDiscrete"], **FILTER),
    "impala": plain("impala", spaces.Box(-1, 1, ()), DISCRETE["MultiBinary"]),
    "dqn": plain("dqn", spaces.MultiDiscrete([[2, 3]], start=[[5, -1]]), DISCRETE["integer_Box"]),
    "rainbow": plain("rainbow", spaces.Box(0, 1, (2, 6, 6), bool), DISCRETE["Discrete"]),
    "apex": plain("apex", spaces.MultiBinary(6), DISCRETE["boolean_Box"], dueling=False),
    "sac": plain("sac", BOX, spaces.Box(-3, 7, (2, 2), np.float64), **FILTER),
    "td3": plain("td3", PIXELS, CONTINUOUS["wide_integer_Box"]),
    "apex_td3": Case("apex_td3", BOX, CONTINUOUS["Boxes"], ["obs"], ["action.z", "action.a"]),
    "elu": plain("ppo", BOX, CONTINUOUS["half_Box"], model={"fcnet_activation": "elu"}),
    "swish": plain(  # inputs wide enough for actions that do not all round to 0
        "ppo", WIDE, CONTINUOUS["open_integer_Box"], model={"fcnet_activation": "swish"}
    ),
    "nested": Case(
        "ppo",
        ROBOT,
        MIXED["nested"],
        ["action", "arm.0", "arm.1", "view"],
        NESTED_OUTPUTS,
        FILTER,
    ),
    "taken_name": Case(
        "ppo", ROBOT, BOX, ["obs.action", "arm.0", "arm.1", "view"], ["action"], FILTER
    ),
    "mask": Case(
        "ppo",
        masked(spaces.Dict(a=BOX, b=BOX), 3),
        MIXED["Dict"],
        ["action_mask", "a", "b"],
        ["action.throttle", "action.gear"],
        FILTER,
    ),
    "mask_of_combinations": Case(
        "dqn",
        masked(PIXELS, 6, "board"),
        DISCRETE["Tuple"],
        ["action_mask", "board"],
        ["action.0", "action.1.on"],
    ),
    "lstm": Case(
        "ppo", spaces.Tuple([BOX, BOX]), BOX, ["obs.0", "obs.1"], ["action"], {"model": LSTM}
    ),
    "pqn": plain("pqn", PIXELS, DISCRETE["Discrete"], frame_stack=2),
    "pqn_lstm": plain("pqn", BOX, DISCRETE["Discrete"], model=LSTM, frame_stack=2),
    "stack": plain("sac", FAR, BOX, frame_stack=3, stack_actions=True, **FILTER),
    "stack_of_parts": Case(
        "ppo",
        masked(spaces.Dict(a=BOX, b=PIXELS), 3),
        MIXED["Dict"],
        ["action_mask", "a", "b"],
        ["action.throttle", "action.gear"],
        {"frame_stack": 2, "stack_actions": True, **FILTER},
    ),
    "shared_lstm": plain("impala", PIXELS, DISCRETE["Discrete"], model=LSTM),
    "custom": plain(
        "dqn",
        spaces.Box(0, 1, (3, 3, 2)),
        DISCRETE["Discrete"],
        model={"custom_model": "board", "custom_model_config": {"channels": 4}},
    ),
    "dropout": plain("ppo", BOX, BOX, model={"custom_model": "dropout"}),
    "gru": plain("ppo", BOX, BOX, model={"custom_model": "gru"}),
}

RUNTIME = """
    import sys
    from pathlib import Path

    sys.modules.update(dict.fromkeys(["tune_rl", "torch", "gymnasium"]))  # importing them now fails
    import numpy as np
    import onnxruntime

    for path in Path(sys.argv[1]).glob("*.onnx"):
        session = onnxruntime.InferenceSession(path)
        steps, names = np.load(path.with_suffix(".in.npz")), [o.name for o in session.get_outputs()]
        found = {}
        for label, rows in [("batch", slice(None)), ("one", slice(1))]:
            played, state = [], {}
            for step in range(3):
                feed = {name: steps[name][step, rows] for name in steps} | state
                played.append(dict(zip(names, session.run(None, feed))))
                state = {"state_in": played[-1]["state_out"]} if "state_in" in feed else {}
            found |= {f"{label} {name}": [each[name] for each in played] for name in names}
        np.savez(path.with_suffix(".out.npz"), **found)
"""


def by_name(values, space, names):
    """`values` [step][row] as an array [step, row, ...] for each leaf."""
    return {
        name: np.array(
            [[functools.reduce(operator.getitem, path, each) for each in step] for step in values],
            leaf.dtype,
        )
        for name, (path, leaf) in zip(names, leaves(space), strict=True)
    }


def prepare(folder, name, saved, case, policy_id=None):
    """Export, write the inputs beside the file, and return what `load_policy` makes of them."""
    export_policy(saved, folder / f"{name}.onnx", policy_id)
    policy = load_policy(saved, policy_id)
    case.observations.seed(0)
    observations = [[case.observations.sample() for _ in range(ROWS)] for _ in range(STEPS)]
    played, states = [], [policy.initial_state()] * ROWS
    for step in observations:
        actions, states, _ = zip(*map(policy.compute_single_action, step, states), strict=True)
        played.append((actions, states))
    inputs = by_name(observations, case.observations, case.inputs)
    expected = by_name([actions for actions, _ in played], case.actions, case.outputs)
    if policy.full_state_size:
        expected["state_out"] = np.array([states for _, states in played])[:, :, 0]
        inputs["state_in"] = np.zeros_like(expected["state_out"])
    np.savez(folder / f"{name}.in.npz", **inputs)
    return expected


def trained(algorithm, folder, **settings):
    """A checkpoint, with weights spread out so that actions differ from row to row."""
    trainer, rng = get_trainer(algorithm)(small(algorithm, **settings)), np.random.default_rng(0)
    try:
        trainer.train()
        weights = trainer.get_weights()
        for named in weights.values():
            for name, weight in named.items():
                if weight.ndim == 2:
                    named[name] = np.float32(rng.normal(0, 1.5 / len(weight) ** 0.5, weight.shape))
        trainer.set_weights(weights)
        return trainer.save(folder)
    finally:
        trainer.stop()


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """The folder of files, and for each the outputs that it should give."""
    folder, expected = tmp_path_factory.mktemp("exported"), {}
    for name, model in {"board": BoardModel, "dropout": DropoutModel, "gru": ScanningModel}.items():
        ModelCatalog.register_custom_model(name, model)
    for name, case in CASES.items():
        settings = noise(case.observations, case.actions) | case.settings
        saved = trained(case.algorithm, folder / name, **settings)
        expected[name] = prepare(folder, name, saved, case)
    agents = {"env": Pair, "env_config": {"choices": 9}}
    saved = trained("ppo", folder / "pair", **agents, multiagent={"policies": ["left", "right"]})
    for name in ("left", "right"):
        case = plain("ppo", spaces.Discrete(9), spaces.Discrete(9))
        expected[name] = prepare(folder, name, saved, case, policy_id=name)
    run_python(RUNTIME, folder)
    return folder, expected


@pytest.mark.slow
@pytest.mark.parametrize("name", [*CASES, "left", "right"])
def test_onnx_runtime_gives_the_loaded_policy_s_actions(exported, name):
    folder, expected = exported
    found = np.load(folder / f"{name}.out.npz")
    assert len(found) == 2 * len(expected[name])
    assert any((values != values[0, 0]).any() for values in expected[name].values())
    for output, values in expected[name].items():
        tolerance = {
            "atol": 2e-3 if values.dtype == np.float16 else 1e-4,
            "rtol": 0,
            "strict": True,
        }
        np.testing.assert_allclose(found[f"batch {output}"], values, **tolerance)
        np.testing.assert_allclose(found[f"one {output}"], values[:, :1], **tolerance)


@pytest.mark.slow
def test_each_agent_has_its_own_file(exported):
    assert (exported[1]["left"]["action"] != exported[1]["right"]["action"]).any()


@pytest.mark.slow
def test_the_files_are_valid_and_hold_no_path_of_this_machine(exported):
    for path in exported[0].glob("*.onnx"):
        onnx.checker.check_model(path)
        assert onnx.load(path).ir_version == 8  # what opset 18 needs, and old runtimes read
        assert b".py" not in path.read_bytes()


@pytest.mark.slow
def test_a_file_that_cannot_be_written_is_named(exported):
    with pytest.raises(StorageError, match=r"Could not write .*exported\d*: Is a directory"):
        export_policy(exported[0] / "ppo", exported[0])


class Branching(TinyModel):
    def forward(self, obs):
        return super().forward(obs if obs.sum() > 0 else -obs)


class FixedBatch(TinyModel):
    def forward(self, obs):
        return super().forward(obs) + torch.ones(len(obs), 1)


@pytest.mark.slow
@pytest.mark.parametrize("model", [Branching, FixedBatch])
def test_a_model_that_torch_cannot_export_is_told_why(build, tmp_path, model):
    ModelCatalog.register_custom_model("awkward", model)
    saved = build("ppo", model={"custom_model": "awkward"}).save(tmp_path)
    with pytest.raises(CheckpointError, match=f"custom model {model.__name__}.* not len"):
        export_policy(saved, tmp_path / "policy.onnx")
    assert not (tmp_path / "policy.onnx").exists()


class Contrary(PPOPolicy):
    def compute_actions(self, obs, state, acting):
        return 2 - super().compute_actions(obs, state, acting)[0], None


@pytest.mark.parametrize(
    ("policy_id", "message"),
    [
        ("left", "Contrary: its own compute_actions is Python"),
        ("right", "RandomPolicy, which has no network"),
        ("middle", r"no policy 'middle'; give a policy_id from \['left', 'right'\]"),
    ],
)
def test_a_policy_that_is_not_a_network_alone_is_refused(build, tmp_path, policy_id, message):
    multiagent = {"policies": {"left": Contrary, "right": "random"}}
    saved = build("ppo", env=Pair, multiagent=multiagent).save(tmp_path)
    with pytest.raises(CheckpointError, match=message):
        export_policy(saved, tmp_path / "policy.onnx", policy_id)

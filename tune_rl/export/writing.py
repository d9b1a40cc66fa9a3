"""A checkpoint's policy as an ONNX file."""

import contextlib
import logging
import os
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from onnx_ir.passes.common import ClearMetadataAndDocStringPass, NameFixPass

from tune_rl.checkpoint.loading import load_policy
from tune_rl.errors import CheckpointError, cannot_write
from tune_rl.export.acting import GreedyActing
from tune_rl.policies.learning_policy import LearningPolicy
from tune_rl.policies.policy import Policy, built_in_class

OPSET = 18
IR_VERSION = 8  # the lowest for that opset. An older runtime refuses any that it does not know.
_ACTING_METHODS = ("compute_actions", "compute_single_action", "initial_state")


def export_policy(
    checkpoint: Any, out: str | os.PathLike[str], policy_id: str | None = None, run: int = 0
) -> Path:
    """Writes a greedy policy as one ONNX file.

    Args:
        checkpoint: A checkpoint, or a folder whose newest checkpoint is meant.
        out: The file.
        policy_id: As for `load_policy`.
        run: As for `load_policy`.

    Returns:
        The file's path.

    Raises:
        CheckpointError: The checkpoint is missing or damaged.
        StorageError: The file cannot be written.
    """
    policy = _exportable(load_policy(checkpoint, policy_id, run))
    acting = GreedyActing(policy).eval()
    program = _traced(acting)
    graph, (inputs, outputs) = program.model.graph, _names(acting)
    for value, name in zip([*graph.inputs, *graph.outputs], [*inputs, *outputs], strict=True):
        value.name = name
    NameFixPass()(program.model)  # a key may be the name of a value inside, such as `view`
    ClearMetadataAndDocStringPass()(program.model)  # stack traces, with this machine's paths
    program.model.ir_version = IR_VERSION
    path = Path(out).expanduser()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(program.model_proto.SerializeToString())
    except OSError as error:
        raise cannot_write(path, error) from None
    return path


def _exportable(policy: Policy) -> LearningPolicy:
    own = type(policy)
    if not isinstance(policy, LearningPolicy):
        raise CheckpointError(
            f"Cannot export a {own.__name__}, which has no network. Choose a policy that learns."
        )
    for name in _ACTING_METHODS:
        if getattr(own, name) is not getattr(built_in_class(own), name):
            raise CheckpointError(
                f"Cannot export a {own.__name__}: its own {name} is Python code, which an ONNX "
                "file cannot hold. Run it with load_policy."
            )
    return policy


def _traced(acting: GreedyActing) -> Any:
    policy = acting.policy
    # Two rows, since the exporter takes a batch of one as fixed.
    examples = [np.zeros((2, *leaf.shape), leaf.dtype) for _, leaf in acting.inputs]
    if policy.full_state_size:
        examples.append(np.zeros((2, policy.full_state_size), np.float32))
    tensors = tuple(map(torch.from_numpy, examples))
    batch = torch.export.Dim("batch", max=2**31)  # with no bound, torch 2.6 cannot trace a slice
    shapes = (({0: batch},) * len(tensors),)
    try:
        with _quietly():
            # Traced apart, because `torch.onnx.export` would settle for a fixed batch size.
            traced = torch.export.export(acting, tensors, dynamic_shapes=shapes, strict=False)
            return torch.onnx.export(
                traced, dynamic_shapes=shapes, opset_version=OPSET, verbose=False
            )
    except Exception as error:  # a user's model may raise anything
        if not policy.config.model.custom_model:
            raise
        raise CheckpointError(
            f"torch cannot export the custom model {type(policy.model.encoder.front).__name__}. "
            "Its forward must use only torch operations, take the batch size as obs.shape[0] and "
            f"not len(obs), and not branch on a tensor's values. torch says: {error!s:.400}"
        ) from error


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """The exporter warns of its own workings, and of packages that no policy needs."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)


def _names(acting: GreedyActing) -> tuple[list[str], list[str]]:
    """Of inputs and outputs. A Dict's key names its input, unless that name is taken."""
    policy, paths = acting.policy, [path for path, _ in acting.inputs]
    state_in, state_out = (["state_in"], ["state_out"]) if policy.full_state_size else ([], [])
    outputs = [_joined("action", *part.path) for part in policy.actions.layout.parts] + state_out
    if policy.encoder.sole_key == "obs":  # the observation itself, with a mask put beside it
        paths = [path[1:] if path[0] == "obs" else path for path in paths]
    inputs = []
    for path in paths:
        has_key = path and isinstance(path[0], str) and _joined(*path) not in state_in + outputs
        inputs.append(_joined(*path) if has_key else _joined("obs", *path))
    return inputs + state_in, outputs


def _joined(*keys: Any) -> str:
    return ".".join(map(str, keys))

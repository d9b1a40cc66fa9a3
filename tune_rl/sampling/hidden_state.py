"""Finds out whether an observation hides part of the state, such as a velocity or a delayed action.

It takes some random steps, and fits how each entry changes next. If the frames before predict
that far better than the latest one alone does, then they hold something that it lacks.
"""

import contextlib
import time

import numpy as np

from tune_rl.arrays import Array
from tune_rl.batch import DEFAULT_POLICY_ID, Batch, concat, take
from tune_rl.nn.compiled.random import new_rng
from tune_rl.nn.images import find_images
from tune_rl.nn.observations import ObservationEncoder
from tune_rl.policies.sequences import trajectory_ends
from tune_rl.sampling.random_play import RandomPlayer
from tune_rl.sampling.run_spec import RunSpec

FRAMES = 4
_FEWEST_STEPS, _MOST_STEPS, _SHARE_OF_RUN, _SECONDS = 600, 1000, 0.1, 10.0
_MOST_ENTRIES = 64  # with more, so few steps cannot fit them
# On n steps of a smooth but curved task, the fit itself misses up to this / n of the variance.
_OWN_ERROR = 250
_LEFT_BY_HISTORY = 0.2  # of what was unexplained
# On stretches of time that the fit has not seen, it misses more, and so history must explain more.
_STRETCHES, _UNEXPLAINED_ELSEWHERE, _LEFT_ELSEWHERE = 5, 0.02, 0.02
_PENALTIES = (1e-3, 1e-1, 10.0)


def hidden_state_steps(run_spec: RunSpec, timesteps: int) -> int:
    """The steps that the test takes before runs of `timesteps`. 0 where it cannot tell."""
    steps = min(round(_SHARE_OF_RUN * timesteps), _MOST_STEPS)
    if steps < _FEWEST_STEPS or not run_spec.is_single_agent:
        return 0
    encoder = ObservationEncoder(run_spec.policies[DEFAULT_POLICY_ID].observation_space)
    can_fit = encoder.boxes and encoder.size <= _MOST_ENTRIES and not find_images(encoder, None)
    return steps if can_fit else 0


def has_hidden_state(player: RandomPlayer, steps: int) -> bool:
    fragments = _random_steps(player, steps)
    size = player.policies[DEFAULT_POLICY_ID].encoder.size
    return len(fragments) >= _FEWEST_STEPS and _history_helps(concat(fragments), size)


def _random_steps(player: RandomPlayer, steps: int) -> list[Batch]:
    """A batch for each. It stops early if the simulator is too slow to give enough in time."""
    fragments, rng = [], new_rng(0)
    player.restart()
    with contextlib.suppress(Exception):  # training will meet the same fault, and say more
        fragments.append(player.play(1, rng).batches[DEFAULT_POLICY_ID])
        started = time.monotonic()  # after the first step, which may compile
        while len(fragments) < steps:
            fragments.append(player.play(1, rng).batches[DEFAULT_POLICY_ID])
            allowed = _SECONDS * min(max(len(fragments) / _FEWEST_STEPS, 0.2), 1)
            if time.monotonic() - started > allowed:
                break
    return fragments


def _history_helps(batch: Batch, size: int) -> bool:
    """From one environment's rows in order, whose observations have `size` entries."""
    ends = trajectory_ends(batch["streams"], batch["terminateds"], batch["truncateds"])
    episodes: Array = np.cumsum(ends) - ends
    rows = np.arange(FRAMES - 1, len(ends))
    rows = rows[(episodes[rows] == episodes[rows - (FRAMES - 1)]) & ~batch["terminateds"][rows]]
    if len(rows) < _FEWEST_STEPS / 2:
        return False

    def column(name: str, steps_before: int = 0) -> Array:
        return take(batch, rows - steps_before)[name].reshape(len(rows), -1).astype(float)

    def frame(steps_before: int) -> Array:
        return column("obs", steps_before)[:, :size]

    changes = _standardized(column("new_obs")[:, :size] - frame(0))
    latest = _standardized(np.hstack([frame(0), column("actions")]))
    frames = _standardized(np.hstack([frame(n - 1) - frame(n) for n in range(1, FRAMES)]))
    actions = _standardized(np.hstack([column("actions", n) for n in range(1, FRAMES)]))
    curved, history = _with_curves(latest), np.hstack([frames, actions])
    alone = _errors(curved, changes)
    with_history = _errors(np.hstack([curved, history]), changes)
    if ((alone > _OWN_ERROR / len(ends)) & (with_history < _LEFT_BY_HISTORY * alone)).any():
        return True
    # Where a position drifts, it tells the time, and the rows next to a row give its velocity away.
    straight = np.hstack([latest, np.ones((len(rows), 1))])
    alone = np.minimum(*(_errors_elsewhere(each, changes) for each in (straight, curved)))
    with_history = _errors_elsewhere(np.hstack([straight, history]), changes)
    limit = _LEFT_ELSEWHERE * np.minimum(alone, 1)
    return bool(((alone > _UNEXPLAINED_ELSEWHERE) & (with_history < limit)).any())


def _standardized(values: Array) -> Array:
    deviations = values.std(0)
    result: Array = (values - values.mean(0)) / np.where(deviations > 0, deviations, 1)
    return result


def _with_curves(values: Array) -> Array:
    """With a constant, and random features through which a linear fit follows a curve."""
    rng, count = np.random.default_rng(0), len(values) // 5
    directions = rng.normal(size=(values.shape[1], count)) / np.sqrt(values.shape[1])
    curves = np.maximum(values @ directions + rng.normal(size=count), 0)
    return np.hstack([values, curves, np.ones((len(values), 1))])


def _errors(features: Array, targets: Array) -> Array:
    """Each target's mean squared error under ridge regression, with each row left out in turn."""
    bases, sizes, _ = np.linalg.svd(features, full_matrices=False)
    errors = []
    for penalty in _PENALTIES:
        kept = sizes**2 / (sizes**2 + penalty)
        residuals = targets - bases * kept @ (bases.T @ targets)
        leverages = bases**2 @ kept
        errors.append(np.mean((residuals / (1 - leverages)[:, None]) ** 2, axis=0))
    best: Array = np.min(errors, axis=0)
    return best


def _errors_elsewhere(features: Array, targets: Array) -> Array:
    """The same, with a whole stretch of rows left out in turn."""
    errors = np.zeros((len(_PENALTIES), targets.shape[1]))
    for rows in np.array_split(np.arange(len(targets)), _STRETCHES):
        known, answers = (np.delete(each, rows, axis=0) for each in (features, targets))
        products, sums = known.T @ known, known.T @ answers
        for row, penalty in enumerate(_PENALTIES):
            weights = np.linalg.solve(products + penalty * np.eye(len(products)), sums)
            errors[row] += np.square(targets[rows] - features[rows] @ weights).sum(0)
    best: Array = errors.min(0) / len(targets)
    return best

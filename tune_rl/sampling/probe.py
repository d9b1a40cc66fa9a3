"""The one probe of an environment: the few random steps that a search takes before any run."""

import contextlib
import math
from dataclasses import dataclass, field
from typing import NamedTuple

from tune_rl.envs.module_settings import noting_state
from tune_rl.envs.watchdog import watchdog
from tune_rl.nn.compiled.random import new_rng
from tune_rl.sampling.hidden_state import has_hidden_state
from tune_rl.sampling.isolation import IsolationTest, refuse_if_vector
from tune_rl.sampling.random_play import RandomPlayer
from tune_rl.sampling.run_spec import RunSpec
from tune_rl.sampling.seeding import seeded_globals
from tune_rl.sampling.timing import StandIn
from tune_rl.sampling.zero_sum import is_zero_sum, needs_zero_sum_test

_TIMED_STEPS, _TIMED_STOCK_STEPS = 3, 50  # a user's simulator may take minutes for one


@dataclass
class EnvFacts:
    """What the probe found for one task. `None` stands for what it did not test."""

    time_limit: int | None = None  # of an evaluation episode
    step_seconds: float | None = field(default=None, compare=False)
    step_cpu_seconds: float | None = field(default=None, compare=False)
    needs_processes: bool | None = None  # whether copies disturb each other in one process
    has_hidden_state: bool | None = None
    is_zero_sum: bool | None = None
    steps: int = 0  # that the probe took


class Probed(NamedTuple):
    facts: EnvFacts
    stand_in: StandIn | None  # for timing a learner, if the steps were timed


def probe(
    run_spec: RunSpec,
    *,
    test_copies: bool = False,
    memory_steps: int = 0,
    time_steps: bool = False,
    affordable_steps: float = math.inf,
) -> Probed:
    """Takes only the steps that these tests need. Those of any test also give the timing.

    A fault or a hang only ends the probe. Training will meet it too, and say more about it.
    """
    config, isolation = run_spec.config, IsolationTest(run_spec, affordable_steps)
    facts = EnvFacts(config.evaluation_config.horizon or config.horizon or run_spec.time_limit)
    test_copies, time_steps = (
        test_copies and isolation.applies,
        time_steps and run_spec.is_single_agent,
    )
    # So many steps of a user's simulator run in a process, where a crash cannot end this one.
    is_memory_apart = config.env_processes == "auto" and not run_spec.is_stock
    players: list[RandomPlayer] = []

    def new_player(**changes: bool) -> contextlib.closing[RandomPlayer]:
        players.append(RandomPlayer(run_spec, changes))
        return contextlib.closing(players[-1])

    with (
        contextlib.suppress(Exception),
        watchdog(config.worker_timeout_s),
        seeded_globals(new_rng(0)),
        noting_state(),
    ):
        if test_copies or time_steps or (memory_steps and not is_memory_apart):
            with new_player() as player:
                if test_copies:
                    facts.needs_processes = isolation.is_failed_by(player)
                if memory_steps and not is_memory_apart:
                    facts.has_hidden_state = has_hidden_state(player, memory_steps)
                if time_steps and not player.steps:
                    steps = _TIMED_STOCK_STEPS if run_spec.is_stock else _TIMED_STEPS
                    player.play(steps, new_rng(0))
        if memory_steps and is_memory_apart:
            with new_player(env_processes=True) as player:
                facts.has_hidden_state = has_hidden_state(player, memory_steps)
        if needs_zero_sum_test(run_spec):
            with new_player() as player:
                facts.is_zero_sum = is_zero_sum(player)

    if facts.needs_processes:
        refuse_if_vector(run_spec)
    facts.steps = sum(player.steps for player in players) + isolation.own_steps
    watch = players[0].stopwatch if players and run_spec.is_single_agent else None
    if not (watch and watch.times):
        return Probed(facts, None)
    facts.step_seconds, facts.step_cpu_seconds = watch.medians()
    return Probed(facts, StandIn(watch.env, watch.shown))

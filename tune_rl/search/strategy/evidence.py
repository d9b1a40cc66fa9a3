"""Which config the runs so far recommend, and which runs give an unbiased estimate of it."""

import sys
from dataclasses import dataclass
from statistics import fmean

from tune_rl import stats
from tune_rl.records.estimates import Estimate, estimate_configs
from tune_rl.records.history import Repeat, Sweep, Trial
from tune_rl.records.roles import CHOOSING, DEFAULT, HALVING, JUDGING, Moment
from tune_rl.records.scores import Scores

END = Moment(sys.maxsize, 0, 0)
# The standard errors by which a rival must lead, to take over from a pick that is being tested.
# A change costs the seeds that spoke for the pick, so a small lead is not worth it.
OVERTURN_ERRORS = 1.0


@dataclass(frozen=True)
class Evidence:
    scores: Scores
    order: list[str]  # the configs by their estimates, best first
    pick: str
    since: Moment  # runs before it have helped to choose the pick
    overtaken: str | None = None  # the pick before it

    def repeats(self, name: str) -> list[Repeat]:
        """The config's repeats on new seeds, oldest first."""
        return self.scores.sweep.repeats(name, *JUDGING)

    def unbiased(self, name: str) -> list[Repeat]:
        return [runs for runs in self.repeats(name) if runs[0].role.moment >= self.since]

    def merits(self, repeats: list[Repeat]) -> list[float]:
        return list(map(self.scores.merit, repeats))

    def test(self) -> tuple[list[float], list[float], float]:
        """The merits of the pick and of the default config that a verdict compares, and its level.

        After an overturn in the check, the default has no later seeds. Its earlier ones then serve:
        the pick's later seeds are the only ones that they are tested against.
        """
        own, theirs = self.unbiased(self.pick), self.unbiased(DEFAULT)
        theirs = theirs if len(theirs) > 1 else self.repeats(DEFAULT)
        look = max((run.role.look for runs in own + theirs for run in runs), default=1)
        return self.merits(own), self.merits(theirs), stats.alpha_for_look(look)

    def is_behind_default(self, name: str) -> bool:
        """Whether it trails the default on its new seeds: all of them, or the unbiased ones."""
        of_default = self.repeats(DEFAULT)
        if name == DEFAULT or DEFAULT not in self.order or not of_default:
            return False
        if self.scores.excess(run for runs in of_default for run in runs):
            return False
        own = [self.repeats(name), self.unbiased(name) if name == self.pick else []]
        bar = fmean(self.merits(of_default))
        return any(fmean(self.merits(repeats)) < bar for repeats in own if repeats)

    def best_on_new_seeds(self, name: str, rivals: list[str]) -> str:
        """`name`, unless a rival clearly leads it there. No earlier luck outweighs that."""
        merits = {each: self.merits(self.repeats(each)) for each in (name, *rivals)}
        leading = [each for each in rivals if stats.leads(merits[each], merits[name])]
        return max(leading, key=lambda each: fmean(merits[each]), default=name)


def runs_before(sweep: Sweep, moment: Moment) -> list[Trial]:
    """The earlier runs that count for a choice. Those of `explain` do not."""
    runs = sweep.trials.values()
    return [run for run in runs if run.role.stage != "explain" and run.role.moment < moment]


def evidence_for_pick(
    scores: Scores, before: Moment = END, is_final: bool = True
) -> Evidence | None:
    """The pick and its evidence, from the runs before that moment. None if none has a score.

    A final pick is never one that new seeds have behind the default config. Until then, more seeds
    may settle that.
    """
    runs = sorted(runs_before(scores.sweep, before), key=lambda run: run.role.moment)
    estimates = estimate_configs(scores, runs)
    order = list(estimates)
    alone = [run for run in runs if run.role.stage not in HALVING]
    if len(alone) < len(runs):  # those were chosen for their luck, and may have shared a replay
        estimates = estimate_configs(scores, alone) or estimates
        order = list(dict.fromkeys([*estimates, *order]))
    if not order:
        return None

    evidence, is_tested = None, False
    for role in (run.role for run in runs):
        if role.pick and not (evidence and evidence.pick == role.pick):
            overtaken = evidence.pick if evidence and is_tested else None
            evidence = Evidence(scores, order, role.pick, role.moment, overtaken)
        is_tested = role.stage not in CHOOSING and (is_tested or bool(role.pick))
    evidence = evidence or Evidence(scores, order, order[0], before)
    ahead = [name for name in estimates if not (is_final and evidence.is_behind_default(name))]
    winner = ahead[0]
    if is_tested:
        winner = _overtaking_config(evidence.pick, ahead, estimates)
        feasible = [name for name in ahead if estimates[name].excess <= estimates[winner].excess]
        winner = evidence.best_on_new_seeds(winner, feasible)
    if winner == evidence.pick:
        return evidence
    return Evidence(scores, order, winner, before, evidence.pick if is_tested else None)


def _overtaking_config(pick: str, field: list[str], estimates: dict[str, Estimate]) -> str:
    """The first config of `field` that overtakes the pick, or else the pick."""
    if pick not in field:
        pick = DEFAULT if DEFAULT in field else field[0]
    held = estimates[pick]
    for name in field:
        rival = estimates[name]
        errors = 0 if name == DEFAULT else OVERTURN_ERRORS
        leads = rival.excess == held.excess and rival.seeds > 1 and rival.leads(held, errors)
        if leads or rival.excess < held.excess:
            return name
    return pick

"""Which config the runs on new seeds recommend, and which of those runs may speak for it."""

from dataclasses import dataclass

from tune_rl import stats
from tune_rl.records.roles import DEFAULT, JUDGING
from tune_rl.search.strategy.ledger import Ledger, Repeat
from tune_rl.search.strategy.runs import Candidate

Moment = tuple[int, bool]  # a look, and whether its recheck has begun


@dataclass(frozen=True)
class Evidence:
    ledger: Ledger
    pick: Candidate
    chosen_at: Moment = (0, False)  # runs up to here have helped to choose the pick
    overtaken: Candidate | None = None  # the pick before it

    def repeats(self, candidate: Candidate) -> list[Repeat]:
        """Those on new seeds, in the order of the looks."""
        return sorted(self.ledger.ended(candidate, *JUDGING), key=_moment)

    def unbiased(self, candidate: Candidate) -> list[Repeat]:
        return [runs for runs in self.repeats(candidate) if _moment(runs) > self.chosen_at]

    def choosing(self, candidate: Candidate) -> list[Repeat]:
        return [runs for runs in self.repeats(candidate) if _moment(runs) <= self.chosen_at]

    def merits(self, repeats: list[Repeat]) -> list[float]:
        """A number for each seed, in which no task dominates by its scale."""
        ledger = self.ledger
        return [sum(ledger.value(run) / ledger.unit(run.task) for run in runs) for runs in repeats]

    def by_mean(self, candidates: list[Candidate]) -> list[Candidate]:
        """Those that have runs on new seeds, best first."""
        merits = {each.name: self.merits(self.repeats(each)) for each in candidates}
        judged = [each for each in candidates if merits[each.name]]
        return sorted(judged, key=lambda each: -sum(merits[each.name]) / len(merits[each.name]))


def weigh_evidence(ledger: Ledger, leader: Candidate) -> Evidence:
    """Starts from the search's `leader`, and goes through the looks in turn."""
    evidence = Evidence(ledger, leader)
    for look in sorted({run.look for run in ledger.runs.values() if run.stage in JUDGING}):
        if winner := _overtaker(Evidence(ledger, evidence.pick, (look, False))):
            evidence = Evidence(ledger, winner, (look, False), evidence.pick)
    return evidence


def _overtaker(so_far: Evidence) -> Candidate | None:
    """The config that replaces the pick at this look. None does that breaks a constraint."""
    confirmed = [
        candidate
        for candidate in so_far.ledger.candidates.values()
        if any(runs[0].stage == "confirm" for runs in so_far.choosing(candidate))
    ]
    if so_far.pick in confirmed:
        return _leading_rival(so_far, confirmed)
    return _proven_default(so_far)


def _leading_rival(so_far: Evidence, confirmed: list[Candidate]) -> Candidate | None:
    """After `confirm`, a rival takes over by a lead in the mean, in which a collapse counts."""
    ledger, own = so_far.ledger, so_far.merits(so_far.choosing(so_far.pick))
    feasible = [each for each in confirmed if not ledger.excess(so_far.repeats(each))]
    merits = {each.name: so_far.merits(so_far.choosing(each)) for each in feasible}
    ahead = [name for name in merits if stats.leads(merits[name], own)]
    best = max(ahead, key=lambda name: sum(merits[name]) / len(merits[name]), default=None)
    return ledger.candidates[best] if best else None


def _proven_default(so_far: Evidence) -> Candidate | None:
    """The check has no runs left to measure another pick, so there the default needs proof."""
    ledger, look = so_far.ledger, so_far.chosen_at[0]
    default = ledger.candidates.get(DEFAULT)
    if not default or default is so_far.pick or ledger.excess(so_far.repeats(default)):
        return None
    theirs, own = (so_far.merits(so_far.choosing(each)) for each in (default, so_far.pick))
    return default if stats.is_better(theirs, own, stats.level_of_look(look)) else None


def _moment(runs: Repeat) -> Moment:
    return max(run.look for run in runs), runs[0].stage == "recheck"

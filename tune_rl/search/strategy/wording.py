"""A recommendation in words. Each sentence says only what the runs have shown."""

import math
from statistics import fmean

from tune_rl import stats
from tune_rl.records.constraints import in_words
from tune_rl.records.recommendation import Recommendation
from tune_rl.records.roles import CHOOSING, DEFAULT
from tune_rl.records.values import counted, number, percent
from tune_rl.search.strategy.evidence import Evidence
from tune_rl.search.strategy.ledger import Ledger, Repeat, measures
from tune_rl.search.strategy.runs import Candidate, Run


def explain(
    found: Recommendation,
    evidence: Evidence,
    own: list[Repeat],
    of_default: list[Repeat],
    sign: int,
) -> str:
    """`own` and `of_default` are the repeats that the two scores come from."""
    ledger = evidence.ledger
    opening = "Do not rely on" if found.verdict == "infeasible" else "Use"
    sentences = [
        f"{opening} {found.algorithm} with {_name(evidence.pick)}.",
        in_words(ledger.constraints, measures(evidence.repeats(evidence.pick) or own)),
        _memory(found),
        _overturn(evidence),
        _forecast(found, evidence),
        _tasks(ledger, own, sign),
        _collapses(ledger, own, sign) if found.scores else "",
        _stopped_early(own),
        _limits_of_default(ledger, found, of_default) or _comparison(found, own, of_default, sign),
        _caution(ledger, own, sign),
    ]
    return " ".join(filter(None, sentences))


def best_member(found: Recommendation, ledger: Ledger, run: Run) -> str:
    opening = "Do not rely on" if found.verdict == "infeasible" else "Use"
    sentences = [
        f"{opening} the policy of {found.algorithm} with {_name(run.candidate)}, the best of "
        f"{len(ledger.runs)} members that learned from one replay of {run.steps:,} steps.",
        in_words(ledger.constraints, measures([[run]])),
        _memory(found),
        "That says nothing sure about its config trained alone, which `tune-rl confirm` measures.",
    ]
    return " ".join(filter(None, sentences))


def no_full_run(run: Run) -> str:
    return (
        f"The time allowed no full trial. The best bet is {run.candidate.algorithm} with "
        f"{_name(run.candidate)}, which got through {run.steps_done:,} of its {run.steps:,} "
        "steps. Give the search more time, or fewer timesteps."
    )


def _name(candidate: Candidate) -> str:
    return "the default config" if candidate.name == DEFAULT else f"config {candidate.name}"


def _memory(found: Recommendation) -> str:
    frames = found.config.get("frame_stack", 1)
    if frames == 1:
        return ""
    return (
        f"It needs memory: it acts on the last {frames} observations (frame_stack), so pass its "
        "state on from step to step."
    )


def _overturn(evidence: Evidence) -> str:
    if not evidence.overtaken:
        return ""
    seeds = counted(len(evidence.choosing(evidence.pick)), "seed")
    return f"It overtook {_name(evidence.overtaken)} on {seeds}, which so helped to choose it."


def _forecast(found: Recommendation, evidence: Evidence) -> str:
    score = number(found.score)
    if not (found.interval and found.confidence):
        if evidence.unbiased(evidence.pick):
            return f"It scored {score}, but that is no forecast: too few new seeds gave a score."
        return f"It scored {score}, but that is no forecast: the runs that chose it flatter it."
    low, high = map(number, found.interval)
    count = len(found.scores)
    seeds = "further seeds" if evidence.overtaken else "seeds that played no part in choosing it"
    return (
        f"Expect a score of {score}, the mean of {count} {seeds}. The median run lies from {low} "
        f"to {high}, with {percent(found.confidence)} confidence."
    )


def _tasks(ledger: Ledger, own: list[Repeat], sign: int) -> str:
    if len(ledger.tasks) == 1:
        return ""
    means = (sign * fmean(ledger.value(runs[task]) for runs in own) for task in ledger.tasks)
    return f"Those are means over the tasks, which score {', '.join(map(number, means))}."


def _collapses(ledger: Ledger, own: list[Repeat], sign: int) -> str:
    runs = [run for repeat in own for run in repeat]
    if len(runs) < 2:
        return ""
    failed = sum(not run.has_score for run in runs)
    fallen = [
        score
        for task in ledger.tasks
        for score in stats.collapses([r.score for r in runs if r.has_score and r.task == task])
    ]
    if not (failed or fallen):
        rarer = ", though so few can miss a rare collapse" if len(own) < 10 else ""
        return f"None of those {len(runs)} runs collapsed{rarer}."
    causes = []
    if fallen:
        causes.append(f"the worst ended at {number(sign * min(fallen))}")
    if failed:
        causes.append(f"{failed} failed, which counts as the worst score seen")
    return f"{failed + len(fallen)} of those {len(runs)} runs collapsed: {', and '.join(causes)}."


def _stopped_early(own: list[Repeat]) -> str:
    short = [run for runs in own for run in runs if run.has_score and run.progress < 1]
    if not short:
        return ""
    steps = round(fmean(run.steps_done for run in short))
    return (
        f"{len(short)} of its runs stopped early, after {steps:,} of {short[0].steps:,} steps on "
        "average, and count with the score that they had then."
    )


def _limits_of_default(ledger: Ledger, found: Recommendation, of_default: list[Repeat]) -> str:
    if found.verdict != "better" or not ledger.excess(of_default):
        return ""
    means = ", ".join(each.describe(measures(of_default)) for each in ledger.constraints)
    return f"The default config scores {number(found.default_score)}, but breaks them: {means}."


def _comparison(
    found: Recommendation, own: list[Repeat], of_default: list[Repeat], sign: int
) -> str:
    if found.verdict == "infeasible":
        return ""
    if found.verdict == "default":
        return "The search found nothing better."
    if found.verdict == "unconfirmed" or found.default_score is None:
        return "Too few runs were left to compare it with the default config on new seeds."
    rival = f"the default config, which scores {number(found.default_score)} on "
    rival += f"{len(of_default)} new seeds"
    if failed := sum(not run.has_score for runs in of_default for run in runs):
        rival += f", with {counted(failed, 'failed run')} counted as the worst score seen"
    if found.verdict == "better":
        return f"It is better than {rival}."
    level = stats.level_of_look(max(run.look for runs in own + of_default for run in runs))
    if stats.can_tell_apart(len(own), len(of_default), level):
        tied = f"It is tied with {rival}: the gap may be luck."
    else:
        tied = f"It counts as tied with {rival}: so few seeds cannot tell any gap from luck."
    if sign * found.default_score > sign * found.score:
        return f"{tied} The default config is the one ahead, so keeping it is as sound a choice."
    return tied


def _caution(ledger: Ledger, own: list[Repeat], sign: int) -> str:
    if len(ledger.tasks) > 1:
        return ""
    runs = [run for run in ledger.runs.values() if run.has_score]
    seen = {report.score for run in runs for report in run.curve if math.isfinite(report.score)}
    if len(seen) == 1 and len(runs) > 1:
        return (
            f"Every run scored {number(sign * seen.pop())} at every evaluation. Either the task is "
            "solved at once, or no run got far enough to change its score, which more timesteps "
            "or a shaped reward may cure."
        )
    finals = [run.score for run in runs if run.stage in CHOOSING]
    if len(finals) > 1 and len({run.score for run in runs}) == 1:
        return (
            f"All finished runs tie at {number(sign * finals[0])}. If that is the task's limit, "
            "fewer timesteps would tell them apart."
        )
    return _no_progress([runs[0] for runs in own if runs[0].has_score])


def _no_progress(runs: list[Run]) -> str:
    """Compares several runs with their own starts, since one untrained policy can be lucky."""
    firsts, lasts = [], []
    for run in runs:
        reports = [report for report in run.curve if math.isfinite(report.training_return)]
        if len(reports) >= 2 and reports[0].steps <= run.steps / 4:
            firsts.append(reports[0].training_return)
            lasts.append(reports[-1].training_return)
    if len(firsts) < 2 or stats.leads(lasts, firsts):
        return ""
    return (
        f"Its training return did not clearly rise: it began at {number(fmean(firsts))} and ended "
        f"at {number(fmean(lasts))}. The runs may be too short, or the reward may not depend on "
        "what the policy does."
    )

"""A recommendation in words. Each sentence says only what the runs have shown."""

from collections.abc import Sequence
from statistics import fmean

from tune_rl import stats
from tune_rl.config.dicts import MISSING, look_up
from tune_rl.records.checks import greedy_stall, is_one_task, is_still_rising
from tune_rl.records.constraints import in_words
from tune_rl.records.estimates import RETURNS
from tune_rl.records.history import Repeat, Sweep, Trial
from tune_rl.records.recommendation import Recommendation
from tune_rl.records.results import Result
from tune_rl.records.roles import CHOOSING, DEFAULT
from tune_rl.records.scores import Scores
from tune_rl.records.values import counted, number, percent
from tune_rl.search.strategy.evidence import Evidence


def explain(found: Recommendation, evidence: Evidence, own: list[Repeat]) -> str:
    """`own` are the repeats that its score comes from."""
    scores, of_default = evidence.scores, evidence.repeats(DEFAULT)
    measured = scores.measures(_runs(evidence.repeats(evidence.pick) or own))
    opening = "Do not rely on" if found.verdict == "infeasible" else "Use"
    sentences = [
        f"{opening} {found.algorithm} with {_name(evidence.pick)}.",
        in_words(scores.sweep.constraints, measured),
        _memory(found),
        _overturn(evidence),
        _forecast(found, evidence),
        _tasks(scores, own),
        _collapses(scores, own) if found.scores else "",
        _stopped_early(scores, own),
        _limits_of_default(scores, found, of_default) or _comparison(found, evidence, of_default),
        _warnings(scores, own),
    ]
    return " ".join(filter(None, sentences))


def best_policy(found: Recommendation, sweep: Sweep, result: Result, ceiling: float | None) -> str:
    """`ceiling` is the score at which the search stopped early, if it did."""
    opening = "Do not rely on" if found.verdict == "infeasible" else "Use"
    runs = sum(trial.role.stage == "halving" for trial in sweep.trials.values())
    ends = [run.final for run in sweep.trials.values() if run.role.stage == "anneal" and run.final]
    sentences = [
        f"{opening} the policy of {found.trial}: {found.algorithm} after {result.timesteps:,} "
        f"steps, the best of {counted(runs, 'run')}.",
        "It ranks above the annealed policy." if ends and result not in ends else "",
        in_words(sweep.constraints, [result.metrics]),
        _memory(found),
    ]
    if ceiling is not None:
        sentences.append(
            f"The search stopped early at a ceiling: the leaders earn {number(ceiling)} in every "
            "episode, and no episode has earned more."
        )
    return " ".join(filter(None, sentences))


def no_full_run(run: Trial) -> str:
    return (
        f"The time allowed no full trial. The best bet is {run.role.algorithm} with "
        f"{_name(run.role.config_name)}, which got through {run.timesteps:,} of its "
        f"{run.role.steps:,} steps. Give the search more time, or fewer timesteps."
    )


def _name(config: str) -> str:
    return "the default config" if config == DEFAULT else f"config {config}"


def _runs(repeats: list[Repeat]) -> list[Trial]:
    return [run for repeat in repeats for run in repeat]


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
    return f"It overtook {_name(evidence.overtaken)} on new seeds, which so helped to choose it."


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


def _tasks(scores: Scores, own: list[Repeat]) -> str:
    if scores.sweep.tasks == 1:
        return ""
    means = (scores.sign * fmean(map(scores.of, runs)) for runs in zip(*own, strict=True))
    return f"Those are means over the tasks, which score {', '.join(map(number, means))}."


def _collapses(scores: Scores, own: list[Repeat]) -> str:
    runs = _runs(own)
    if len(runs) < 2:
        return ""
    failed = sum(not scores.has_score(run) for run in runs)
    behind = [run for on_task in zip(*own, strict=True) for run in _low_outliers(scores, on_task)]
    slow = [run for run in behind if run.final and is_still_rising(run.final)]
    fallen = [scores.of(run) for run in behind if run not in slow]
    if slow and not (failed or fallen):
        return f"{len(slow)} of those {len(runs)} runs ended far behind, but were still learning."
    if not (failed or fallen):
        rarer = ", though so few can miss a rare collapse" if len(own) < 10 else ""
        return f"None of those {len(runs)} runs collapsed{rarer}."
    causes = []
    if fallen:
        causes.append(f"the worst ended at {number(scores.sign * min(fallen))}")
    if failed:
        causes.append(f"{failed} failed, which counts as the worst score seen")
    return f"{failed + len(fallen)} of those {len(runs)} runs collapsed: {', and '.join(causes)}."


def _low_outliers(scores: Scores, on_task: Sequence[Trial]) -> list[Trial]:
    """The collapsed runs' scores. A gap that is small on the task's scale does not count."""
    runs = list(filter(scores.has_score, on_task))
    if not (low := stats.collapses(list(map(scores.of, runs)))):
        return []
    others = (run for run in scores.sweep.trials.values() if run.role.task == runs[0].role.task)
    best = max(map(scores.of, filter(scores.has_score, others)))
    is_small = max(map(scores.of, runs)) - low[0] < (best - low[0]) / 100
    return [] if is_small else [run for run in runs if scores.of(run) in low]


def _stopped_early(scores: Scores, own: list[Repeat]) -> str:
    short = [run for run in _runs(own) if scores.has_score(run) and run.progress < 1]
    if not short:
        return ""
    steps = round(fmean(run.timesteps for run in short))
    return (
        f"{len(short)} of its runs stopped early, after {steps:,} of {short[0].role.steps:,} steps "
        "on average, and count with the score that they had then."
    )


def _limits_of_default(scores: Scores, found: Recommendation, of_default: list[Repeat]) -> str:
    if found.verdict != "better" or not scores.excess(_runs(of_default)):
        return ""
    measured = scores.measures(_runs(of_default))
    means = ", ".join(each.describe(measured) for each in scores.sweep.constraints)
    return f"The default config scores {number(found.default_score)}, but breaks them: {means}."


def _comparison(found: Recommendation, evidence: Evidence, of_default: list[Repeat]) -> str:
    if found.verdict == "infeasible":
        return ""
    if found.verdict == "default":
        return "The search found nothing better."
    if found.verdict == "unconfirmed" or found.default_score is None:
        return "Too few runs were left to compare it with the default config on new seeds."
    rival = f"the default config, which scores {number(found.default_score)} on "
    rival += f"{len(of_default)} new seeds"
    if failed := sum(not evidence.scores.has_score(run) for run in _runs(of_default)):
        rival += f", with {counted(failed, 'failed run')} counted as the worst score seen"
    if found.verdict == "better":
        return f"It is better than {rival}."
    own, theirs, level = evidence.test()
    if stats.can_tell_apart(len(own), len(theirs), level):
        return f"It is tied with {rival}: the gap may be luck."
    return f"It counts as tied with {rival}: so few seeds cannot tell any gap from luck."


def _warnings(scores: Scores, own: list[Repeat]) -> str:
    if scores.sweep.tasks > 1:
        return ""
    config, finished = own[0][0].config, list(filter(scores.has_score, _runs(own)))
    is_a_return = scores.metric in RETURNS and scores.sign > 0
    is_greedy = any(run.measurements("score_episodes") for run in finished)
    if is_a_return and is_greedy and is_one_task(config) and scores.sweep.is_auto:
        exploring = [run.last("episode_reward_mean") for run in finished]
        for stall in greedy_stall(list(map(scores.of, finished)), exploring):
            return stall
    runs = list(filter(scores.has_score, scores.sweep.trials.values()))
    seen = {each.mean for run in runs for each in run.measurements(scores.metric)}
    if len(seen) == 1 and len(runs) > 1:
        return (
            f"Every run scored {number(seen.pop())} at every evaluation. Either the task is "
            "solved at once, or no run got far enough to change its score, which more timesteps "
            "or a shaped reward may cure."
        )
    finals = [scores.of(run) for run in runs if run.role.stage in CHOOSING]
    if len(finals) > 1 and len(set(map(scores.of, runs))) == 1:
        return (
            f"All finished runs tie at {number(scores.sign * finals[0])}. If that is the task's "
            "limit, fewer timesteps would tell them apart."
        )
    is_self_play = look_up(config, "evaluation_config.opponent") not in (MISSING, None, "auto")
    return _no_progress(finished) if is_a_return and not is_self_play else ""


def _no_progress(runs: list[Trial]) -> str:
    """Compares several runs with their own starts, since one untrained policy can be lucky."""
    firsts, lasts = [], []
    for run in runs:
        returns = run.measurements("episode_reward_mean")
        if len(returns) >= 2 and returns[0].step <= run.timesteps / 4:
            firsts.append(returns[0].mean)
            lasts.append(returns[-1].mean)
    if len(firsts) < 2 or stats.leads(lasts, firsts):
        return ""
    return (
        f"Its training return did not clearly rise: it began at {number(fmean(firsts))} and ended "
        f"at {number(fmean(lasts))}. The runs may be too short, or the reward may not depend on "
        "what the policy does."
    )

import math

import numpy as np
import pytest

from tests.search.made_up import STEPS
from tests.search.made_up_effects import explained, explainer, factor, questions_of, switches
from tests.search.test_verdict import NOISES, error_of
from tune_rl import migrations
from tune_rl.records.effects import Effect, Explanation, Response
from tune_rl.records.scores import Scores
from tune_rl.search.strategy.evidence import evidence_for_pick
from tune_rl.search.strategy.factorial import Design, Fit


def with_effects(true, noise=1.0, seed=0):
    """A run's noise follows from its config and its seed alone."""

    def score(run):
        values = run.values
        rng = np.random.default_rng([seed, run.seed, *values.values()])
        return sum(true[key] * values.get(key, 0) for key in true) + noise * rng.normal()

    return score


def spent(sweep):
    return sum(run.steps_spent for run in sweep.trials.values() if run.id != "t000") / STEPS


def verdicts(found):
    return {effect.key: effect.verdict for effect in found.effects if effect.is_clear}


def test_a_two_by_two_experiment_by_hand():
    questions = switches(2)
    a, b = questions.changes
    runs = 2 * [frozenset(made) for made in ([], [a], [b], [a, b])]
    scores = [9, 12, 19, 22, 11, 14, 21, 24]  # 10 + 3a + 10b, with residuals of 1
    fit = Fit(Design(questions.factors, has_interaction=True), runs, scores, 0.05)
    deviation, student = math.sqrt(8 / 5), 2.5706  # at five degrees of freedom
    kept = fit.score(None)
    assert kept.mean == pytest.approx(10)
    assert kept.interval[1] == pytest.approx(10 + student * deviation * (3 / 8) ** 0.5, abs=1e-3)
    effect = fit.difference(a)
    assert (effect.mean, fit.difference(b).mean) == pytest.approx((3, 10))
    assert effect.interval[1] - 3 > student * deviation / 2**0.5  # since it covers two effects
    assert Fit(Design(questions.factors, True), [runs[0], runs[3]], [1, 2], 0.05).score(a) is None


@pytest.mark.parametrize("keys", [3, 7, 12])
def test_every_run_informs_every_key_nearly_as_well_as_in_an_orthogonal_design(keys):
    _, sweep = explained(switches(keys), with_effects({}))
    rows = np.array([[1, *run.role.values.values()] for run in sweep.trials.values()][1:])
    variances = np.diag(np.linalg.inv(rows.T @ rows))[1:]
    assert len(rows) == len({run.role.seed for run in sweep.trials.values()} - {0}) == 32
    assert variances.mean() < 1.3 * 4 / 32  # where 16 runs against 16 have 4 / 32


def test_a_curve_gives_the_good_range_also_where_the_decay_shifts_it():
    rate = factor("lr", 1 / 3, 3, 1 / 9, 9, kept=1, log_rate=math.log)
    decay = factor("lr_schedule", 0.5, kept=1, log_rate=math.log)

    def score(run):
        mean_rate = run.values["lr"] * run.values["lr_schedule"]
        return 100 - 10 * math.log(mean_rate / 3**0.5, 3) ** 2

    found, _ = explained(questions_of(rate, decay), score)
    curve = found.responses[0]
    assert curve.values == pytest.approx([1 / 9, 1 / 3, 1, 3, 9])
    assert curve.scores == pytest.approx([37.5, 77.5, 97.5, 97.5, 77.5])
    assert curve.good_range == [1, 3]
    assert found.text("t000").startswith("The rate can lie between 1 and 3.")


@pytest.mark.parametrize("seed", range(5))
def test_a_value_that_is_clearly_worse_is_never_in_the_good_range(seed):
    """Here the best rate lies at the curve's end, where a small budget has few seeds."""
    rate = factor("lr", 1 / 3, 3, 1 / 9, 9, kept=1, log_rate=math.log)
    noise = np.random.default_rng(seed).normal

    def score(run):
        return 10 * math.log(run.values["lr"]) + noise()

    found, _ = explained(questions_of(rate), score, budget=16)
    worse = {effect.tried for effect in found.effects if effect.verdict == "worse"}
    assert worse
    assert not worse & set(found.responses[0].good_range)


def test_a_curve_is_in_the_metric_s_own_sign():
    sweep = explainer(switches(1), with_effects({}), 32).sweep
    sweep.mode = "min"
    found, _ = explained(switches(1), with_effects({"k0": 50.0}), sweep=sweep)
    [curve], [effect] = found.responses, found.effects
    assert curve.scores == pytest.approx([0, 50], abs=2)
    assert curve.intervals[1][0] < curve.scores[1] < curve.intervals[1][1]
    assert (curve.good_range, effect.verdict, round(effect.change, -1)) == ([0], "worse", -50)


@pytest.mark.parametrize("noise", ["all or nothing", "20% collapse"])
def test_an_idle_key_is_seldom_called_clear_where_scores_are_far_from_normal(noise):
    rng = np.random.default_rng(0)
    found = (explained(switches(12), lambda run: NOISES[noise](rng))[0] for _ in range(150))
    assert np.mean([bool(verdicts(each)) for each in found]) <= 0.05 + error_of(0.05, 150) / 2


def test_learning_speed_is_reported_where_the_final_scores_tie():
    area = with_effects({"k0": -30.0, "k2": -30.0})

    def final(run):
        return 500.0 - 100 * run.values["k2"]

    found, _ = explained(switches(3), final, more=lambda run: {"score_auc": area(run)})
    assert verdicts(found) == {"k2": "worse"}
    assert {e.key: e.verdict for e in found.speed_effects} == {"k0": "worse", "k1": "unclear"}
    assert "learning speed differs. In the mean score over the run: for k0," in found.text("t000")


def test_two_keys_of_twelve_are_found_and_idle_ones_are_not():
    rng, found, wrong = np.random.default_rng(0), [], []
    for seed in range(200):
        true = {f"k{index}": -2.0 for index in rng.choice(12, 2, replace=False)}
        explanation, sweep = explained(switches(12), with_effects(true, seed=seed))
        assert spent(sweep) <= 32
        clear = verdicts(explanation)
        found.append(all(clear.get(key) == "worse" for key in true))
        wrong.append(bool(clear.keys() - true.keys()))
    assert np.mean(found) >= 0.8
    assert np.mean(wrong) <= 0.05


def test_the_order_in_which_runs_end_changes_nothing():
    score = with_effects({"k1": -3.0, "k7": 2.0})
    first, *others = (explained(switches(12), score, 48, slots)[0] for slots in (1, 3, 50))
    assert others == [first, first]


def test_the_second_round_leaves_out_what_is_clearly_worse():
    found, sweep = explained(switches(3), with_effects({"k0": -50.0}), budget=40)
    large, *idle = found.effects
    assert (large.verdict, len(large.seeds)) == ("worse", 10)
    assert all(len(effect.seeds) >= 19 and not effect.is_clear for effect in idle)
    assert not any(run.role.values["k0"] for run in list(sweep.trials.values())[21:])
    assert spent(explained(switches(1), with_effects({"k0": -50.0}), budget=40)[1]) == 20


def test_a_larger_budget_reuses_the_runs_and_reaches_more_keys():
    score = with_effects({"k0": -5.0, "k9": -5.0})
    small, sweep = explained(switches(12), score, budget=16)
    assert (verdicts(small), small.left_out[0]) == ({"k0": "worse"}, "k7")
    large, _ = explained(switches(12), score, budget=48, sweep=sweep)
    assert (verdicts(large), spent(sweep)) == ({"k0": "worse", "k9": "worse"}, 48)
    assert set(small.effects[0].seeds) < set(large.effects[0].seeds)
    assert explained(switches(12), score, budget=48, sweep=sweep)[0] == large


def test_no_run_combines_changes_that_clash():
    questions = switches(3)
    questions.is_valid = lambda values: not (values["k0"] and values["k1"])
    found, sweep = explained(questions, with_effects({"k0": 9.0, "k1": 20.0, "k2": 9.0}), 24)
    assert all(questions.is_valid(run.role.values) for run in sweep.trials.values())
    assert found.proposals == [{"k0": 0, "k1": 1, "k2": 1}]


@pytest.mark.parametrize("budget", [2, 3, 5, 9, 20])
def test_a_small_budget_holds_and_says_what_it_left_out(budget):
    found, sweep = explained(switches(12), with_effects({"k0": -50.0}), budget)
    assert spent(sweep) <= budget
    assert [effect.key for effect in found.effects] + found.left_out == list(switches(12).values)
    assert found.effects
    for effect in found.effects:
        holds_zero = not effect.interval or effect.interval[0] <= 0 <= effect.interval[1]
        assert holds_zero != effect.is_clear


def test_a_change_that_always_fails_counts_as_the_worst_and_costs_its_runs():
    def score(run):
        return None if run.values["k0"] else 10.0 * (run.stage == "explain")

    found, sweep = explained(switches(2), score, budget=12)
    assert (found.effects[0].change, found.effects[0].verdict) == (pytest.approx(-10), "worse")
    assert len(sweep.trials) <= 13


def test_a_change_that_always_fails_is_not_better_where_the_new_seeds_are_the_worst_seen():
    def score(run):
        return None if run.values["k0"] else 10.0 - 5 * (run.stage == "explain")

    [crashing, _] = explained(switches(2), score, budget=12)[0].effects
    assert (crashing.verdict, crashing.label) == ("worse", "1 (failed on every seed)")


def test_an_effect_shows_no_secret():
    secret = factor("env_config.api_key", "other-secret", kept="first-secret")
    found, _ = explained(questions_of(secret), lambda run: 1.0, budget=4)
    assert found.responses
    assert "secret" not in repr(found)


def test_a_better_change_takes_over_only_on_new_seeds():
    found, sweep = explained(switches(2), with_effects({"k1": 20.0}))
    assert spent(sweep) <= 32
    evidence = evidence_for_pick(Scores(sweep))
    assert [sweep.configs[evidence.pick][0].role.values] == found.proposals == [{"k0": 0, "k1": 1}]
    judged = {runs[0].role.seed for runs in evidence.unbiased(evidence.pick)}
    assert len(judged) == 5
    assert not judged & set(found.effects[1].seeds)

    def lucky(run):
        return with_effects({"k1": 20.0 if run.stage == "explain" else -20.0})(run)

    found, sweep = explained(switches(2), lucky)
    assert found.proposals
    assert evidence_for_pick(Scores(sweep)).pick in ("t000", "default")


def test_an_explanation_of_format_2_keeps_its_effects_and_its_gains():
    effect = {"key": "lr", "kept": 1, "tried": 3, "change": 5.0, "interval": [1.0, 9.0]}
    effect |= {"seeds": [7], "verdict": "better", "label": "three times it", "config": "x001"}
    saved = {"config": "t000", "effects": [effect], "left_out": []}
    found = Explanation.from_dict(migrations.journal_explanation(saved, {"x001": {"lr": 3}}.get))
    assert found.proposals == [{"lr": 3}]
    assert found.text("t000").startswith("The peak rate matters: three times it gains 5 (1 to 9).")


def test_the_answer_in_words():
    def effect(key, label, change, reach, verdict):
        interval = [change - reach, change + reach] if math.isfinite(reach) else None
        return Effect(key, 0, 1, change, interval, [1], verdict, label)

    effects = [
        effect("lr_schedule", "a constant rate", -22.0, 10, "worse"),
        effect("lr_schedule", "a warm-up", 1.0, 5, "unclear"),
        effect("lr", "a third of it", -41.0, 13, "worse"),
        effect("timesteps", "half the steps", -1.0, math.inf, "unclear"),
        effect("gamma", "0.99", -1.0, 2, "unclear"),
    ]
    rates = Response("lr", [1e-4, 3e-4, 9e-4], [1, 42, 40], [], [3e-4, 9e-4], [])
    assert Explanation("t003", effects, responses=[rates], left_out=["lambda"]).text("t003") == (
        "The rate can lie between 3.0e-04 and 9.0e-04. "
        "The peak rate matters most: a third of it costs 41.0 (28.0 to 54.0). The schedule "
        "matters: a constant rate costs 22.0 (12.0 to 32.0). No clear difference from a warm-up "
        "(within ±6). No clear difference from the run's length: half the steps (too few seeds for "
        "a bound). No clear difference from gamma (within ±3). The budget left out lambda."
    )
    later = Explanation("t003", effects[2:3]).after(Explanation("t003", effects))
    assert len(later.effects) == len(effects)
    assert later.text("t009").startswith("These changes are to config t003, the earlier pick.")

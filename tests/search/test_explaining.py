import math

import numpy as np
import pytest

from tests.search.made_up import STEPS
from tests.search.made_up_effects import explained, switches
from tune_rl.records.effects import Effect, Explanation
from tune_rl.records.scores import Scores
from tune_rl.search.strategy import contrasts
from tune_rl.search.strategy.changes import Change, Questions, Trunk
from tune_rl.search.strategy.contrasts import Contrast, Noise
from tune_rl.search.strategy.evidence import weigh_evidence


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


def test_noise_and_interval_by_hand():
    kept, tried = [10, 20, 30], [13, 21, 32]  # differences 3, 1 and 2
    noise = contrasts.run_noise(kept, [tried])
    assert noise == pytest.approx((0.5, 2))
    found = contrasts.paired_contrast(kept, tried, noise)
    assert found.interval(1) == pytest.approx([2 - 4.3027 / 3**0.5, 2 + 4.3027 / 3**0.5], abs=1e-3)
    assert found.interval(5)[1] == pytest.approx(2 + 9.9248 / 3**0.5, abs=1e-3)
    assert contrasts.paired_contrast(kept, [13], Noise(0.0, 0)).interval(1) is None


def test_neither_an_inert_nor_a_wild_config_sways_the_pooled_noise():
    rows = np.random.default_rng(0).normal(size=(6, 4)).tolist()
    plain = contrasts.run_noise(rows[0], rows[1:])
    assert contrasts.run_noise(rows[0], [*rows[1:], rows[0], [0, -500, 0, -90]]) == plain


def test_one_collapse_proves_nothing():
    low, high = contrasts.paired_contrast([0, 0, 0], [0, 0, -100], Noise(1.0, 20)).interval(1)
    assert low < 0 < high


@pytest.mark.parametrize("changes", [3, 7, 12, 19, 30])
def test_a_screen_is_balanced_and_recovers_effects_that_add_up(changes):
    size = contrasts.screen_size(changes, 50)
    design = contrasts.screen_design(changes, size)
    assert (size, contrasts.screen_size(changes, changes + 4)) == (48, None)
    signs = 2 * design.astype(int) - 1
    assert (signs.T @ signs == size * np.eye(changes)).all()
    assert not signs.sum(0).any()
    true = np.arange(changes) - 2.0
    found = contrasts.screen_contrasts(design, design @ true + 7)
    assert [each.change for each in found] == pytest.approx(true)
    assert found[0].precision == pytest.approx(size / 4)


def test_a_screen_helps_only_where_it_agrees():
    alone = Contrast(-4.0, Noise(1.0, 2), 1.0)
    both = contrasts.combined(alone, Contrast(-2.0, Noise(1.0, 2), 1.0))
    assert (both.change, *both.noise) == pytest.approx((-3.0, 0.5, 4.0))
    assert contrasts.combined(alone, Contrast(4.0, Noise(1.0, 2), 1.0)) == alone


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


@pytest.mark.parametrize("one_by_one", [0, 5, 12])
def test_the_order_in_which_runs_end_changes_nothing(one_by_one):
    score = with_effects({"k1": -3.0, "k7": 2.0})
    first, *others = (explained(switches(12, one_by_one), score, 48, n)[0] for n in (1, 3, 50))
    assert others == [first, first]


def test_seeds_go_where_the_answer_is_unclear_and_are_the_pick_s_too():
    found, sweep = explained(switches(3, 3), with_effects({"k0": -50.0}), budget=40)
    large, *idle = found.effects
    assert (large.verdict, len(large.seeds)) == ("worse", 3)
    assert all(len(effect.seeds) > 6 and not effect.is_clear for effect in idle)
    of_pick = {run.role.seed for run in sweep.trials.values() if run.id.startswith("t000-")}
    assert all(set(effect.seeds) <= of_pick for effect in found.effects)
    assert sweep.trials["t000"].role.seed not in of_pick


@pytest.mark.parametrize("budget", [2, 3, 5, 9, 20])
def test_a_small_budget_holds_and_says_what_it_left_out(budget):
    found, sweep = explained(switches(12, 12), with_effects({"k0": -50.0}), budget)
    assert spent(sweep) <= budget
    assert [effect.key for effect in found.effects] + found.left_out == list(switches(12).values)
    for effect in found.effects:
        holds_zero = not effect.interval or effect.interval[0] <= 0 <= effect.interval[1]
        assert holds_zero != effect.is_clear


def test_a_change_that_always_fails_counts_as_the_worst_and_costs_its_runs():
    def score(run):
        return None if run.values["k0"] else 10.0 * (run.stage == "explain")

    found, sweep = explained(switches(2, 2), score, budget=12)
    assert (found.effects[0].change, found.effects[0].verdict) == (-10.0, "worse")
    assert len(sweep.trials) <= 13


def test_a_change_that_always_fails_is_not_better_where_the_new_seeds_are_the_worst_seen():
    def score(run):
        return None if run.values["k0"] else 10.0 - 5 * (run.stage == "explain")

    [crashing, _] = explained(switches(2, 2), score, budget=12)[0].effects
    assert (crashing.verdict, crashing.label) == ("worse", "1 (failed on every seed)")


def test_an_effect_shows_no_secret():
    values, key = {"env_config.api_key": "first-secret"}, "env_config.api_key"
    change = Change(key, "other-secret", values[key], "other-secret", {key: "other-secret"})
    [effect] = explained(Questions(values, [change]), lambda run: 1.0, budget=4)[0].effects
    assert "secret" not in repr(effect)


def test_a_better_change_takes_over_only_on_new_seeds():
    found, sweep = explained(switches(2, 2), with_effects({"k1": 20.0}))
    assert spent(sweep) <= 32
    evidence = weigh_evidence(Scores(sweep))
    assert [evidence.pick] == found.better
    judged = {runs[0].role.seed for runs in evidence.unbiased(evidence.pick)}
    assert len(judged) == 5
    assert not judged & set(found.effects[1].seeds)

    def lucky(run):
        return with_effects({"k1": 20.0 if run.stage == "explain" else -20.0})(run)

    found, sweep = explained(switches(2, 2), lucky)
    assert found.better
    assert weigh_evidence(Scores(sweep)).pick not in found.better


def test_six_decays_over_the_last_fifth_cost_a_little_over_two_runs():
    questions = switches(6)
    trunk = Trunk(questions.values, 80)
    questions.first = [Change(c.key, "", 0, 1, c.values, trunk) for [c] in questions.further]
    questions.further = []
    found, sweep = explained(questions, with_effects({}), budget=4, slots=4)
    first_seed = [
        run for run in sweep.trials.values() if run.role.seed == found.effects[0].seeds[0]
    ]
    assert sum(run.steps_spent for run in first_seed) == 220
    assert first_seed[0].role.forks == [80]
    assert {run.role.parent for run in first_seed[1:]} == {(first_seed[0].id, 80)}


def test_the_answer_in_words():
    def effect(key, label, change, reach, verdict):
        interval = [change - reach, change + reach] if math.isfinite(reach) else None
        return Effect(key, 0, 1, change, interval, [1], verdict, label, "x001")

    effects = [
        effect("lr_schedule", "a constant rate", -22.0, 10, "worse"),
        effect("lr_schedule", "a warm-up", 1.0, 5, "unclear"),
        effect("lr", "a third of it", -41.0, 13, "worse"),
        effect("timesteps", "half the steps", -1.0, math.inf, "unclear"),
        effect("gamma", "0.99", -1.0, 2, "unclear"),
    ]
    assert Explanation("t003", effects, ["lambda"]).text("t003") == (
        "The peak rate matters most: a third of it costs 41.0 (28.0 to 54.0). The schedule "
        "matters: a constant rate costs 22.0 (12.0 to 32.0). No clear difference from a warm-up "
        "(within ±6). No clear difference from the run's length: half the steps (too few seeds for "
        "a bound). No clear difference from gamma (within ±3). The budget left out changes to "
        "lambda."
    )
    later = Explanation("t003", effects[2:3], []).after(Explanation("t003", effects, []))
    assert len(later.effects) == len(effects)
    assert later.text("t009").startswith("These changes are to config t003, the earlier pick.")

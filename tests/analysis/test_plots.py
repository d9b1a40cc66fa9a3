import numpy as np
import pytest
from matplotlib import pyplot

from tests.analysis.sweeps import write_bandits, write_learners, write_pbt, write_race, write_sweep
from tune_rl import analysis, load_sweep
from tune_rl.search import epsilon_space, lr_schedule_space


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


@pytest.fixture
def sweep(tmp_path):
    return load_sweep(write_sweep(tmp_path, trials=16))


def test_scores_have_seed_bands_with_the_best_on_top_and_the_pruned_faded(sweep):
    ax = analysis.plot_scores(sweep)
    assert ax.lines[-1].get_xydata() == pytest.approx(np.array([[100, 10], [200, 20], [300, 30]]))
    assert [line.get_alpha() < 0.5 for line in ax.lines] == [True] * 3 + [False] * 13
    band = ax.collections[-1].get_paths()[0].vertices[:, 1]
    assert (band.min(), band.max()) == pytest.approx((9, 31))


@pytest.mark.parametrize(
    ("plot", "best_line", "scales"),
    [
        (analysis.plot_learning_rates, [[100, 0.01], [200, 0.005], [300, 0.01 / 3]], "linear log"),
        (analysis.plot_epsilons, [[1, 0.4], [2, 0.01]], "linear log"),
        (analysis.plot_worker_returns, [[0.4, 15], [0.01, 30]], "log linear"),
    ],
)
def test_applied_values_are_drawn_on_their_scales(sweep, plot, best_line, scales):
    ax = plot(sweep)
    assert ax.lines[-1].get_xydata() == pytest.approx(np.array(best_line))
    assert f"{ax.get_xscale()} {ax.get_yscale()}" == scales
    assert ax.get_xlabel()
    assert ax.get_ylabel()


def test_a_bandit_that_wins_is_drawn_as_shares_over_steps(tmp_path):
    sweep = load_sweep(write_bandits(tmp_path))
    ax = analysis.plot_epsilons(sweep)
    assert [area.get_label() for area in ax.collections] == ["0.4", "0.4, held"]
    assert {(100, 0.5), (200, 0.25)} < set(map(tuple, ax.collections[0].get_paths()[0].vertices))
    assert analysis.fixed_epsilons(sweep.best_arms, 4)["hold"] == [1, 100, 100, 100]
    assert analysis.plot_worker_returns(sweep).lines[-1].get_xydata()[-1].tolist() == [0.4, 3]


def test_a_bandit_that_loses_is_not_drawn_as_a_flat_ladder(tmp_path):
    sweep = load_sweep(write_bandits(tmp_path, adaptive_score=0.5))
    assert [list(line.get_ydata()) for line in analysis.plot_epsilons(sweep).lines] == [[0.4, 0.1]]
    assert len(analysis.plot_arms(sweep).collections) == 2


def test_the_key_that_decides_the_score_is_the_most_important(sweep):
    ax = analysis.plot_importance(sweep)
    assert ax.get_yticklabels()[0].get_text() == "lr"
    assert ax.patches[0].get_width() > 0.7
    panels = analysis.plot_parameters(sweep)
    assert [(p.get_xlabel(), p.get_xscale()) for p in panels] == [
        ("gamma", "linear"),
        ("lr", "log"),
        ("tag", "linear"),
    ]


def test_a_panel_shows_only_the_trials_that_have_its_key(tmp_path):
    sweep = load_sweep(write_race(tmp_path))
    panels = analysis.plot_parameters(sweep)
    points = {p.get_xlabel(): sum(len(line.get_xdata()) for line in p.lines) for p in panels}
    assert points == {"algorithm": 13, "lr": 12, "n_step": 2}
    assert [label.get_text() for label in analysis.plot_importance(sweep).get_yticklabels()] == [
        "lr"
    ]
    assert (
        analysis.plot_scores(sweep).lines[-1].get_marker() == "o"
    )  # its only score would not show


def test_a_diagnostic_shows_the_trials_that_have_it_from_their_first_update(tmp_path):
    sweep = load_sweep(write_learners(tmp_path))
    (line,) = analysis.plot_diagnostic(sweep, "mean_q").lines
    assert line.get_xydata().tolist() == [[200, 0.5], [300, 0.25]]
    assert len(analysis.plot_diagnostic(sweep, "grad_gnorm").lines) == 2
    assert list(analysis.plot_success_rate(sweep).lines[-1].get_ydata()) == [0.5, 0.75]
    with pytest.raises(ValueError, match="Did you mean 'mean_q'"):
        analysis.plot_diagnostic(sweep, "meanq")


def test_time_is_summed_by_phase(sweep):
    bars = analysis.plot_time(sweep).containers
    assert {each.get_label(): each[0].get_width() for each in bars} == {"sample": 3, "learn": 6}


def test_the_family_tree_and_the_confirmation(tmp_path):
    sweep = load_sweep(write_pbt(tmp_path))
    winner = analysis.plot_family_tree(sweep).lines[-1].get_xydata()
    assert winner[~np.isnan(winner[:, 0])].tolist() == [[0, 0], [100, 0], [100, 0], [200, 1]]
    assert analysis.plot_confirmation(sweep).lines[1].get_xydata().tolist() == [[7, 0], [9, 0]]


def test_a_plot_of_what_is_not_there_says_so(sweep):
    with pytest.raises(ValueError, match="has not been confirmed"):
        analysis.plot_confirmation(sweep)


def test_previews_need_no_run():
    assert len(analysis.preview_schedules(lr_schedule_space(1000), samples=7).lines) == 7
    [line] = analysis.preview_schedules({"lr_schedule": [[0, 0.1], [50, 0.02]]}).lines
    assert line.get_xydata()[[0, -1]].tolist() == [[0, 0.1], [50, 0.02]]
    space = epsilon_space(distribution="geometric", base=0.5, alpha=2.0)
    [line] = analysis.preview_epsilons(space, num_envs=3).lines
    assert line.get_ydata().tolist() == [0.5, 0.25, 0.125]
    annealed = analysis.preview_epsilons(epsilon_space(1000, annealed=True))
    assert {line.get_ydata()[0] for line in annealed.lines} == {1}

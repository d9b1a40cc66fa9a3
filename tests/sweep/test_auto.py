"""`searcher: auto` on real Ray, with runs that take a moment."""

import json
import shutil
from statistics import fmean

import pytest
from click.testing import CliRunner
from ray import tune

from tests.search.made_up import report
from tests.sweep.small import counted_steps
from tests.trainers import ALGORITHMS
from tune_rl import ConfigError, EpisodeCallbacks, PPOTrainer, get_trainer, load_policy, run_sweep
from tune_rl.checkpoint import read_manifest
from tune_rl.cli import main
from tune_rl.records.reader import read_journal
from tune_rl.search import auto_search
from tune_rl.sweep import check_sweep, confirm_sweep, extend_sweep, resume_sweep
from tune_rl.sweep.file.reading import read_plan

SIGN = "tests.sweep.small:Sign"
STEPS = 2000


def auto_sweep(config=None, **settings):
    return {
        "algorithm": "ppo",
        "env": SIGN,
        "searcher": "auto",
        "timesteps": STEPS,
        "tracking": {"mlflow": False},
        "config": {"train_batch_size": 200, "model.fcnet_hiddens": [8], **(config or {})},
        **settings,
    }


@pytest.fixture(scope="module")
def first_search(tmp_path_factory):
    return tmp_path_factory.mktemp("auto")


@pytest.fixture
def searched(local_ray, first_search, tmp_path):
    """A copy of a sweep over two algorithms, whose environments count their steps."""
    if not (first_search / "sweep").exists():
        config = {"env_config": {"count_in": str(first_search)}, "train_batch_size": 64}
        point = {"lr": 0.0123, "algorithm": "DQN"}
        sweep = auto_sweep(config, algorithm=["ppo", "dqn"], budget=12, points=[point])
        run_sweep(sweep, first_search / "sweep", progress=False)
        (first_search / "steps").write_text(str(counted_steps(first_search)))
    return shutil.copytree(first_search / "sweep", tmp_path / "moved")


def summary_of(folder):
    return json.loads((folder / "summary.json").read_text())


def test_the_budget_counts_every_step(searched, first_search):
    spent, trials = summary_of(searched)["steps_spent"], read_journal(searched).trials.values()
    assert spent == int((first_search / "steps").read_text())
    assert 10.5 * STEPS < spent <= 12 * STEPS
    assert 0 < sum(trial.evaluation_steps for trial in trials) <= 0.15 * spent


def test_the_recommendation_is_what_new_seeds_scored(searched):
    advice, trials = summary_of(searched)["recommendation"], read_journal(searched).trials
    name = advice["trial"].partition("-")[0]
    checked = [trials[f"{name}-seed{seed}"].last("score") for seed in advice["seeds"]]
    assert len(checked) >= 3
    assert advice["score"] == pytest.approx(sum(checked) / len(checked))
    assert advice["interval"][0] <= advice["score"] <= advice["interval"][1]
    # So few seeds cannot pass the rank test, however far ahead the pick is.
    assert advice["verdict"] == ("default" if name == "default" else "tied")
    checks = [t for t in trials.values() if t.id.startswith("default") and t.role.stage == "check"]
    assert advice["default_score"] == pytest.approx(fmean(t.last("score") for t in checks))
    assert (trials["t000"].config["algorithm"], trials["t000"].config["lr"]) == ("dqn", 0.0123)
    assert {trial.config["model"]["fcnet_hiddens"][0] for trial in trials.values()} == {8}

    assert json.loads((searched / "best_config.json").read_text()) == advice["config"]
    config = get_trainer(advice["algorithm"]).check(advice["config"])
    manifest = read_manifest(searched / "best")
    assert (manifest["algorithm"], manifest["config"]["lr"]) == (advice["algorithm"], config.lr)
    assert manifest["counters"]["timesteps_total"] >= STEPS
    assert load_policy(searched / "best").compute_single_action([0.9, 0, 0, 0]) == 1


def test_the_command_prints_the_recommendation_and_a_finished_search_stays_as_it_is(searched):
    before = (searched / "journal.jsonl").read_bytes()
    printed = " ".join(CliRunner().invoke(main, ["resume", str(searched)]).output.split())
    assert all(part in printed for part in ("Expect a score of", "% confidence", "Next: tune-rl"))
    assert (searched / "journal.jsonl").read_bytes() == before


def test_a_search_that_was_killed_after_its_last_run_still_recommends(searched):
    advice, journal = summary_of(searched)["recommendation"], searched / "journal.jsonl"
    journal.write_text("".join(journal.read_text().splitlines(keepends=True)[:-3]))
    assert read_journal(searched).recommendation is None
    assert advice["policy_score"] is not None
    again = resume_sweep(searched)["recommendation"]
    assert again | {"text": ""} == advice | {"text": ""}  # which names the moved folder


@pytest.mark.slow
def test_a_search_goes_further_and_can_be_confirmed_and_extended(searched):
    before = read_journal(searched).trials
    with pytest.raises(ConfigError, match="budget: is the new total"):
        resume_sweep(searched, budget=5)
    with pytest.raises(ConfigError, match="trials: is the new total"):
        resume_sweep(searched, trials=2)
    summary = resume_sweep(searched, budget=20, progress=False)
    after = read_journal(searched).trials
    assert 18.5 * STEPS < summary["steps_spent"] <= 20 * STEPS
    assert all(after[name].steps_spent == trial.steps_spent for name, trial in before.items())
    assert any("seed" not in name for name in set(after) - set(before))

    report = confirm_sweep(searched, top=2, seeds=2, progress=False)
    names = [entry["id"] for entry in report["configs"]]
    assert len(set(names)) == len(names) >= 2
    assert min(report["configs"][0]["seeds"]) > max(t.config["seed"] for t in after.values())

    summary = summary_of(searched)
    best = summary["best"]["id"]
    extended = extend_sweep(searched, 2 * STEPS, top=1, progress=False)
    for key in ("trial", "config", "score", "interval", "verdict"):
        assert extended["recommendation"][key] == summary["recommendation"][key]
    assert read_journal(searched).trials[best].evaluation_steps > after[best].evaluation_steps


def test_a_warm_start_tries_the_best_of_an_earlier_sweep_first(brief_forecast, searched):
    advice = summary_of(searched)["recommendation"]
    checked = check_sweep(auto_sweep(algorithm=["ppo", "dqn"], warm_start=searched))
    trials = read_journal(searched).trials
    tuned = [t for t in summary_of(searched)["trials"] if trials[t["id"]].searched]
    assert checked["trials"][0]["values"]["lr"] == tuned[0]["config"]["lr"]
    assert advice["verdict"] == "default" or tuned[0]["id"] == advice["trial"]
    with pytest.raises(ConfigError, match=r"warm_start: .* no finished trial with an algorithm"):
        check_sweep(auto_sweep(algorithm="a2c", warm_start=searched))


@pytest.mark.slow
def test_one_config_is_sought_for_all_tasks_with_exactly_the_trials_asked_for(local_ray, tmp_path):
    tasks = [{"env_config": {"scale": 1}}, {"env_config": {"scale": 1000}}]
    space = {"lr": {"choice": [0, 0.01]}}
    summary = run_sweep(auto_sweep(tasks=tasks, space=space, trials=3), tmp_path, progress=False)
    configs = {trial["id"]: trial["config"] for trial in summary["trials"]}
    assert set(configs) == {f"{c}{t}" for c in ("t000", "default", "t001") for t in ("", "-task1")}
    assert configs["t000-task1"]["env_config"] == {"scale": 1000}
    assert summary["recommendation"]["config"].get("lr") != 0
    assert summary["recommendation"]["interval"] is None


@pytest.mark.slow
@pytest.mark.parametrize("searcher", ["auto", "random"])
def test_time_that_allows_no_full_trial_still_gives_a_policy(searched, tmp_path, searcher):
    sweep = auto_sweep(searcher=searcher, timesteps=1e9, time_budget_s=20)
    summary = run_sweep(sweep, tmp_path / "out", progress=False)
    assert summary["recommendation"]["verdict"] == "unconfirmed"
    assert ("no full trial" if searcher == "auto" else "No trial has") in summary["recommendation"][
        "text"
    ]
    assert (summary["best"] is None) == (searcher == "random")
    assert load_policy(tmp_path / "out" / "best").compute_single_action([0, 0, 0, 0]) in (0, 1)


@pytest.mark.slow
def test_auto_search_gives_tune_the_same_search(local_ray, tmp_path):
    search = auto_search("ppo", STEPS, budget=11)
    config = {"env": SIGN, "train_batch_size": 200, "lr": tune.loguniform(1e-5, 1e-2)}
    options = {"reuse_actors": True, "storage_path": str(tmp_path), "verbose": 0}
    results = tune.run(PPOTrainer, config=config, search_alg=search, **options).results.values()
    assert max(result["timesteps_total"] for result in results) == STEPS
    assert 8 * STEPS < sum(result["timesteps_total"] for result in results) < 11 * STEPS
    assert set(search.recommendation["config"]) <= {"env", "train_batch_size", "num_workers", "lr"}
    assert len(search.recommendation["seeds"]) >= 3


def candidates(**settings):
    plan = read_plan(auto_sweep(**settings), {})
    strategy, configs = plan.strategy(), []
    while runs := list(iter(strategy.ask, None)):
        for run in runs:  # each beats the last, so that moves are tried and combined
            report(strategy, run, run.role.steps, len(configs))
            configs += [plan.config(run.role)] if run.role.stage == "search" else []
    return configs


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.filterwarnings("error::tune_rl.ConfigWarning")
def test_every_candidate_is_valid_and_honours_what_is_fixed(algorithm):
    fixed = {"gamma": 0.5, "lr_schedule": [[0, 0.1]], "train_batch_size": 64}
    configs = candidates(algorithm=algorithm, config=fixed, trials=12)
    assert len({json.dumps(config) for config in configs}) == 12
    for config in configs:
        parsed = get_trainer(algorithm).config_class.parse(config)
        assert {key: parsed[key] for key in fixed} == fixed


def test_a_users_space_is_all_that_is_searched():
    configs = candidates(space={"lr": {"uniform": [0.1, 0.2]}}, trials=8)
    default = configs.pop(1)
    assert all(0.1 <= config.pop("lr") <= 0.2 for config in configs)
    assert configs == [default] * 7


def test_a_fixed_length_of_a_schedule_is_kept():
    configs = candidates(config={"lr_schedule": {"steps": 500}}, trials=4)
    assert {config["lr_schedule"]["steps"] for config in configs} == {500}


def test_with_nothing_to_search_each_algorithm_runs_its_default():
    configs = candidates(algorithm=["ppo", "dqn"], space={}, trials=9)
    assert sorted(config["algorithm"] for config in configs) == ["dqn", "ppo"]


def test_auto_takes_the_algorithms_that_suit_the_spaces_and_keys():
    def chosen(env, **config):
        return read_plan({"algorithm": "auto", "env": env, "config": config}, {}).settings.algorithm

    assert chosen("CartPole-v1") == ["ppo", "dqn", "apex", "pqn"]
    assert chosen("Pendulum-v1") == ["ppo", "sac", "td3", "apex_td3"]
    assert chosen("Pendulum-v1", clip_param=0.1) == "ppo"
    assert chosen("CartPole-v1", n_step=2) == ["dqn", "apex"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"scheduler": "asha"}, "scheduler: `searcher: auto` prunes by itself"),
        ({"searcher": "random", "algorithm": ["ppo", "dqn"]}, "algorithm: .* needs `searcher"),
        ({"searcher": "optuna", "tasks": [{"env": SIGN}]}, "tasks: .* needs `searcher: auto`"),
        ({"tasks": [{"env": SIGN}, {"env": "CartPol-v1"}]}, "CartPol"),
        ({"tasks": [{"envv": SIGN}]}, r"tasks\.0\.envv: unknown key"),
        ({"space": {"seed": {"randint": [0, 9]}}}, "space.seed: .* chooses the seeds"),
        ({"points": [{"gama": 0.9}]}, r"points\.0\.gama: unknown key"),
        ({"points": [{"train_batch_size": 9}]}, r"points\.0\.train_batch_size: is fixed"),
        ({"points": [{"algorithm": "dqn"}]}, r"points\.0\.algorithm: dqn is not among"),
        ({"algorithm": ["ppo", "dqn"], "config": {"gama": 1}}, "config.gama: unknown key"),
        ({"algorithm": ["ppo", "dqn"], "env": "Pendulum-v1"}, "Discrete"),
        ({"stop": {"iterations": 5}}, "stop.iterations: .* compares whole runs"),
        ({"stop": {"plateau": 500}}, "stop: .* evaluates too seldom"),
        (
            {
                "tasks": [{"env_config": {"scale": 1}}],
                "space": {"env_config.scale": {"choice": [2]}},
            },
            "space.env_config.scale: is also set by a task",
        ),
        ({"warm_start": "nowhere"}, "warm_start: .* holds no sweep"),
        ({"budget": 0.5}, "budget: should be greater"),
    ],
)
def test_a_search_that_cannot_run_is_refused(settings, message):
    with pytest.raises(ConfigError, match=message):
        check_sweep(auto_sweep(**settings))


@pytest.mark.slow
def test_an_environment_that_never_ends_keeps_to_the_budget(local_ray, tmp_path):
    config = {"env_config": {"length": -1}, "evaluation_config": {"horizon": 40}}
    sweep = auto_sweep(config, budget=12)
    assert run_sweep(sweep, tmp_path, progress=False)["steps_spent"] < 1.15 * 12 * STEPS


class Pushes(EpisodeCallbacks):
    def on_episode_end(self, *, episode, **others):
        episode.custom_metrics["earned"] = episode.total_reward


@pytest.mark.slow
def test_a_custom_evaluation_metric_is_searched(local_ray, tmp_path):
    metric = "evaluation/custom_metrics/earned_mean"
    sweep = auto_sweep({"callbacks": "tests.sweep.test_auto:Pushes"}, budget=4, metric=metric)
    summary = run_sweep(sweep, tmp_path, progress=False)
    assert summary["best"]["metric_value"] == summary["best"]["score"]


def test_the_policy_s_score_comes_from_episodes_of_its_own(searched):
    advice, sweep = summary_of(searched)["recommendation"], read_journal(searched)
    chosen_by = sweep.trials[advice["trial"]].last("score")
    assert advice["policy_score"] != chosen_by
    assert "on 10 new episodes." in advice["text"]  # of 20 steps, for a tenth of the run's
    assert advice["policy_score"] == pytest.approx(chosen_by, rel=0.3)
    probe_steps = json.loads((searched / "sweep.json").read_text())["test_steps"]
    with_checks = 2 * STEPS / 10 - 20  # two constant actions share 100 steps, in episodes of 20
    assert sweep.driver_steps == with_checks + probe_steps

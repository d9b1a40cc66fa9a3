import importlib
import inspect
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner

from docs import make_api_reference, make_config_reference
from tune_rl import load_policy
from tune_rl.cli import main
from tune_rl.records.reader import read_journal
from tune_rl.sweep import check_sweep

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
TUTORIAL = ROOT / "docs" / "tutorial.md"
PUBLIC = "analysis checkpoint config export optimizers policies search sweep tracking"
SMALL_BUDGETS = {r"\b\d{2,3}_000\b": "6_000", r"\b(num_samples|trials|budget)=\d\d\b": r"\1=3"}


def samples(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def pages_with(language, but=None):
    pages = [page for page in PAGES if samples(page, language) and page != but]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pytest.mark.parametrize("reference", [make_config_reference, make_api_reference])
def test_the_generated_references_are_current(reference):
    assert reference.PAGE.read_text() == reference.render()


@pytest.mark.parametrize("package", ["tune_rl", *(f"tune_rl.{name}" for name in PUBLIC.split())])
def test_every_public_function_describes_its_arguments_and_its_result(package):
    for name, item in make_api_reference.public(package).items():
        assert item.__doc__, name
        methods = make_api_reference.METHODS.get(name, "").split()
        for function in filter(inspect.isfunction, [item, *(getattr(item, m) for m in methods)]):
            sections = make_api_reference.sections(function)[1]
            described = [entry.split(":")[0].lstrip("*") for entry in sections.get("Args", ())]
            assert described == [each.name for each in make_api_reference.parameters(function)]
            assert ("Returns" in sections) == (function.__annotations__["return"] is not None), name


def test_every_public_name_is_documented():
    words = set(re.findall(r"\w+", "".join(page.read_text() for page in PAGES)))
    for package in ["tune_rl", *(f"tune_rl.{name}" for name in PUBLIC.split())]:
        assert set(importlib.import_module(package).__all__) - words == set(), package


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t).replace(" ", "-") for t in titles]


@pages_with("yaml")
def test_sweep_files_in_the_docs_are_valid(brief_forecast, page, tmp_path, monkeypatch):
    for module in ("my_env", "my_script", "tank"):  # of another page
        monkeypatch.delitem(sys.modules, module, raising=False)
    (tmp_path / "tank.py").write_text(samples(TUTORIAL, "python")[0])
    (tmp_path / "my_env.py").write_text("from tests.toys import Identity as MyEnv")
    (tmp_path / "my_script.py").write_text("def train(config): pass")
    for sample in samples(page, "yaml"):
        if "cluster_name" not in yaml.safe_load(sample):
            (tmp_path / "sweep.yaml").write_text(sample)
            assert check_sweep(tmp_path / "sweep.yaml")["total_trials"] > 0


def run_python(code, folder):
    (folder / "page.py").write_text(code)
    return run([sys.executable, "page.py"], folder)


def run(command, folder):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-4000:]
    return done


@pytest.mark.slow
def test_the_tutorial_leads_from_an_environment_to_an_onnx_policy(tmp_path):
    environment, usage = samples(TUTORIAL, "python")
    (tmp_path / "tank.py").write_text(environment)
    script = "".join(samples(TUTORIAL, "sh")[1:])  # after the installation
    commands = (
        script.replace("300_000", "80_000").replace("--keys", "--budget 5 --keys").splitlines()
    )
    assert len(commands) == 7
    for command in commands:
        run([sys.executable, "-m", "tune_rl.cli", *command.split()[1:]], tmp_path)
    summary = json.loads((tmp_path / "runs" / "tank" / "summary.json").read_text())
    assert "more than your controller" in summary["recommendation"]["text"]
    runs = [t for t in read_journal(tmp_path / "runs" / "tank").trials.values() if t.results]
    searched = [run for run in runs if run.role.stage == "halving"]
    assert {bool(run.config.get("start_from")) for run in searched} == {True, False}
    assert len({run.role.round for run in searched}) > 1  # some were dropped
    assert {effect["key"] for effect in summary["effects"]} & {"lr", "lr_schedule"}
    policy = load_policy(tmp_path / "runs" / "tank" / "best")
    expected = [policy.compute_single_action([litres])[0] for litres in (300, 700)]
    printed = run_python(usage, tmp_path).stdout
    assert list(map(float, printed.split())) == pytest.approx(expected, abs=1e-3)


# What a command spends here. A later flag replaces an earlier one.
SMALL_FLAGS = {"run": ["--timesteps", "2048", "--trials", "2"], "explain": ["--budget", "4"]}
IN_READING_ORDER = ["sweeps", "schedules", "results", "policies", "environments", "clusters"]


@pytest.mark.slow
def test_the_commands_of_the_other_pages_run_in_turn(local_ray, tmp_path, monkeypatch):
    pages = [ROOT / "README.md", *(ROOT / "docs" / f"{name}.md" for name in IN_READING_ORDER)]
    assert {page for page in PAGES if samples(page, "sh")} == {*pages, TUTORIAL}
    lines = [line for page in pages for line in "".join(samples(page, "sh")).splitlines()]
    shutil.copytree(ROOT / "searches", tmp_path / "searches")
    monkeypatch.chdir(tmp_path)
    for line in lines:
        program, verb, *words = re.sub(r"--total-timesteps \S+", "", line).split()
        if program == "tune-rl":
            done = CliRunner().invoke(main, [verb, *words, *SMALL_FLAGS.get(verb, [])])
            assert done.exit_code == 0, (line, done.output)
    assert (tmp_path / "runs" / "apex" / "report.html").exists()
    assert (tmp_path / "policy.onnx").exists()


@pytest.mark.slow
@pages_with("python", but=TUTORIAL)
def test_a_page_s_code_runs_from_top_to_bottom(page, tmp_path):
    code = "\n".join(samples(page, "python"))
    for full, small in SMALL_BUDGETS.items():
        code = re.sub(full, small, code)
    assert "ConfigWarning" not in run_python(code, tmp_path).stderr

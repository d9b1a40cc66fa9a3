"""The names that the manual shows, and the layout that keeps the source easy to follow."""

import ast
import re
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

import tune_rl
from tune_rl.cli import main

ROOT = Path(__file__).parent.parent
MANUAL = "\n".join(page.read_text() for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")])
MEMBERS = {
    "Trainer": "compute_action compute_single_action evaluate get_policy get_weights optimizer "
    "restore save set_weights stop train workers",
    "Policy": "compute_actions compute_single_action get_exploration_info get_exploration_state "
    "get_weights initial_state set_weights",
    "EpisodeCallbacks": "on_episode_end on_episode_start on_episode_step",
    "ModelCatalog": "register_custom_model",
}


def test_what_the_manual_imports_is_there():
    imports = re.findall(r"^from (tune_rl[\w.]*) import (.+)$", MANUAL, re.MULTILINE)
    named = [(module, name) for module, names in imports for name in names.split(", ")]
    named += re.findall(r"`(tune_rl(?:\.\w+)+)\.(\w+)\(", MANUAL)
    assert len(named) > 30
    for module, name in named:
        exec(f"from {module} import {name}", {})


@pytest.mark.parametrize("name", MEMBERS)
def test_classes_have_the_members_that_the_manual_names(name):
    for member in MEMBERS[name].split():
        assert member in MANUAL
        assert hasattr(getattr(tune_rl, name), member)


def test_the_manual_s_commands_have_its_flags():
    calls = re.findall(r"tune-rl (\w+)([^`#\n]*)", MANUAL)
    assert len(calls) > 20
    for verb, rest in calls:
        known = {flag for option in main.commands[verb].params for flag in option.opts}
        assert set(re.findall(r"--[\w-]+", rest)) <= known | {"--help"}, (verb, rest)


def test_no_two_classes_share_a_name():
    trees = (ast.parse(path.read_text()) for path in ROOT.glob("tune_rl/**/*.py"))
    nodes = (node for tree in trees for node in ast.walk(tree))
    names = Counter(node.name.lstrip("_") for node in nodes if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


@pytest.mark.slow
def test_lint_catches_a_circle_across_packages(tmp_path):
    shutil.copytree(ROOT / "tune_rl", tmp_path / "tune_rl")
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    with (tmp_path / "tune_rl" / "checkpoint" / "fit.py").open("a") as file:
        file.write("\n\ndef circle():\n    import tune_rl.algorithms.lookup\n")
    command = Path(sys.executable).with_name("lint-imports")
    done = subprocess.run([command], cwd=tmp_path, capture_output=True, text=True)
    assert "No circle of imports, across packages or inside one BROKEN" in done.stdout

"""Which files count as the user's own: those are sent to workers, and may not change in a sweep."""

import sys
import textwrap

import pytest

from tune_rl import ConfigError
from tune_rl.envs import users_code
from tune_rl.envs.names import find_named
from tune_rl.envs.users_code import UsersCode
from tune_rl.sweep.file.reading import read_plan
from tune_rl.sweep.file.runnable import check_runnable

MILL = """
import importlib
import gymnasium as gym
from tests.envs.simulators import Quiet

class Mill(Quiet):
    def __init__(self):
        import mill_parts
        self.level = mill_parts.LEVEL

    def later(self):
        {}

def spawned():
    return gym.vector.AsyncVectorEnv([Mill] * 2, context="spawn")
"""


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes files into a current folder that is not on the path."""
    monkeypatch.setattr(sys, "path", [each for each in sys.path if each])
    monkeypatch.setattr(users_code, "USERS_FOLDERS", set())
    monkeypatch.chdir(tmp_path)

    def written(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(textwrap.dedent(text))

    yield written
    for name in [name for name in sys.modules if name.startswith("mill")]:
        del sys.modules[name]


@pytest.mark.parametrize(
    "line",
    [
        "from mill_rules import pay",
        "import mill_rules.other",
        "importlib.import_module('mill_rules.pay')",
        "importlib.import_module(f'mill_rules.{self.level}')",
        "gym.register('Rule-v0', 'mill_rules.pay:Rule')",
    ],
)
def test_a_module_that_is_imported_late_is_sent_and_may_not_change(write, line):
    write({"mill.py": MILL.format(line), "mill_parts.py": "LEVEL = 1", "mill_plots.py": ""})
    write({"mill_rules/__init__.py": "", "mill_rules/other.py": "from . import pay"})
    write(
        {"mill_rules/pay.py": "def pay():\n    from .rates import RATE", "mill_rules/rates.py": ""}
    )
    plan = read_plan({"algorithm": "ppo", "env": "mill:Mill", "trials": 2}, {})
    assert "mill_rules.rates" in UsersCode.here().files
    write({"mill_plots.py": "changed = True"})
    check_runnable(plan)
    write({"mill_rules/rates.py": "RATE = 2"})
    with pytest.raises(ConfigError, match=r"rates\.py has changed"):
        check_runnable(plan)


@pytest.mark.slow
def test_spawned_copies_find_the_file_and_what_its_constructor_imports(write, build):
    write({"mill.py": MILL.format("pass"), "mill_parts.py": "LEVEL = 1"})
    assert build("ppo", env="mill:spawned", in_evaluation=True).evaluate()["score"] == 1


@pytest.mark.parametrize(
    "folder",
    [".local/lib/python3.12/site-packages", "usr/lib/python3/dist-packages", "pip-target"],
)
def test_an_installed_package_is_not_the_user_s_code_wherever_it_lies(write, tmp_path, folder):
    write({f"{folder}/mill_sim/__init__.py": "def make(): pass"})
    if folder == "pip-target":
        write({f"{folder}/mill_sim-1.0.dist-info/RECORD": "mill_sim/__init__.py,sha256=0,16\n"})
    sys.path.append(str(tmp_path / folder))
    find_named("mill_sim:make", "env")
    assert not UsersCode.here().folders


def test_packages_that_are_installed_beside_the_user_s_file_stay_behind(write):
    write({"mill_sim/__init__.py": "", "mill_sim-1.0.dist-info/RECORD": "mill_sim/__init__.py,,\n"})
    write({"mill.py": "import mill_sim, json\ndef make(): pass", "json.py": "# not the library"})
    find_named("mill:make", "env")
    assert "json" not in UsersCode.here().files
    assert [name for name in UsersCode.here().files if name.startswith("mill")] == ["mill"]

"""What was released keeps working. Additions pass; removals and incompatible changes fail."""

import importlib
import json
from itertools import takewhile

import pytest

from tests import surface
from tests.trainers import every_algorithm
from tune_rl.config.keys import canonical_key

RELEASED = json.loads(surface.SURFACE_FILE.read_text())


def changed(released, current):
    """The released keys that are gone or have another value, with both values."""
    current = json.loads(json.dumps(current))
    pairs = {key: (value, current.get(key, "<gone>")) for key, value in released.items()}
    return {key: (old, new) for key, (old, new) in pairs.items() if old != new}


def takes_every_call(old, new):
    """Whether each call that fits the parameters `old` means the same under `new`."""

    def positional(parameters):
        return [p.partition("=")[0] for p in takewhile(lambda p: p[0] != "*", parameters)]

    def named(parameters):
        return dict(p.partition("=")[::2] for p in parameters if p[0] != "*")

    def starred(parameters):
        return {p.count("*") for p in parameters if p[0] == "*" and p != "*"}

    before, after = named(old), named(new)
    return (
        positional(new)[: len(positional(old))] == positional(old)
        and starred(old) <= starred(new)
        and all(name in after and default in ("", after[name]) for name, default in before.items())
        and all(default for name, default in after.items() if name not in before)
    )


@pytest.mark.parametrize(
    ("new", "compatible"),
    [
        ("a b=1 * c=2 **more", True),
        ("a=0 b=1 d=3 c=2 **rest", True),
        ("a b=1 * c=2", False),
        ("a b=1 **more", False),
        ("a b=5 * c=2 **more", False),
        ("a b * c=2 **more", False),
        ("a * b=1 c=2 **more", False),
        ("z b=1 * c=2 **more", False),
        ("a d=3 b=1 * c=2 **more", False),
        ("a b=1 * c=2 d **more", False),
    ],
)
def test_which_changes_of_a_signature_are_compatible(new, compatible):
    assert takes_every_call(["a", "b=1", "*", "c=2", "**more"], new.split()) == compatible


@pytest.mark.parametrize("path", RELEASED["exports"])
def test_modules_keep_their_names(path):
    module, names = importlib.import_module(path), RELEASED["exports"][path]
    assert [name for name in names if not hasattr(module, name)] == []
    assert set(names) <= set(getattr(module, "__all__", names))


def test_functions_classes_and_methods_take_the_calls_that_they_took():
    current = surface.all_signatures()
    broken = {
        name: (old, current.get(name))
        for name, old in RELEASED["signatures"].items()
        if name not in current or not takes_every_call(old, current[name])
    }
    assert broken == {}


def test_constants_and_the_bases_of_errors_stay():
    assert changed(RELEASED["constants"], surface.constants()) == {}


@every_algorithm
def test_config_keys_keep_their_defaults(algorithm):
    assert changed(RELEASED["config"][algorithm], surface.config_defaults(algorithm)) == {}


def test_other_names_of_config_keys_stay():
    aliases = RELEASED["config_aliases"]
    assert {alias: canonical_key(alias) for alias in aliases} == aliases


def test_sweep_file_keys_keep_their_defaults():
    assert changed(RELEASED["sweep"], surface.sweep_defaults()) == {}


@every_algorithm
def test_result_keys_stay(algorithm):
    assert set(RELEASED["results"][algorithm]) - set(surface.result_keys(algorithm)) == set()


def test_summary_keys_stay():
    assert set(RELEASED["summary"]) - set(surface.summary_keys()) == set()


@pytest.mark.parametrize("command", RELEASED["commands"])
def test_commands_keep_their_arguments_and_flags(command):
    released, current = RELEASED["commands"][command], surface.commands()[command]
    assert changed(released, current) == {}
    assert [name for name in current.keys() - released.keys() if "required" in current[name]] == []

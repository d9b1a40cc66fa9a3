"""Turns a YAML or JSON sweep file into plain data, or says where it is wrong.

PyYAML only parses here. Its constructors would take the last of two equal keys, read `1e-4` as
text and `010` as eight, and expand aliases without limit.
"""

import json
import re
from itertools import pairwise
from pathlib import Path
from typing import Any

import yaml

from tune_rl.errors import ConfigError

MAX_BYTES = 100_000
MAX_DEPTH = 20
MAX_VALUES = 50_000  # after aliases are expanded

_INTEGER = re.compile(r"[-+]?\d+(_\d+)*", re.ASCII)
_FLOAT = re.compile(r"[-+]?(\d+(_\d+)*\.?(\d+(_\d+)*)?|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_COMMA_NUMBER = re.compile(r"[-+]?[\d.]+(,\d+)+(\.\d+)?([eE][-+]?\d+)?")
_COMMA_HINT = "Write numbers with a decimal point and no commas, like 0.001 or 100_000."
_WORDS: dict[str, Any] = {
    **dict.fromkeys(["", "~", "null"]),
    **dict.fromkeys(["true", "yes", "on"], True),
    **dict.fromkeys(["false", "no", "off"], False),
    ".inf": float("inf"),
    "-.inf": float("-inf"),
}


def read_data(path: Path) -> Any:
    """The content of a sweep file. The caller adds the file's name to any ConfigError."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"cannot be read: {error.strerror}.") from None
    if len(content) > MAX_BYTES:
        raise ConfigError(f"is larger than the limit of {MAX_BYTES:,} bytes.")
    try:
        text = content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"line {line}: not UTF-8 text. Save the file as UTF-8.") from None
    return _parse_json(text) if path.suffix.lower() == ".json" else _parse_yaml(text)


def as_number(value: Any, key: str) -> Any:
    """The number that a string spells; any other value comes back unchanged."""
    if not isinstance(value, str):
        return value
    text = value.strip().replace("\N{MINUS SIGN}", "-")
    if _COMMA_NUMBER.fullmatch(text):
        raise ConfigError(f"{key}: {value!r} holds a comma. {_COMMA_HINT}")
    if len(text) > 100:  # no real number is this long, and int() refuses very long ones
        return value
    if _INTEGER.fullmatch(text):
        return int(text)
    return float(text) if _FLOAT.fullmatch(text) else value


def too_deep() -> ConfigError:
    return ConfigError(f"is nested deeper than the limit of {MAX_DEPTH} levels.")


class _Pairs(list[tuple[str, Any]]):
    """A JSON object, with its duplicate keys still there."""


def _parse_json(text: str) -> Any:
    def build(value: Any, path: tuple[str, ...]) -> Any:
        if len(path) > MAX_DEPTH:
            raise too_deep()
        if isinstance(value, _Pairs):
            mapping = {}
            for key, item in value:
                if key in mapping:
                    raise ConfigError(f"{'.'.join((*path, key))}: duplicate key.")
                mapping[key] = build(item, (*path, key))
            return mapping
        if isinstance(value, list):
            return [build(item, (*path, str(index))) for index, item in enumerate(value)]
        return value

    try:
        pairs = json.loads(text, object_pairs_hook=_Pairs)
    except json.JSONDecodeError as error:
        raise _line_error(text, error.lineno - 1, f"not valid JSON: {error.msg}.") from None
    except ValueError as error:
        raise ConfigError(f"not valid JSON: {error}.") from None
    except RecursionError:
        raise too_deep() from None
    return build(pairs, ())


def _parse_yaml(text: str) -> Any:
    try:
        _check_events(text)
        root = yaml.compose(text, Loader=yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line if error.problem_mark else 0
        if "'\\t'" in str(error.problem):
            raise _line_error(text, line, "holds a tab. YAML takes only spaces.") from None
        cause = ", ".join(filter(None, [error.context, error.problem]))
        raise _line_error(text, line, f"not valid YAML: {cause}.") from None
    except yaml.YAMLError as error:
        raise ConfigError(f"not valid YAML: {str(error).splitlines()[0]}.") from None
    return None if root is None else _Builder().build(root, ())


def _line_error(text: str, index: int, cause: str) -> ConfigError:
    shown = "".join(text.splitlines()[index : index + 1]).strip()[:60]
    return ConfigError(f"line {index + 1} ({shown!r}): {cause}")


def _check_events(text: str) -> None:
    """Refuses tags and deep nesting, in the one pass of PyYAML's that does not recurse."""
    depth = 0
    for event in yaml.parse(text, Loader=yaml.BaseLoader):
        if tag := getattr(event, "tag", None):
            line = event.start_mark.line if event.start_mark else 0
            raise _line_error(text, line, f"the tag {tag!r} is not allowed.")
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH:
            raise too_deep()


class _Builder:
    """Makes values from YAML nodes, counting them, since one alias can stand for many."""

    def __init__(self) -> None:
        self._count = 0

    def build(self, node: yaml.Node, path: tuple[str, ...]) -> Any:
        self._count += 1
        if self._count > MAX_VALUES:
            raise ConfigError(f"its aliases expand to over the limit of {MAX_VALUES:,} values.")
        if len(path) > MAX_DEPTH:
            raise too_deep()
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, path)
        if isinstance(node, yaml.SequenceNode):
            _refuse_split_number(node.value, path)
            return [self.build(item, (*path, str(i))) for i, item in enumerate(node.value)]
        if not _is_plain(node):
            return node.value
        if node.value.lower() in _WORDS:
            return _WORDS[node.value.lower()]
        return as_number(node.value, ".".join(path))

    def _mapping(self, node: yaml.MappingNode, path: tuple[str, ...]) -> dict[str, Any]:
        for (key, value), (next_key, _) in pairwise(node.value):
            _refuse_split_number([value, next_key], (*path, str(key.value)), certain=True)
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, value in node.value:
            line = f"line {key.start_mark.line + 1}"
            if not isinstance(key, yaml.ScalarNode):
                raise ConfigError(f"{line}: a key must be a name, not a list or a mapping.")
            name = key.value.strip()
            if name in own:
                raise ConfigError(f"{'.'.join((*path, name))}: duplicate key on {line}.")
            built = self.build(value, (*path, name))
            if name == "<<" and isinstance(built, dict):
                merged |= built
            else:
                own[name] = built
        return merged | own


def _is_plain(node: yaml.Node) -> bool:
    return isinstance(node, yaml.ScalarNode) and not node.style


def _refuse_split_number(
    nodes: list[yaml.Node], path: tuple[str, ...], certain: bool = False
) -> None:
    """Inside brackets, YAML reads `0,5` as two numbers.

    `[64,64]` is left alone. `[0,1, 0,5]` is not, as its other commas have a space, nor `[0,001]`.
    """
    pairs = list(pairwise(nodes))
    tight = [(a, b) for a, b in pairs if b.start_mark.index - a.end_mark.index == 1]
    for left, right in tight:
        if not (_is_plain(left) and _is_plain(right)):
            continue
        joined = f"{left.value},{right.value}"
        suspect = certain or len(tight) < len(pairs) or re.match(r"0\d", right.value)
        if suspect and _INTEGER.fullmatch(left.value) and _COMMA_NUMBER.fullmatch(joined):
            raise ConfigError(
                f"{'.'.join(path)}: {joined!r} on line {left.start_mark.line + 1} looks like a "
                f"decimal comma. {_COMMA_HINT} Put a space after a comma that separates values."
            )

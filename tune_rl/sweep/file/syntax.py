"""Turns a YAML or JSON sweep file into plain data, or says where it is wrong."""

import copy
import json
import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import yaml

from tune_rl.config.dicts import MAX_DEPTH, too_deep
from tune_rl.config.ranges import COMMA_HINT, COMMA_NUMBER, INTEGER, as_number
from tune_rl.errors import ConfigError

MAX_BYTES = 100_000
MAX_VALUES = 50_000  # after aliases are expanded

_PLAIN, _TEXT, _MERGE = "!plain", "tag:yaml.org,2002:str", "tag:yaml.org,2002:merge"
_WORDS: dict[str, Any] = {
    **dict.fromkeys(["", "~", "null"]),
    **dict.fromkeys(["true", "yes", "on"], True),
    **dict.fromkeys(["false", "no", "off"], False),
    ".inf": float("inf"),
    "-.inf": float("-inf"),
}
_Pair = tuple[yaml.Node, yaml.Node]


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
        return _read_json(content) if path.suffix.lower() == ".json" else _read_yaml(content)
    except RecursionError:
        raise too_deep() from None


def _read_json(content: bytes) -> Any:
    try:
        pairs = json.loads(content, object_pairs_hook=tuple)
    except json.JSONDecodeError as error:
        raise _line_error(error.doc, error.lineno - 1, f"not valid JSON: {error.msg}.") from None
    except UnicodeDecodeError as error:
        raise _encoding_error(content, error.start) from None
    except ValueError as error:
        raise ConfigError(f"not valid JSON: {error}.") from None
    return _from_pairs(pairs, ())


def _from_pairs(value: Any, path: tuple[str, ...]) -> Any:
    """Makes dicts of JSON objects that were read as tuples, so as to keep their duplicate keys."""
    if len(path) > MAX_DEPTH:
        raise too_deep()
    if isinstance(value, list):
        return [_from_pairs(item, (*path, str(index))) for index, item in enumerate(value)]
    if not isinstance(value, tuple):
        return value
    mapping = {}
    for key, item in value:
        if key in mapping:
            raise ConfigError(f"{'.'.join((*path, key))}: duplicate key.")
        mapping[key] = _from_pairs(item, (*path, key))
    return mapping


def _read_yaml(content: bytes) -> Any:
    try:
        return yaml.load(content, _Loader)
    except yaml.reader.ReaderError as error:
        if error.encoding != "unicode":
            raise _encoding_error(content, error.position) from None
        cause = f"holds the control character {chr(int(error.character))!r}"
        raise ConfigError(f"not valid YAML: {cause}. Save the file as UTF-8 text.") from None
    except yaml.MarkedYAMLError as error:
        if "'\\t'" in str(error.problem):
            raise _error_at(error.problem_mark, "holds a tab. YAML takes only spaces.") from None
        cause = ", ".join(filter(None, [error.context, error.problem]))
        raise _error_at(error.problem_mark, f"not valid YAML: {cause}.") from None


class _Loader(yaml.SafeLoader):
    """Stricter than SafeLoader.

    That would take the last of two equal keys, read `1e-4` as text and `010` as eight, and expand
    aliases without limit.
    """

    values = 0

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        if kind is yaml.ScalarNode and implicit[0]:
            return _MERGE if value == "<<" else _PLAIN
        return super().resolve(kind, value, implicit)

    def compose_node(self, parent: yaml.Node | None, index: Any) -> Any:
        event = self.peek_event()  # type: ignore[no-untyped-call]
        if tag := getattr(event, "tag", None):
            cause = f"the tag {tag!r} is not allowed."
            if tag.endswith((":float", ":int")):  # as in RL Zoo's files
                cause = f"leave out !!{tag.rpartition(':')[2]}: 1e-4 is a number here without it."
            raise _error_at(event.start_mark, cause)
        return super().compose_node(parent, index)

    def construct_document(self, node: yaml.Node) -> Any:
        return super().construct_document(self._checked(node, ()))

    def _checked(self, node: yaml.Node, path: tuple[str, ...]) -> yaml.Node:
        """A copy with its aliases expanded. PyYAML misorders merges that share a node."""
        self.values += 1
        if self.values > MAX_VALUES:
            raise ConfigError(f"its aliases expand to over the limit of {MAX_VALUES:,} values.")
        if len(path) > MAX_DEPTH:
            raise too_deep()
        node = copy.copy(node)
        if isinstance(node, yaml.MappingNode):
            node.value = list(self._checked_pairs(node.value, path))
        elif isinstance(node, yaml.SequenceNode):
            _refuse_split_number(node.value, path)
            node.value = [self._checked(item, (*path, str(i))) for i, item in enumerate(node.value)]
        elif node.tag == _PLAIN:
            as_number(node.value, ".".join(path))  # here, a decimal comma's error can name its key
        return node

    def _checked_pairs(self, pairs: list[_Pair], path: tuple[str, ...]) -> Iterator[_Pair]:
        for (key, value), (next_key, _) in pairwise(pairs):
            _refuse_split_number([value, next_key], (*path, str(key.value)), certain=True)
        seen = set()
        for key, value in pairs:
            line = f"line {key.start_mark.line + 1}"
            if not isinstance(key, yaml.ScalarNode):
                raise ConfigError(f"{line}: a key must be a name, not a list or a mapping.")
            key, name = copy.copy(key), key.value.strip()
            # Of several `<<` in one mapping, PyYAML would keep only the last.
            key.value = f"<< {key.start_mark.index}" if key.tag == _MERGE else name
            if key.tag == _PLAIN and not _keeps_type(name, path):
                key.tag = _TEXT
            if (read := _read_plain(self, key) if key.tag == _PLAIN else key.value) in seen:
                raise ConfigError(f"{'.'.join((*path, name))}: duplicate key on {line}.")
            seen.add(read)
            yield key, self._checked(value, (*path, name))


def _read_plain(loader: _Loader, node: Any) -> Any:
    return _WORDS.get(node.value.lower(), as_number(node.value, ""))


_Loader.add_constructor(_PLAIN, _read_plain)


def _keeps_type(key: str, path: tuple[str, ...]) -> bool:
    """In the user's own tables a key can be a number, true, false or null. Others are names."""
    in_table = re.search(r"\b(env_config\b|custom_model_config\.)", ".".join(path))
    return bool(in_table) and key.lower() not in ("yes", "no", "on", "off") and "," not in key


def _refuse_split_number(
    nodes: list[yaml.Node], path: tuple[str, ...], certain: bool = False
) -> None:
    """Inside brackets, YAML reads `0,5` as two numbers.

    `[64,64]` is left alone. `[0,1, 0,5]` is not, as its other commas have a space, nor `[0,001]`.
    """
    pairs = list(pairwise(nodes))
    tight = [(a, b) for a, b in pairs if b.start_mark.index - a.end_mark.index == 1]
    for left, right in tight:
        if not left.tag == right.tag == _PLAIN:
            continue
        joined = f"{left.value},{right.value}"
        suspect = certain or len(tight) < len(pairs) or re.match(r"0\d", right.value)
        if suspect and INTEGER.fullmatch(left.value) and COMMA_NUMBER.fullmatch(joined):
            raise ConfigError(
                f"{'.'.join(path)}: {joined!r} on line {left.start_mark.line + 1} looks like a "
                f"decimal comma. {COMMA_HINT} Put a space after a comma that separates values."
            )


def _error_at(mark: Any, cause: str) -> ConfigError:
    return _line_error(mark.buffer.strip("\N{BYTE ORDER MARK}\0"), mark.line, cause)


def _line_error(text: str, index: int, cause: str) -> ConfigError:
    shown = "".join(text.splitlines()[index : index + 1]).strip()[:60]
    return ConfigError(f"line {index + 1} ({shown!r}): {cause}")


def _encoding_error(content: bytes, position: int) -> ConfigError:
    line = content.count(b"\n", 0, position) + 1
    return ConfigError(f"line {line}: not UTF-8 text. Save the file as UTF-8.")

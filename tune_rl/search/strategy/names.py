"""Gives each different config of a sweep one name."""

import itertools
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator

from tune_rl.config.dicts import to_json
from tune_rl.records.roles import Candidate


class Candidates:
    """The sweep's configs by name. A newly proposed one gets its name when it is added."""

    def __init__(self, known: Iterable[Candidate] = ()) -> None:
        self._by_name: dict[str, Candidate] = {}
        self._by_values: dict[str, Candidate] = {}
        self._numbers: defaultdict[str, Iterator[int]] = defaultdict(itertools.count)
        for candidate in known:
            self.add(candidate)

    def __getitem__(self, name: str) -> Candidate:
        return self._by_name[name]

    def __contains__(self, name: str) -> bool:
        return name in self._by_name

    def find(self, candidate: Candidate) -> Candidate | None:
        """The known candidate with that name, or for an unnamed one, with those values."""
        if candidate.name:
            return self._by_name.get(candidate.name)
        return self._by_values.get(values_key(candidate))

    def add(self, candidate: Candidate, prefix: str = "t") -> Candidate:
        """Returns the one that `find` gives. A new one with no name gets the next free one."""
        if known := self.find(candidate):
            return known
        if not candidate.name:
            names = (f"{prefix}{number:03d}" for number in self._numbers[prefix])
            candidate = candidate._replace(name=next(n for n in names if n not in self))
        self._by_name[candidate.name] = candidate
        self._by_values.setdefault(values_key(candidate), candidate)
        return candidate


def values_key(candidate: Candidate) -> str:
    return json.dumps([candidate.algorithm, to_json(candidate.values)], sort_keys=True)

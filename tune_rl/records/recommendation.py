"""A sweep's one answer, as summary.json has it."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

Verdict = Literal["better", "tied", "default", "unconfirmed", "infeasible"]


@dataclass
class Recommendation:
    """docs/search.md describes each field."""

    trial: str
    algorithm: str | None
    config: dict[str, Any]
    score: float
    scores: list[float] = field(default_factory=list)
    interval: list[float] | None = None
    confidence: float | None = None
    seeds: list[int] = field(default_factory=list)
    default_score: float | None = None
    policy_score: float | None = None
    verdict: Verdict = "unconfirmed"
    text: str = ""
    constraints: list[dict[str, Any]] = field(default_factory=list)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

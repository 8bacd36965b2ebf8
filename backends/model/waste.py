"""The time and money that a chain of jobs spent on stalls, after a NaN, and on steps that it did twice."""

from dataclasses import dataclass

from pitboard.backends.model import units

# A moment counts for the first that applies.
CAUSES = {"stalls": "stalled", "divergence": "after NaN", "redone": "done twice"}


@dataclass(frozen=True)
class WastePart:
    cause: str
    seconds: float
    dollars: float | None


def _amount(seconds: float, dollars: float | None) -> str:
    return units.duration(seconds) + (f" ({units.dollars(dollars)})" if dollars else "")


def _document(seconds: float, dollars: float | None) -> dict[str, object]:
    return {"seconds": round(seconds, 2), "dollars": dollars and round(dollars, 6)}


@dataclass(frozen=True)
class Waste:
    parts: tuple[WastePart, ...]
    advice: str | None = None  # if it is a large share of the chain's time

    @classmethod
    def none(cls, dollars: float | None) -> "Waste":
        return cls(tuple(WastePart(cause, 0, dollars) for cause in CAUSES))

    @property
    def seconds(self) -> float:
        return sum(part.seconds for part in self.parts)

    @property
    def dollars(self) -> float | None:
        costs = [part.dollars for part in self.parts]
        return None if None in costs else sum(filter(None, costs))

    @property
    def words(self) -> str:
        """Empty if there is next to none."""
        shown = [part for part in self.parts if part.seconds >= 1]
        return ", ".join(f"{_amount(part.seconds, part.dollars)} {CAUSES[part.cause]}" for part in shown)

    def to_json(self) -> dict[str, object]:
        causes = {part.cause: _document(part.seconds, part.dollars) for part in self.parts}
        return {**_document(self.seconds, self.dollars), "causes": causes, "advice": self.advice}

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

    @property
    def amount(self) -> str:
        """Empty if it is next to nothing."""
        cost = f" ({units.dollars(self.dollars)})" if self.dollars else ""
        return units.duration(self.seconds) + cost if self.seconds >= 1 else ""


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
        return ", ".join(f"{part.amount} {CAUSES[part.cause]}" for part in self.parts if part.amount)

    def to_json(self) -> dict[str, object]:
        causes = {part.cause: _document(part.seconds, part.dollars) for part in self.parts}
        return {**_document(self.seconds, self.dollars), "causes": causes, "advice": self.advice}

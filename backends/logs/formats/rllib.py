"""RLlib: Tune's result.json and progress.csv, and what its console tables show."""

import csv
import math
import re
from collections.abc import Mapping, Sequence

from pitboard.backends.logs.formats import Format
from pitboard.backends.logs.formats.json_lines import flatten, parse_object
from pitboard.backends.logs.ledger import Ledger
from pitboard.backends.logs.line import Line
from pitboard.backends.logs.pairs import (
    NUMBER,
    number,
)
from pitboard.backends.logs.vocabulary import goal_of

_RETURNS = (
    "env_runners/episode_return_mean",
    "episode_reward_mean",
    "env_runners/episode_reward_mean",
    "reward",
)
_EPISODES = re.compile(
    r"(?:evaluation/)?(?:env_runners/)?episode_(?:return|reward|len)_(?:mean|min|max)|reward"
)
_LEARNER = re.compile(
    r"(?:info/learner|learners)/([^/]+)/(?:learner_stats/)?(total_loss|policy_loss|vf_loss|entropy|kl|mean_kl_loss)"
)
_HEADING = re.compile(r"Trial \S+ (?:completed after (\d{1,9}) iterations|finished iteration (\d{1,9}))")
_CELLS = re.compile(r"\s*\|\s*|\s{2,}")


class Rllib(Format):
    name = "rllib"
    cues = ("training_iteration", "Trial name", "iterations at", "finished iteration")
    headline = _RETURNS
    order = 30

    def __init__(self, log: Ledger) -> None:
        super().__init__(log)
        self._csv: list[str] = []
        self._table: list[str] = []
        self._box: int | None = None
        self._trial: str | None = None

    def read(self, line: Line) -> bool:
        taken = self._file(line) or self._console(line)
        self.log.follow(self, bool(self._csv or self._table) or self._box is not None)
        return taken

    def _file(self, line: Line) -> bool:
        text = line.whole()
        if '"training_iteration"' in text and (record := parse_object(text)):
            return self._result(line, dict(flatten(record)))
        if "," not in text or not (self._csv or "training_iteration" in text):
            return False
        try:
            cells = next(csv.reader([text]))
        except csv.Error:
            return False
        if "training_iteration" in cells:
            self._csv = cells
            return True
        return len(cells) == len(self._csv) and self._result(line, _numbers(self._csv, cells))

    def _console(self, line: Line) -> bool:
        text = line.text.strip()
        if found := _HEADING.search(text):
            self._box = int(found[1] or found[2])
            return True
        if not text.startswith(("|", "│", "+-", "╭", "├")):
            self._table, self._box = [], None
            return False
        cells = _CELLS.split(text.strip("|│ "))
        if cells[0] == "Trial name":
            self._table = cells
        elif self._box is not None and len(cells) == 2:
            self._result(line, {"training_iteration": self._box, **_numbers(cells[:1], cells[1:])})
        elif len(cells) == len(self._table):
            self._trial = self._trial or cells[0]
            row = _numbers(self._table, cells)
            if cells[0] == self._trial and "iter" in row:  # a sweep's other trials are other runs
                self._result(line, {**row, "training_iteration": row["iter"]})
        return bool(self._table) or self._box is not None

    def _result(self, line: Line, row: Mapping[str, float]) -> bool:
        iteration = row.get("training_iteration", -1)
        if not 0 <= iteration < 1e12:
            return False
        # The mean return is NaN until an episode has ended, which is no value rather than a bad one.
        values = {name: y for name, y in row.items() if _EPISODES.fullmatch(name) and math.isfinite(y)}
        for name, y in row.items():
            if found := _LEARNER.fullmatch(name):
                values[found[2] if found[1] == "default_policy" else f"{found[1]}/{found[2]}"] = y
        if not any(map(_EPISODES.fullmatch, row)):  # Tune, running something other than RLlib
            values = {
                name: y for name, y in row.items() if goal_of(name) and not name.startswith(("config/", "."))
            }
        time = row.get("timestamp") or row.get("time_total_s") or row.get("total time (s)")
        self.record(line, values, iteration, "iteration", time=time)
        self.log.report(line, "iteration", iteration)
        return True


def _numbers(names: Sequence[str], cells: Sequence[str]) -> dict[str, float]:
    return {name: number(cell) for name, cell in zip(names, cells, strict=True) if re.fullmatch(NUMBER, cell)}

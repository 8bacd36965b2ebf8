"""A whole history on one line, as Keras keeps it: a list for each metric, with a value for each epoch."""

import re

from pitboard.backends.logs.formats import Format
from pitboard.backends.logs.line import Line
from pitboard.backends.logs.pairs import NUMBER, number
from pitboard.backends.logs.vocabulary import goal_of, is_loss, tidy

_LIST = re.compile(r"""['"]([^'"]{1,80})['"]: ?\[([^]['"]++)\]""")
_ALONE = re.compile(r"([A-Za-z][\w ]{0,40}?) ?[:=]? ?\[([^]['\"]++)\]")
_FEWEST_ALONE = 10  # values; fewer may be those of classes, or the terms of a sum
_CELL = re.compile(rf" ?(?:{NUMBER})")


class History(Format):
    name = "history"
    cues = ("':[0.0,", '":[0.0,', "loss:[0.0,", "losses:[0.0,", "loss=[0.0,", "losses=[0.0,")
    order = 80
    general = True

    def read(self, line: Line) -> bool:
        text = line.whole()
        lists = {tidy(name): cells for name, cells in _LIST.findall(text)} if text.startswith("{") else {}
        if (alone := _ALONE.fullmatch(text)) and alone[2].count(",") >= _FEWEST_ALONE - 1:
            lists = {tidy(alone[1]): alone[2]}
        columns = {name: cells.split(",") for name, cells in lists.items() if goal_of(name)}
        columns = {
            name: each for name, each in columns.items() if each[2:] and all(map(_CELL.fullmatch, each))
        }
        # Scores alone may be those of classes, or of cut-offs.
        if not any(map(is_loss, columns)) or len(set(map(len, columns.values()))) > 1:
            return False
        if any(owner != self.name or name in columns for owner, name, _ in self.log.tracks) and self.log.work:
            return True  # It only says again what the run has printed.
        for epoch, row in enumerate(zip(*columns.values(), strict=True), 1):
            self.log.clock.at_epoch(epoch, ended=True)
            self.record(line, dict(zip(columns, map(number, row), strict=True)), epoch, "epoch")
        return True

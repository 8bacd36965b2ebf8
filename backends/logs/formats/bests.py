"""The best value so far, which is all that some scripts and callbacks ever print."""

import re

from pitboard.backends.logs.formats import Format
from pitboard.backends.logs.line import Line
from pitboard.backends.logs.pairs import number
from pitboard.backends.logs.vocabulary import goal_of, tidy

_NAME = r"(?P<name>[A-Za-z][\w/@-]{0,40}(?: [\w/@-]{1,40}){0,2}?)"
_VALUE = r"(?P<value>-?\d{1,12}\.\d{1,30}(?:e[-+]\d\d)?)"
_WAYS = [
    re.compile(pattern)
    for pattern in (
        rf"Metric {_NAME} improved.{{0,80}}New best score: {_VALUE}",  # Lightning's early stopping
        rf"(?:^|: ){_NAME} (?:improved|decreased|increased) (?:from |\()\S{{1,30}} (?:to|-+>) {_VALUE}",
        rf"(?i:\bbest)[ _]{_NAME}(?: so far)? ?[:=] ?{_VALUE}",
    )
]


class Bests(Format):
    name = "bests"
    cues = ("best", "improved", "decreased", "increased")
    order = 5  # before a bar is taken out of its line
    general = stopgap = True

    def read(self, line: Line) -> bool:
        found = next(filter(None, (way.search(line.text) for way in _WAYS)), None)
        if found and (goal := goal_of(tidy(found["name"]))):
            value = {f"best_{tidy(found['name'])}": number(found["value"])}
            self.log.record(self.name, line, value, None, goal=goal, trusted=False, weight=0.0, counted=False)
            self.lines += 1
        return False

"""Optuna's search: a value for each trial. Only the trial that it calls best shows which way is good."""

import re

from pitboard.backends.logs.formats import Format
from pitboard.backends.logs.line import Line
from pitboard.backends.logs.pairs import NUMBER, number

_TRIAL = re.compile(rf"Trial (\d{{1,9}}) finished with value: ({NUMBER}) and parameters")
_BEST = re.compile(rf"Best is trial \d{{1,9}} with value: ({NUMBER})")


class Optuna(Format):
    name = "optuna"
    cues = ("finished with value",)
    headline = ("trial_value",)
    order = 7  # before a bar is taken out of its line

    def read(self, line: Line) -> bool:
        trial, best = _TRIAL.search(line.text), _BEST.search(line.text)
        if not trial:
            return False
        for track in self.log.record(
            self.name, line, {"trial_value": number(trial[2])}, int(trial[1]), "trial"
        ):
            if (
                best
                and not track.goal
                and (worse := {y < number(best[1]) for y in track.y if y != number(best[1])})
            ):
                track.goal = "max" if True in worse else "min"
        return True

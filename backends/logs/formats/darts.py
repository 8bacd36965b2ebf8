"""DARTS and its descendants: a phase, a batch, and the running loss, top-1 and top-5, with no names."""

import re

from pitboard.backends.logs.formats import Format
from pitboard.backends.logs.line import Line

_ROW = re.compile(r"(train|valid|test) (\d{3,6}) (\d\.\d{6}e[-+]\d\d) (\d{1,3}\.\d{6}) (\d{1,3}\.\d{6})")


class Darts(Format):
    name = "darts"
    cues = ("train 0 0.0e+0 0.0 0.0", "valid 0 0.0e+0 0.0 0.0", "test 0 0.0e+0 0.0 0.0")
    general = True

    def read(self, line: Line) -> bool:
        found = _ROW.fullmatch(line.text)
        if not found:
            return False
        clock = self.log.clock
        values = dict(zip(("loss", "top1", "top5"), map(float, found.groups()[2:]), strict=True))
        if found[1] == "train":
            x = clock.at_step(int(found[2]), per_epoch=True)
            self.record(line, values, x, splits=dict.fromkeys(values, "train"))
        else:
            x, unit = clock.epoch or 0, "epoch"
            self.record(
                line, {f"{found[1]}_{name}": y for name, y in values.items()}, x, unit, slot=x, interim=True
            )
        return True

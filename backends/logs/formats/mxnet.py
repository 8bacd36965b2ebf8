"""MXNet's Module API and Speedometer."""

import re

from pitboard.backends.logs.formats import Format
from pitboard.backends.logs.line import Line
from pitboard.backends.logs.pairs import NUMBER, find_metrics, number

_BATCH = re.compile(rf"Epoch\[(\d{{1,9}})\] Batch \[(?:\d+-)?(\d{{1,12}})\]\s+Speed: ({NUMBER}) samples/sec")
_EPOCH = re.compile(r"Epoch\[(\d{1,9})\] (?=Train-|Validation-|Time cost)")


class Mxnet(Format):
    name = "mxnet"
    cues = ("Epoch[",)

    def read(self, line: Line) -> bool:
        found = _BATCH.search(line.text) or _EPOCH.search(line.text)
        if not found:
            return False
        clock, epoch = self.log.clock, int(found[1])
        clock.first_epoch = 0
        clock.at_epoch(epoch, ended=found.re is _EPOCH)
        values = find_metrics(line.text[found.end() :].replace("Time cost", "time"))
        if found.re is _EPOCH:
            self.record(line, values, epoch, "epoch")
        else:
            # Older releases call a batch's figure Train-accuracy too.
            values = {name.removeprefix("train_"): y for name, y in values.items()}
            self.record(
                line, {**values, "speed": number(found[3])}, clock.at_step(int(found[2]), per_epoch=True)
            )
        return True

"""PyTorch Lightning. Its metrics are in tqdm bars; its banner says that their epochs count from 0."""

import re

from pitboard.backends.logs.formats import Format
from pitboard.backends.logs.line import Line

_BANNER = re.compile(r"GPU available: (?:True|False).{0,20}, used: |`Trainer\.fit` stopped: ")


class Lightning(Format):
    name = "lightning"
    cues = ("GPU available:", "`Trainer.fit`")

    def read(self, line: Line) -> bool:
        if not _BANNER.search(line.text):
            return False
        self.log.clock.first_epoch = 0
        return True

"""Ultralytics YOLO and YOLOv5: a bar for each epoch under a header, then a table of scores."""

import re

from pitboard.backends.logs.collected import LogState
from pitboard.backends.logs.formats import Format
from pitboard.backends.logs.line import Line
from pitboard.backends.logs.pairs import NUMBER, number
from pitboard.backends.logs.vocabulary import tidy

_EPOCH = re.compile(r" *(\d{1,6})/(\d{1,6}) +[\d.]{1,9}G? +([^:|]{1,400})(?::|$)")
_BATCH = re.compile(r"[ |](\d{1,9})/(\d{1,9})(?: |$)")
_HEADING = re.compile(r"\s*((?:Class +Images|classes +top1_acc) .{1,300}?)(?:: |$)")
_SCORES = re.compile(r"(?:^|\s)all +(\d.*)")
_NUMBER = re.compile(NUMBER)
_COUNTS = ("instances", "size", "labels", "targets", "img_size", "images")
_NAMES = {
    "p": "precision", "r": "recall", "map@.5": "map50", "map@0.5": "map50", "map@.5:.95": "map50_95",
    "map@0.5:0.95": "map50_95",
}  # fmt: skip


class Ultralytics(Format):
    name = "ultralytics"
    cues = ("GPU_mem", "Class Images", "top1_acc", "1/1 0.0G 0.0", "1/1 0G 0.0", "Validating")
    headline = ("val_map50_95", "val_map50", "val_top1_acc")
    order = 8  # before its bars are taken for any tqdm's

    def __init__(self, log: LogState) -> None:
        super().__init__(log)
        self.restart()

    def restart(self) -> None:
        self._losses: list[str] = []
        self._scores: list[str] = []
        self._headed = False
        self._due = False  # An epoch awaits its scores. Those after the last are of the best weights again.

    def read(self, line: Line) -> bool:
        taken = self._take(line)
        self.log.follow(self, self._due and self._headed)  # A row of scores has no word to be cued by.
        return taken

    def _take(self, line: Line) -> bool:
        text = line.text
        if "gpu_mem" in text.lower() and (words := text.split())[0] == "Epoch":
            self._losses = [tidy(word) for word in words[2:]]
        elif not self._losses:
            return False
        elif found := _EPOCH.match(text):
            return self._epoch(line, found)
        elif (found := _SCORES.search(text)) and self._scores:
            cells = found[1].split()
            if self._due and len(cells) == len(self._scores) and all(map(_NUMBER.fullmatch, cells)):
                values = {name: number(cell) for name, cell in zip(self._scores, cells, strict=True) if name}
                self.log.clock.at_epoch(self.log.clock.epoch or 0, ended=True)
                self.record(line, values, self.log.clock.epoch, "epoch")
                self._due = False
        elif found := _HEADING.match(text):
            self._scores, self._headed = _score_names(found[1].split()[1:]), True
        else:
            self._due = self._due and not text.startswith("Validating")
            return False
        return True

    def _epoch(self, line: Line, found: re.Match[str]) -> bool:
        cells, clock, epoch = found[3].split(), self.log.clock, int(found[1])
        if len(cells) != len(self._losses) or not all(map(_NUMBER.fullmatch, cells)):
            return False
        self._due, self._headed = self._due or epoch != clock.epoch, False
        clock.at_epoch(epoch, int(found[2]) + (epoch == 0 or clock.first_epoch == 0))
        if batch := _BATCH.search(line.text, found.end()):
            clock.at_step(int(batch[1]), int(batch[2]), per_epoch=True)
        values = {
            name if name.endswith("loss") else f"{name}_loss": number(cell)
            for name, cell in zip(self._losses, cells, strict=True)
            if name not in _COUNTS
        }
        self.record(line, values, epoch, "epoch", slot=epoch, weight=0.5)  # The bar shows running means.
        return True


def _score_names(words: list[str]) -> list[str]:
    """`Box(P R mAP50 mAP50-95)` may be followed by the same for masks or poses."""
    names, task = [], ""
    for word in words:
        if "(" in word:
            task, _, word = word.lower().partition("(")
        name = tidy(word.rstrip(":)"))
        prefix = "val_" if task in ("", "box") else f"val_{task}_"
        names.append("" if name in _COUNTS else prefix + _NAMES.get(name, name))
    return names

"""Any script's own `name=value`, `name: value` and `loss 0.31`."""

import re

from pitboard.backends.logs.formats import Format
from pitboard.backends.logs.ledger import Ledger
from pitboard.backends.logs.line import Line
from pitboard.backends.logs.pairs import Pair, Place, find_pairs, find_phase, find_place, in_phase
from pitboard.backends.logs.vocabulary import FALLING, RISING, goal_of, held_out, kind_of

_DUMP = re.compile(
    r"(?i)^\W{0,8}(?:\w+ )?(?:namespace\(|(?:args|arguments|config|configuration|cfg|options|opts"
    r"|settings|params|hparams|hyper-?parameters|flags|command|overriding)\b)|^(?:\+ |export |\* /)|\s--[a-z]"
)
_NOT_OURS = re.compile(r"wandb:|COMET |(?i:\W{0,8}(?:new best|best |sav(?:ing|ed) |load(?:ing|ed) |resum))")
_AMBIGUOUS = ("error", "err", "cost", "map", "return", "score", "precision")
_NUMBERS = str.maketrans("", "", "0123456789")


class Plain(Format):
    name = "plain"
    cues = (
        *("=.", ":.", ':".', ":'.", "=nan", ":nan", "=inf", "epoch", "step", "iter", "episode"),
        *("loss", "acc", "reward", "tensor("),
        # The short names also occur inside other words, so they count only with a value after them.
        *(
            name + sign
            for name in sorted((FALLING | RISING) - set(_AMBIGUOUS))
            if name.isalpha()
            for sign in ".=:"
        ),
        *("score.", "score=", "score:", "error.", "cost.", "return.", "map."),
    )
    order = 100
    general = True

    def __init__(self, log: Ledger) -> None:
        super().__init__(log)
        self._previous = ("", "", "")

    def read(self, line: Line) -> bool:
        text = line.text
        if _NOT_OURS.match(text) or self._echoes(line):
            return False
        place = find_place(text)
        pairs = find_pairs(text)
        if _DUMP.search(text) and not place.leads:
            place, dump = Place(), True
        else:
            dump = False
        if not self.log.work:
            for pair in pairs:
                if pair.whole and pair.signed and place.step is None:
                    self.log.clock.plan(pair.name, pair.value)
        if dump:
            return False
        phase = find_phase(text)
        if (
            phase == "train"
            and any(pair.name.startswith("train_") for pair in pairs)
            and "train_" not in text
        ):
            pairs = [_as_training(pair) for pair in pairs]
        pairs = [pair._replace(name=in_phase(pair.name, phase)) for pair in pairs] if phase else pairs
        if place.bare and phase not in (None, "train"):
            place = Place()  # a batch of the validation set, which is not a step of training
        return take(self, line, pairs, place)

    def _echoes(self, line: Line) -> bool:
        """The message before, again from a second logger or rank."""
        text, style, source = self._previous
        if line.text == text and (line.lead.translate(_NUMBERS) != style or line.source != source):
            return True
        self._previous = (line.text, line.lead.translate(_NUMBERS), line.source)
        return False


def take(owner: Format, line: Line, pairs: list[Pair], place: Place, time: float | None = None) -> bool:
    """Records those pairs that are metrics, and returns whether any certainly is."""
    clock = owner.log.clock
    counted = place.step is not None or place.epoch is not None
    sure, unsure = _sort(line, pairs, counted)
    if not (sure or place.leads or (counted and unsure and not place.bare)):
        place, counted = Place(), False
    if place.epoch is not None:
        clock.at_epoch(place.epoch, place.epochs, ended=bool(sure or unsure) and place.step is None)
    x, unit = None, place.unit
    if place.step is not None:
        per_epoch = True if place.bare and clock.epoch is not None and place.epoch is None else None
        x = clock.at_step(place.step, place.steps, per_epoch, unit)
    elif clock.epoch is not None and (sure or counted):
        clock.at_epoch(clock.epoch, ended=any(map(held_out, sure)))
        x, unit = clock.epoch, "epoch"
    if not counted and not sure:
        # Lines like these surround crashes too, so they are weak evidence that training goes on.
        owner.record(line, unsure, x, unit, trusted=False, time=time, weight=0.5)
        return any(
            owner.log.tracks[key].shown
            for name in unsure
            if (key := (owner.name, name, unit)) in owner.log.tracks
        )
    owner.record(line, sure, x, unit, every=not counted, time=time)
    grown = owner.record(line, unsure, x, unit, every=not counted, trusted=False, time=time)
    return bool(sure) or any(track.shown for track in grown)


def _sort(line: Line, pairs: list[Pair], counted: bool) -> tuple[dict[str, float], dict[str, float]]:
    """Those that are metrics for certain, and those that are if they go on to change."""
    kinds = [kind_of(pair.name) for pair in pairs]
    scored = [
        pair
        for pair, kind in zip(pairs, kinds, strict=True)
        if kind in ("min", "max")
        and (not pair.whole or (pair.name not in _AMBIGUOUS[:2] and (pair.signed or counted)))
    ]
    if not counted and (
        kinds.count("setting") > max(len(scored) - 1, 0) + bool(scored) or line.level in ("W", "E")
    ):
        return {}, {}
    if not scored and line.level in ("W", "E"):
        return {}, {}
    listed = len(pairs) == 1 and line.text.startswith((" ", "\t", '"', "'"))  # as in a dump of settings
    sure: dict[str, float] = {}
    unsure: dict[str, float] = {}
    for pair in scored:
        doubtful = listed or pair.whole or pair.name in _AMBIGUOUS or "setting" in kinds
        (unsure if doubtful and not counted else sure)[pair.name] = pair.value
    for pair, kind in zip(pairs, kinds, strict=True):
        if kind == "gauge" and (pair.signed or not pair.whole):
            (sure if counted and scored else unsure)[pair.name] = pair.value
        elif kind == "unknown" and not 1e9 < pair.value < 3e9:  # that would be a time
            # Indented and alone, it is one item of a structure that was printed.
            if listed and not counted:
                continue
            if (pair.signed and (counted or not pair.whole)) or (counted and scored and not pair.whole):
                (sure if counted and scored and pair.signed and not pair.whole else unsure)[pair.name] = (
                    pair.value
                )
    return sure, unsure


def _as_training(pair: Pair) -> Pair:
    """In `train Loss: 0.5 Acc: 0.7` the first word covers both."""
    if goal_of(pair.name) and "train" not in pair.name and not held_out(pair.name):
        return pair._replace(name=f"train_{pair.name}")
    return pair

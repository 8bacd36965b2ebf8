"""What simulated programs print, in the formats of the real ones. A script returns its exit code."""

import math
import random
import re
from collections.abc import Generator, Sequence
from typing import NamedTuple

from pitboard.backends.agent.trainers.liblinear.layout import STAGES
from pitboard.backends.demo.chance import drift


class ScriptStep(NamedTuple):
    """So many seconds in a phase, and then some output."""

    seconds: float
    text: str
    phase: str = "training"
    saved: int | None = None  # the number of a checkpoint


Script = Generator[ScriptStep, None, int]
GIB_A_VOLUME = 3.9
OUT_OF_MEMORY = """Traceback (most recent call last):
  File "train_brats.py", line 212, in <module>
    main()
  File "train_brats.py", line 164, in main
    outputs = inference(batch["image"].to(device))
  File "train_brats.py", line 97, in inference
    return sliding_window_inference(inputs, roi_size=(240, 240, 160), predictor=model)
RuntimeError: CUDA out of memory. Tried to allocate 2.20 GiB (GPU 0; {0:.2f} GiB total capacity; \
{1:.2f} GiB already allocated; 1.31 GiB free)
"""


def flag(command: Sequence[str], name: str, default: float) -> float:
    """Its last value on the command line, if that is a number which a program could use."""
    found = re.findall(rf"(?:^| ){name}[ =](\d{{0,6}}\.?\d{{1,9}}(?:e-?\d)?)(?= |$)", " ".join(command))
    return (float(found[-1]) if found else 0) or default


def brats(command: Sequence[str], start: int, cards: int, card_gib: float) -> Script:
    """MONAI's tutorial. A higher rate learns faster and less well, and a large batch does not fit."""
    swin = "swin" in " ".join(command)
    epochs, rate = int(flag(command, "--epochs", 300)), flag(command, "--lr", 1e-4)
    batch = max(1, int(flag(command, "--batch-size", 2)))
    steps, took = max(1, 388 // (batch * max(1, cards))), (0.62 if swin else 0.43) * batch
    haste, chance = min(4, max(0.2, rate / 1e-4)) ** 0.5, random.Random(f"{swin} {rate} {start}")
    ceiling, pace = (0.875 if swin else 0.84) - 0.03 * haste, (9 if swin else 14) / haste

    def learnt(epoch: float) -> float:
        return 1 - 0.75 * math.exp(-epoch / pace) - 0.25 * math.exp(-epoch / (3.5 * pace))

    yield ScriptStep(4, f"Loaded 388 training and 96 validation volumes; batch size {batch}\n", "starting")
    best, best_at = 0.0, 0
    for epoch in range(start + 1, epochs + 1):
        yield ScriptStep(0.2, f"----------\nepoch {epoch}/{epochs}\n")
        total = 0.0
        for step in range(1, steps + 1):
            loss = (0.97 - 0.84 * learnt(epoch - 1 + step / steps)) * (1 + 0.07 * chance.gauss(0, 1))
            seconds, total = took * chance.uniform(0.95, 1.08), total + loss
            yield ScriptStep(seconds, f"{step}/{steps}, train_loss: {loss:.4f}, step time: {seconds:.4f}\n")
        yield ScriptStep(0.1, f"epoch {epoch} average loss: {total / steps:.4f}\n")
        if cards and batch * GIB_A_VOLUME > card_gib:
            yield ScriptStep(3, OUT_OF_MEMORY.format(card_gib, card_gib - 1.9), "validating")
            return 1
        dice = ceiling * learnt(epoch) * (1 + chance.gauss(0, 0.008 + 0.05 * (1 - learnt(epoch))))
        best, best_at = max((best, best_at), (dice, epoch))
        parts = f"tc: {dice * 1.06:.4f} wt: {dice * 1.14:.4f} et: {dice * 0.8:.4f}"
        text = f"current epoch: {epoch} current mean dice: {dice:.4f} {parts}\n"
        yield ScriptStep(6, f"{text}best mean dice: {best:.4f} at epoch: {best_at}\n", "validating", epoch)
    return 0


def classifier(command: Sequence[str], start: int) -> Script:
    """timm's train.py."""
    epochs, rate = int(flag(command, "--epochs", 90)), flag(command, "--lr", 0.05)
    chance, batches = random.Random(start), 250
    yield ScriptStep(3, f"Scheduled epochs: {epochs} (epochs + cooldown_epochs).\n", "starting")
    for epoch in range(start, epochs):
        now = rate * (1 + math.cos(math.pi * epoch / epochs)) / 2
        for batch in range(0, batches, 10):
            mean = 0.9 + 3.7 * math.exp(-(epoch + batch / batches) / 16)
            took = chance.uniform(0.4, 0.46)
            yield ScriptStep(
                took * 10,
                f"Train: {epoch} [{batch:4}/{batches} ({batch / batches:4.0%})]  "
                f"Loss: {mean + chance.gauss(0, 0.09):.2f} ({mean:.2f})  "
                f"Time: {took:.3f}s, {64 / took:7.2f}/s  (0.430s,  148.84/s)  LR: {now:.3e}  "
                "Data: 0.011 (0.014)\n",
            )
        right = 79 * (1 - math.exp(-(epoch + 1) / 13)) + chance.gauss(0, 0.7)
        values = {"Loss": mean + 0.15, "Acc@1": right, "Acc@5": 100 - (100 - right) ** 2 / 110}
        figures = "  ".join(f"{name}: {value:7.3f} ({value:7.3f})" for name, value in values.items())
        yield ScriptStep(7, f"Test: [  39/39]  Time: 0.170 (0.181)  {figures}\n", "validating", epoch + 1)
    return 0


def anything(command: Sequence[str], start: int) -> Script:
    """For any other command. It does best at a rate of 3e-4: a lower one is slow, and a higher noisy."""
    epochs, seed = int(flag(command, "--epochs", 200)), flag(command, "--seed", 0)
    decades = max(-2, min(2, math.log10(flag(command, "--lr", 3e-4) / 3e-4)))
    chance, pace = random.Random(start + seed + decades), max(1, epochs) / 200 / 2**decades
    yield ScriptStep(0.5, "This output is simulated; nothing was run.\n", "starting")
    for epoch in range(start + 1, epochs + 1):
        floor, noisy = 0.12 + 0.3 * abs(decades), 1 + 4 * max(0, decades)
        loss = (floor + 2.2 * math.exp(-epoch / 22 / pace)) * math.exp(chance.gauss(0, 0.04 * noisy))
        accuracy = 0.96 - 0.1 * abs(decades) - 0.74 * math.exp(-epoch / 18 / pace)
        accuracy += 0.01 * noisy * drift(epoch / 2, seed, decades) - 0.004 * (seed % 3)
        yield ScriptStep(
            1, f"epoch {epoch}/{epochs} loss={loss:.4f} val_accuracy={accuracy:.4f}\n", saved=epoch
        )
    return 0


def for_command(command: Sequence[str], start: int, cards: int, card_gib: float) -> Script:
    line = " ".join(command).lower()
    if "brats" in line:
        return brats(command, start, cards, card_gib)
    return classifier(command, start) if "resnet" in line else anything(command, start)


def liblinear(cost: float, tolerance: float, nodes: int) -> Script:
    """Its phases are the stages of the job."""

    def stage(name: str) -> ScriptStep:
        return ScriptStep(0, f"pitboard: stage {STAGES.index(name) + 1} of {len(STAGES)}: {name}\n", name)

    for name, seconds in (("machinefile", 1), ("split", 6), ("build", 4)):
        yield stage(name)
        yield ScriptStep(seconds, "", name)
    yield stage("train")
    yield ScriptStep(3, "#instance = 19264097, #feature = 29890095\n", "train")
    chance, first = random.Random(f"{cost}"), 4.1e6 * cost
    gradient, floor, excess, iteration = first, 5.2e6 * cost, 8.1e6 * cost, 0
    while gradient > first * tolerance / 2 and iteration < 1000:
        iteration, gain, rounds = iteration + 1, excess * chance.uniform(0.1, 0.2), chance.randint(6, 19)
        yield ScriptStep(
            rounds * 2.4 / nodes,
            f"iter {iteration:2} act {gain:.3e} pre {gain * 0.93:.3e} delta {41 + 3 * iteration:.3e} "
            f"f {floor + excess:.3e} |g| {gradient:.3e} CG {rounds:3}\n",
            "train",
        )
        gradient, excess = gradient * math.exp(chance.gauss(-0.125, 0.16)), excess - gain
    yield stage("predict")
    yield ScriptStep(8, "Accuracy = 89.9872% (673461/748396)\n", "predict")
    yield stage("fetch")
    yield ScriptStep(2, "", "fetch")
    return 0

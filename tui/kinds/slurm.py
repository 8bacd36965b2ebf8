"""A job under Slurm: its id, its forecast, and its nodes' cards while its details are shown."""

import time
from collections.abc import Iterator, Sequence

from textual.strip import Strip

from pitboard.backends.model import units
from pitboard.backends.model.host import Host
from pitboard.backends.model.job import Job
from pitboard.backends.model.slurm import NodeCard, moment
from pitboard.tui.kinds.kind import KindScreen
from pitboard.tui.look import LOOK
from pitboard.tui.widgets.meter import meter
from pitboard.tui.widgets.outside_text import ink, line_of
from pitboard.tui.widgets.sheet import field


def _card_line(card: NodeCard, width: int) -> Strip:
    place = ink(f"{card.node.ljust(width)} {card.index} ")
    if card.error:
        return place + ink(card.error, LOOK.danger)
    figures = [
        units.whole(card.utilization, "%").rjust(4),
        units.share(card.memory_used, card.memory_total),
        units.whole(card.temperature, "°"),
        units.whole(card.power, "W"),
    ]
    use = meter(card.utilization and card.utilization / 100, 10)
    return line_of(place, use, " ", ink("  ".join(figures)), f"  {card.name or ''}")


class SlurmScreen(KindScreen):
    def host_label(self, job: Job) -> str | None:
        return (
            f"{job.host} {job.slurm.id.partition('[')[0].rstrip('_')}" if job.slurm and job.slurm.id else None
        )

    def note(self, job: Job) -> str | None:
        starts, now = job.slurm and job.slurm.starts, time.time()
        return (
            f"until ~{moment(starts, now)}, {job.note}"
            if starts and starts > now and job.state == "waiting"
            else None
        )

    def state_lines(self, job: Job) -> Iterator[Strip]:
        if slurm := job.slurm:
            place = [slurm.partition and f"in {slurm.partition}", slurm.node_list and f"on {slurm.node_list}"]
            named = " ".join(filter(None, [f"job {slurm.id or units.DASH}", *place]))
            facts = [named, slurm.by_hand and "submitted by hand", slurm.reason, slurm.forecast(time.time())]
            yield field("Slurm", ", ".join(each for each in facts if each))

    def place_lines(self, job: Job, hosts: Sequence[Host]) -> Iterator[Strip]:
        if not (slurm := job.slurm):
            return
        width = max((len(card.node) for card in slurm.cards), default=0)
        for index, card in enumerate(slurm.cards):
            yield field("" if index else "GPUs", _card_line(card, width))
        if slurm.cards_error:
            yield field("" if slurm.cards else "GPUs", ink(slurm.cards_error, LOOK.warning))
        if slurm.outputs and job.started:
            yield field("Output", ", ".join(slurm.outputs))

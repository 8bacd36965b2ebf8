"""Every reading of the selected host or GPU, and the history of its use."""

import math
from collections.abc import Iterator

from textual.strip import Strip

from pitboard.backends.model import units
from pitboard.backends.model.host import Figures, Gpu
from pitboard.backends.model.process import STRANDED_HINT
from pitboard.tui.keyboard.hints import key_now
from pitboard.tui.look import LOOK
from pitboard.tui.panes.hosts import Item
from pitboard.tui.widgets.chart import Chart, Plot, PlotLine
from pitboard.tui.widgets.meter import meter
from pitboard.tui.widgets.outside_text import ink, line_of, tinted
from pitboard.tui.widgets.sheet import Sheet, field

NEARLY_FULL = 0.9


def _use(percent: float | None) -> Strip:
    return line_of(meter(percent and percent / 100, 12), " ", ink(units.whole(percent, "%")))


def _filled(used: int | None, total: int | None, after: str = "") -> Strip:
    share = used / total if used is not None and total else None
    style = LOOK.warning if (share or 0) >= NEARLY_FULL else LOOK.busy
    return line_of(meter(share, 12, style), " ", ink(units.share(used, total)), f"  {after}")


def _host_lines(figures: Figures) -> Iterator[Strip]:
    wait = f"  of {figures.cpus}, I/O wait {units.whole(figures.iowait_percent, '%')}"
    yield field("CPU", line_of(_use(figures.cpu_percent), wait))
    yield field("RAM", _filled(figures.memory_used, figures.memory_total))
    yield field("Swap", _filled(figures.swap_used, figures.swap_total) if figures.swap_total else "none")
    for index, disk in enumerate(figures.disks):
        yield field("" if index else "Disks", _filled(disk.used, disk.total, disk.path))
    yield field("Disk I/O", f"read {units.rate(figures.disk_read)}, write {units.rate(figures.disk_write)}")
    yield field("Network", f"in {units.rate(figures.network_in)}, out {units.rate(figures.network_out)}")
    yield field("Driver", figures.gpu_error or figures.driver or "no NVIDIA driver")


def _gpu_lines(gpu: Gpu) -> Iterator[Strip]:
    yield field("Card", f"{gpu.name or units.DASH}  {gpu.uuid or ''}")
    if gpu.mig:
        yield field("MIG", "split into instances, so --gpus passes it over and its use is not reported")
    yield field("Use", _use(gpu.utilization))
    yield field("Memory", _filled(gpu.memory_used, gpu.memory_total))
    if gpu.shared_memory:
        yield field("", "shared: the card has none of its own, so this is the host's RAM")
    if gpu.stranded_memory:
        held = ink(f"! {units.size(gpu.stranded_memory)} of it is held by no live process", LOOK.warning)
        yield field("", line_of(held, f"; {STRANDED_HINT}"))
    power = f"{units.whole(gpu.power, ' W')} of {units.whole(gpu.power_limit, ' W')}"
    yield field("Power", f"{power}, {units.whole(gpu.temperature, ' °C')}, fan {units.whole(gpu.fan, '%')}")
    yield field(
        "Clocks", f"SM {units.whole(gpu.clock_sm, ' MHz')}, memory {units.whole(gpu.clock_memory, ' MHz')}"
    )
    throttle = units.DASH if gpu.throttle is None else ", ".join(gpu.throttle) or "none"
    yield field("Throttling", ink(throttle, LOOK.warning if gpu.throttle else LOOK.text))
    errors = f"{units.whole(gpu.ecc_corrected)} corrected, {units.whole(gpu.ecc_uncorrected)} uncorrected"
    yield field("ECC", ink(errors, LOOK.danger if gpu.ecc_uncorrected else LOOK.text))
    if not gpu.processes:
        yield field("Processes", "none" if gpu.processes_known else units.DASH)
    for index, process in enumerate(gpu.processes):
        facts = ink(f"{process.pid}  {process.user or units.DASH}  {units.size(process.memory)}  ")
        job = ink(process.job or "", LOOK.accent) + ink(
            "" if process.rank is None else f" rank {process.rank}"
        )
        yield field("" if index else "Processes", line_of(facts, job, f"  {(process.command or '')[:80]}"))


class HostDetailsPane(Sheet):
    indent = 12

    def update(self, item: Item | None, now: float) -> None:
        if item is None:
            self.show([], "Select a host.")
            return
        host, gpu = item.host, item.gpu
        self.caption(f"{host.name} · GPU {gpu.index}" if gpu else host.name)
        lines = [] if host.at is None else list(_gpu_lines(gpu) if gpu else _host_lines(host.figures))
        if host.is_stale(now) or (gpu and gpu.error):
            lines = [tinted(line, LOOK.stale) for line in lines]
        if gpu and gpu.error:
            lines.insert(0, field("Fault", ink(gpu.error, LOOK.danger)))
        if problem := host.problem:
            hint = field("Try", ink("; ".join(filter(None, [problem.hint, f"{key_now('r')} tries again"]))))
            lines[:0] = [field("Unreachable", ink(problem.message, LOOK.danger)), hint]
        self.show(lines, "Connecting…")


class GpuHistoryPane(Chart):
    def update(self, item: Item | None) -> None:
        self.caption("GPU use")
        gpus = () if item is None else [item.gpu] if item.gpu else item.host.figures.gpus
        end = item.host.at or 0 if item else 0
        lines = [
            PlotLine(
                f"{gpu.index} {gpu.short_name}",
                [end - age for age in range(len(gpu.history) - 1, -1, -1)],
                [math.nan if use is None else use for use in gpu.history],
                colour=gpu.index,
            )
            for gpu in gpus
        ]
        start = end - max([60, *(len(gpu.history) for gpu in gpus)])
        plot = Plot("history", lines, "date", "percent", x_range=(start, end), y_range=(0, 100))
        self.show(plot, "No GPU readings.")

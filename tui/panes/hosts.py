"""Hosts, each followed by its GPUs."""

from typing import NamedTuple

from textual.binding import Binding
from textual.strip import Strip

from pitboard.backends.model import units
from pitboard.backends.model.host import Gpu, Host
from pitboard.backends.model.slurm import Partition
from pitboard.backends.model.snapshot import Snapshot
from pitboard.tui.keyboard.hints import key_now
from pitboard.tui.keyboard.keys import action_keys
from pitboard.tui.layout import VAST
from pitboard.tui.look import LOOK
from pitboard.tui.widgets.meter import meter
from pitboard.tui.widgets.outside_text import ink, line_of
from pitboard.tui.widgets.sparkline import sparkline
from pitboard.tui.widgets.table import Column, Table, TableRow

HOT = 85  # °C; most cards slow down soon after
HISTORY = 60  # seconds in the row's sparkline


class Item(NamedTuple):
    host: Host
    gpu: Gpu | None = None
    trouble: str | None = None  # a row for GPUs that cannot be listed
    partition: Partition | None = None


def _figure(label: str, value: str, high: bool = False) -> Strip:
    return line_of(f"{label} ", ink(value + "!" * high, LOOK.warning if high else LOOK.text))


def _host_figures(host: Host) -> list[Strip]:
    figures = host.figures
    parts = [
        _figure("cpu", units.whole(figures.cpu_percent, "%").rjust(4)),
        _figure("ram", units.share(figures.memory_used, figures.memory_total)),
        _figure("wait", units.whole(figures.iowait_percent, "%"), (figures.iowait_percent or 0) >= 20),
    ]
    if host.hourly_cost:
        parts.append(ink(f"{units.dollars(host.hourly_cost)}/h", LOOK.warning))
    if figures.swap_used:
        parts.append(_figure("swap", units.share(figures.swap_used, figures.swap_total)))
    for label, first, second in (
        ("disk", figures.disk_read, figures.disk_write),
        ("net", figures.network_in, figures.network_out),
    ):
        parts.append(_figure(label, units.rate(None if first is None else first + (second or 0)).rjust(6)))
    return parts


def _users(gpu: Gpu) -> list[Strip]:
    """Who has the card, then what is holding it back."""
    living = [each for each in gpu.processes if each.user or not gpu.stranded_memory]
    others = dict.fromkeys(each.user or f"pid {each.pid}" for each in living if not each.job)
    names = [*(ink(name, LOOK.accent) for name in gpu.jobs), *(ink(name, LOOK.muted) for name in others)]
    alarms = [*(gpu.throttle or ()), *(["ECC errors"] if gpu.ecc_uncorrected else [])]
    alarms += ["stranded"] if gpu.stranded_memory else []
    names = [*[ink("MIG", LOOK.muted)] * gpu.mig, *names]
    # The first part is always shown, so on a card with no owner it is the alarm.
    first = names[:1] or ([line_of("free" * gpu.free)] if gpu.free or not alarms else [])
    return [*first, *(ink(f"! {alarm}", LOOK.warning) for alarm in alarms), *names[1:]]


def _memory(gpu: Gpu) -> Strip:
    return line_of("shared " * gpu.shared_memory, ink(units.share(gpu.memory_used, gpu.memory_total)))


def _gpu_cells(gpu: Gpu, roomy: bool) -> dict[str, Strip]:
    hot = (gpu.temperature or 0) >= HOT
    return {
        " ": meter(gpu.utilization and gpu.utilization / 100, 10),
        "USE": ink(units.whole(gpu.utilization, "%").rjust(4)),
        "MEMORY": _memory(gpu),
        "TEMP": ink(units.whole(gpu.temperature, "°!" if hot else "° "), LOOK.danger if hot else LOOK.text),
        "POWER": ink(units.whole(gpu.power, "W")),
        "FAN": ink(units.whole(gpu.fan, "%")),
        "CLOCK": ink(units.whole(gpu.clock_sm, " MHz")),
        "LAST MIN": ink(sparkline(gpu.history[-HISTORY:], HISTORY if roomy else 10, 0, 100), LOOK.busy),
    }


class HostsPane(Table[Item]):
    BINDINGS = [
        Binding("enter", "app.tab('hosts')", "Details"),
        Binding("i", "app.inspect('doctor')", "Doctor"),
        Binding("p", "app.inspect('processes')", "Processes"),
        *action_keys("host"),
    ]
    columns = (
        Column("HOST", widest=30),
        Column(" ", 2),
        Column("USE", right=True),
        Column("MEMORY", right=True),
        Column("TEMP", 1, right=True),
        Column("POWER", 1, right=True),
        Column("FAN", 4, right=True),
        Column("CLOCK", 5, right=True),
        Column("LAST MIN", 3, widest=HISTORY),
    )
    _now = 0.0
    _roomy = False

    def update(self, snapshot: Snapshot) -> None:
        self._now = snapshot.now
        items = []
        for host in snapshot.hosts:
            items += [Item(host), *(Item(host, gpu) for gpu in host.figures.gpus)]
            if host.figures.gpu_error:
                items.append(Item(host, trouble=host.figures.gpu_error))
            if cluster := host.figures.slurm:
                items += [Item(host, partition=each) for each in cluster.partitions]
                items += [Item(host, trouble=cluster.error)] * bool(cluster.error)
        if self._roomy != (roomy := self.size.width >= VAST[0]):
            self._roomy = roomy
            self._widths.clear()
        # Spare width goes to names before more figures.
        self.shortest_remark = 40 if roomy else max(11, self.size.width - 76)
        alone = len(items) == 1
        self.banner = (
            line_of(" No GPU here. ", ink(key_now("A"), LOOK.key), " adds a host from your SSH config.")
            if alone
            else None
        )
        self.caption("Hosts")
        self.show(items)

    def key_of(self, item: Item) -> tuple[str, int | str | None]:
        return (
            item.host.name,
            item.gpu.index if item.gpu else item.partition.name if item.partition else item.trouble,
        )

    def belongs_above(self, item: Item) -> bool:
        return bool(item.gpu or item.trouble or item.partition)

    def words_of(self, item: Item) -> str:
        return f"{item.host.name}  " * (item.gpu is not None) + super().words_of(item)

    def row_of(self, item: Item) -> TableRow:
        host, gpu = item.host, item.gpu
        stale = host.is_stale(self._now)
        if item.trouble:
            label = "  GPUs" if item.trouble == host.figures.gpu_error else "  Slurm"
            return TableRow({"HOST": line_of(label)}, [ink(f"✗ {item.trouble}", LOOK.danger)], stale)
        if partition := item.partition:
            first, *rest = partition.figures
            figures = [ink(first, LOOK.good if partition.gpus_free else LOOK.text), *map(line_of, rest)]
            return TableRow({"HOST": line_of("  ", ink(partition.label))}, figures, stale)
        if gpu:
            name = {"HOST": line_of(f"  {gpu.index} ", ink(gpu.short_name))}
            if gpu.error:
                return TableRow(name, [ink(f"✗ {gpu.error}", LOOK.danger)], stale)
            return TableRow(name | _gpu_cells(gpu, self._roomy), _users(gpu), stale)
        name = {"HOST": ink(host.name, LOOK.strong)}
        age = f"{units.duration(self._now - host.at)} old" if stale and host.at else ""
        if host.problem:
            return TableRow(name, [ink(f"✗ {f'{age} · ' if age else ''}{host.problem}", LOOK.danger)])
        if host.at is None:
            return TableRow(name, [line_of("connecting…")])
        return TableRow(name, [*([ink(age)] if age else []), *_host_figures(host)], stale)

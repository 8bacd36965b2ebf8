"""The curves of one run or of several, and GPU use on the same axis."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from textual.binding import Binding

from pitboard.backends.model.chain import AXES, GPU_USE, Axis, Chain
from pitboard.tui.keyboard.hints import key_now
from pitboard.tui.look import LOOK
from pitboard.tui.panes.metrics import MetricsPane
from pitboard.tui.widgets.chart import Chart, Plot, PlotLine
from pitboard.tui.widgets.plot import XKind

X_KINDS: dict[Axis, XKind] = {"step": "number", "time": "duration", "dollars": "dollars"}
NO_AXIS: dict[Axis, str] = {
    "step": "There are no steps to plot this against.",
    "time": "This log has no times.",
    "dollars": "There is no price for this run. An EC2 host has one; for another, set hourly_cost in its "
    "config.",
}


def foremost(order: Sequence[int], chosen: int | None) -> dict[int, int]:
    """The colour of each run to draw, by its place. With too few colours: the best, and the chosen one."""
    count = len(LOOK.series)
    drawn = list(dict.fromkeys([*order[: count - 1], *([] if chosen is None else [chosen]), *order]))[:count]
    colours: dict[int, int] = {}
    for place in drawn:  # Its own colour if that is free, so that a run keeps it as the ranks change.
        colours[place] = next(
            each % count for each in range(place, place + count) if each % count not in colours.values()
        )
    return dict(sorted(colours.items()))


def plot_of(
    chains: Sequence[Chain],
    metrics: Sequence[str],
    axis: Axis,
    target: float | None = None,
    colours: Mapping[int, int] | None = None,
) -> Plot | None:
    lines, first = [], None
    marks: list[tuple[float, str]] = []
    for place, number in (colours or {each: each for each in range(len(chains))}).items():
        chain = chains[place]
        for metric in metrics:
            if (curve := chain.curve(metric, axis)) and curve.y:
                label = " ".join(
                    [chain.name] * (len(chains) > 1) + [metric] * (len(metrics) > 1 or len(chains) == 1)
                )
                lines.append(PlotLine(label, curve.x, curve.y, colour=number if len(metrics) == 1 else None))
                marks = marks or list(curve.joins if len(chains) == 1 else ())
                first = first or next(iter(chain.series(metric)), None)
    if not lines:
        return None
    if target is not None:
        lines.append(PlotLine("target", [0], [target], reference=True))
    percent = list(metrics) == [GPU_USE]
    return Plot(
        key=(tuple(chain.name for chain in chains), tuple(metrics[:1]), axis),
        lines=lines,
        x_kind=X_KINDS[axis],
        y_kind="percent" if percent else "number",
        x_label=first.unit if first and axis == "step" else "",
        log_scale=bool(first and first.log_scale),
        marks=marks,
        y_range=(0, 100) if percent else None,
    )


class CurvesPane(Chart):
    about_a_job = keeps_smoothing = True
    BINDINGS = [
        Binding("down,j", "metric(1)", "Metric", key_display="↑↓"),
        Binding("up,k", "metric(-1)", "Previous metric", show=False),
        Binding("x", "axis", "X axis", tooltip="Step, time or dollars"),
        Binding("space", "overlay", "Overlay", tooltip="Keep this metric on the chart"),
        Binding("E", "app.export", "Export", tooltip="Write the series to a CSV or JSON file"),
    ]

    def __init__(self, metrics: MetricsPane, gpu_use: Chart) -> None:
        super().__init__(id="curves")
        self.axis: Axis = "step"
        self.chains: Sequence[Chain] = ()
        self._metrics, self._gpu_use = metrics, gpu_use
        self._shown: object = None

    @property
    def window(self) -> int:
        """How many points the smoothing amounts to: 5, 19 or 199."""
        return round((1 + self._smoothing) / (1 - self._smoothing)) | 1

    @property
    def has_gpu_use(self) -> bool:
        return any(GPU_USE in chain.metrics for chain in self.chains)

    def update(
        self,
        chains: Sequence[Chain],
        empty: str,
        target: tuple[str, float] | None = None,
        current: int | None = 0,
        colours: Mapping[int, int] | None = None,
    ) -> None:
        """The metrics beside it have the figures of the `current` chain. Those with `colours` are drawn."""
        self.chains = chains
        self._metrics.update(chains, current)
        chosen = self._metrics.chosen()
        names = " → ".join(leg.name for leg in chains[0].legs[-3:]) if len(chains) == 1 else ""
        self.caption(
            " · ".join(filter(None, [names, *chosen[:1], f"by {self.axis}" * (self.axis != "step")]))
            or "Curves"
        )
        # Runs are replaced, never changed, so the same objects mean the same picture.
        runs = [leg.run for chain in chains for leg in chain.legs]
        empty = chains[0].legs[-1].why_no_curves() if chains and not chosen else empty
        shown = [id(run) for run in runs], chosen, self.axis, target, empty, colours
        if shown == self._shown:
            return
        self._shown, self._runs = shown, runs
        level = target[1] if target and target[0] in chosen else None
        no_axis = f"{NO_AXIS[self.axis]} {key_now('x')} changes the axis."
        placeholder = no_axis if chosen else empty
        plot = plot_of(chains, chosen, self.axis, level, colours)
        use = plot_of(chains, [GPU_USE], self.axis, None, colours)
        if plot and use:  # One above the other, so they must cover the same stretch.
            ends = [
                end
                for line in [*plot.lines, *use.lines]
                if not line.reference
                for end in (min(line.x), max(line.x))
            ]
            plot = replace(plot, x_range=(min(ends), max(ends)))
            use = replace(use, x_range=plot.x_range, marks=plot.marks)
        self.show(plot, placeholder)
        self._gpu_use.caption(GPU_USE)
        self._gpu_use.show(use, no_axis)

    def action_metric(self, count: int) -> None:
        self._metrics.action_move(count)

    def action_smooth(self) -> None:
        super().action_smooth()
        self._metrics.action_move(0)  # The ranking follows.

    def action_overlay(self) -> None:
        self._metrics.action_mark()

    def action_axis(self) -> None:
        self.axis = AXES[(AXES.index(self.axis) + 1) % len(AXES)]
        self._metrics.action_move(0)

"""MPI LIBLINEAR: its forms, and its stages in the jobs table and the details."""

from collections.abc import Iterator

from rich.style import Style
from textual.binding import Binding
from textual.strip import Strip

from pitboard.backends.model.job import Job
from pitboard.backends.model.run import Run
from pitboard.backends.model.stage import Stage
from pitboard.tui.kinds.kind import KindScreen, MakeForm, RowCells
from pitboard.tui.look import LOOK
from pitboard.tui.widgets.outside_text import ink, line_of
from pitboard.tui.widgets.sheet import field


def _look(stage: Stage) -> tuple[str, Style]:
    return {
        "running": ("●", LOOK.busy),
        "done": ("✓", LOOK.good),
        "reused": ("✓", LOOK.good),
        "failed": ("✗", LOOK.danger),
        "stopped": ("■", LOOK.muted),
        "skipped": ("-", LOOK.muted),
    }.get(stage.state, ("·", LOOK.muted))


class LiblinearScreen(KindScreen):
    keys = (
        Binding(
            "asterisk",
            "act('launch', 'liblinear')",
            "Launch MPI LIBLINEAR",
            show=False,
            key_display="*",
            id="launch_liblinear",
            tooltip="Split a LIBSVM file over hosts, train and predict",
        ),
    )

    def forms(self) -> dict[str, MakeForm]:
        from pitboard.tui.kinds.liblinear import forms  # not for the first frame

        return {
            "launch": forms.LiblinearLaunchForm,
            "increment": forms.LiblinearIncrementForm,
            "prepare": forms.PrepareForm,
        }

    def remark(self, job: Job, run: Run) -> Strip | None:
        """The stages, except while the solver's own figures say more."""
        stage = next((each for each in job.stages if each.state == "running"), None)
        if stage is None or (stage.name == "train" and run.digest.progress):
            return None
        marks = line_of(*(ink(*_look(each)) for each in job.stages))
        detail = stage.detail or ("loading the shards" if stage.name == "train" else "")
        return line_of(marks, " ", ink(stage.name, LOOK.strong), f"  {detail}" if detail else "")

    def figures(self, job: Job, run: Run, usual: RowCells) -> RowCells:
        accuracy = run.digest.facts.get("accuracy")
        if not (job.over and run.digest.format == "liblinear" and isinstance(accuracy, float)):
            return usual
        return usual | {"METRIC": line_of("accuracy ", ink(f"{accuracy:g}%", LOOK.good))}

    def state_lines(self, job: Job) -> Iterator[Strip]:
        if job.stages:
            parts: list[Strip | str] = []
            for stage in job.stages:
                symbol, style = _look(stage)
                name = ink(stage.name, LOOK.muted if stage.state in ("waiting", "skipped") else LOOK.text)
                parts += [ink(f"{symbol} ", style), name, "  "]
            for state in ("reused", "skipped"):
                if names := [stage.name for stage in job.stages if stage.state == state]:
                    parts.append(ink(f"({', '.join(names)} {state}) ", LOOK.muted))
            yield field("Stages", line_of(*parts))
        if job.model:
            yield field("Model", f"{job.host}:{job.model}")

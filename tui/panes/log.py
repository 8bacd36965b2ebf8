"""The log of the selected job, or of an opened file."""

from pitboard.backends.model.curves import Failure
from pitboard.backends.model.problem import Problem
from pitboard.backends.model.run import Run
from pitboard.tui.widgets.log_view import LogView
from pitboard.tui.widgets.meter import meter


class LogPane(LogView):
    about_a_job = True

    def update(self, name: str | None, run: Run, empty: str) -> None:
        parts = [name, "log"] if name else ["Log"]
        if run.path and run.read < 1 and (run.read or run.tail_only):
            bar = f"{meter(run.read, 10).text} {run.read:.0%}"
            parts.append(f"{'only the end is here yet,' if run.tail_only else ''} reading {bar}".strip())
        if run.problem:
            parts.insert(1, f"! not up to date: {run.problem.hint or run.problem.message}")
        self.caption(" · ".join(parts))
        self.open(run.path, str(run.problem or empty), run.restarts)

    def go_to_cause(self, failure: Failure | None, run: Run) -> None:
        if failure is None:
            raise Problem(
                "no failure was found in this log" if run.read >= 1 else "the log is still being read"
            )
        if failure.line is None:
            raise Problem(f"no line of the log shows the cause: {failure.message}", failure.hint)
        if run.tail_only:
            raise Problem("the log is still being fetched", "try again in a moment")
        self.go_to_line(failure.line)

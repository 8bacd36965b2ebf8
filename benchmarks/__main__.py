"""Runs the rows that are named, or all but the soak, and prints each against its target."""

import argparse
import re
import signal
import sys
import tempfile
import traceback
from pathlib import Path

from benchmarks import (
    charting,
    copying,
    finished_jobs,
    keys,
    many_jobs,
    ordinary_log,
    reading,
    scalars,
    slurm_queue,
    soaking,
    starting,
    watching,
)
from benchmarks.stage import HERE, Stage

ROWS = {
    row.__name__.replace("_", "-"): row
    for row in (
        *(starting.start, watching.one_host, watching.many_hosts, reading.big_log, reading.search),
        *(keys.follow, reading.parse, charting.chart, keys.prices, keys.slow_link, finished_jobs.jobs),
        *(many_jobs.sweeps, ordinary_log.ordinary_log, scalars.events, scalars.first_chart),
        *(copying.pull, copying.push, slurm_queue.slurm_queue, soaking.soak),
    )
}
PAGE = HERE.parent / "docs/speed.md"
HEADER = "| Work | pitboard | Against | Ratio | Target | |\n|---|---|---|---|---|---|\n"
TABLE = re.compile(re.escape(HEADER) + r"((?:\|.*\n)*)")


def _line(cells):
    return f"| {' | '.join(cells)} |\n"


def _write(verdicts):
    """Lines that were not measured this time stay as they are."""
    page = PAGE.read_text(encoding="utf-8")
    table = TABLE.search(page)
    lines = {line.split(" | ")[0][2:]: line for line in table[1].splitlines(keepends=True)}
    lines |= {verdict.work: _line(verdict.cells()) for verdict in verdicts}
    ordered = sorted(lines.values(), key=lambda line: line.startswith("| Ten times"))
    PAGE.write_text(page[: table.start(1)] + "".join(ordered) + page[table.end(1) :], encoding="utf-8")


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(ROWS))
    parser.add_argument("--write", action="store_true", help="put the results in docs/speed.md")
    parser.add_argument("--product", type=Path, default=HERE.parent / ".venv-bench", metavar="VENV")
    parser.add_argument("--release", type=Path, default=HERE.parent / ".venv-release", metavar="VENV")
    parser.add_argument("--peers", type=Path, default=HERE.parent / ".venv-peers", metavar="VENV")
    arguments = parser.parse_args()
    if unknown := set(arguments.rows) - set(ROWS):
        parser.error(f"there is no row {', '.join(unknown)}; choose from {', '.join(ROWS)}")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that what was started is ended
    verdicts, failed = [], []
    print(HEADER, end="", flush=True)
    with tempfile.TemporaryDirectory(prefix="pitboard-bench-") as folder:
        stage = Stage(arguments.product, arguments.release, arguments.peers, Path(folder))
        for name in arguments.rows or [name for name in ROWS if name != "soak"]:
            try:
                for verdict in ROWS[name](stage):
                    verdicts.append(verdict)
                    print(_line(verdict.cells()), end="", flush=True)
            except Exception:
                traceback.print_exc()
                failed.append(name)
    if arguments.write:
        _write(verdicts)
    if failed:
        print(f"Could not be measured: {', '.join(failed)}", file=sys.stderr)
    return int(bool(failed) or not all(verdict.met for verdict in verdicts))


sys.exit(main())

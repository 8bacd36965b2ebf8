"""How soon a key shows in a long list of jobs."""

import json
import re
import shutil
import time
from pathlib import Path

from benchmarks.usage import until_quiet
from benchmarks.verdict import Verdict, p95

SWEEPS, RUNS, KEYS = 20, 10, 60
# Every job's command holds this, so that no letter of it makes the list any shorter.
WORD = "zq" + "bcdfghjkmp" * 3
TRAIN = 'BEGIN { srand(seed); for (i = 1; i <= 500; i++) print "step " i "/500 loss=" 1 / i + rand() / 20 }'


def _fill(stage, env):
    """One sweep really runs, and the others are copies of it."""
    seeds = ",".join(map(str, range(RUNS)))
    launch = ("launch", "--json", "--name", "sweep0", "--each", f"seed={seeds}", "--")
    script = f"awk -v seed={{seed}} '{TRAIN}'"
    for job in json.loads(stage.command(env, *launch, "sh", "-c", script, WORD)[1]):
        stage.command(env, "wait", job["id"])
    jobs = Path(env["HOME"], ".local/state/pitboard/jobs")
    for run, first in enumerate(sorted(jobs.iterdir())):
        for sweep in range(1, SWEEPS):
            copy = shutil.copytree(first, jobs / f"{sweep * RUNS + run:0{len(first.name)}x}")
            record = json.loads((copy / "record.json").read_text().replace("sweep0", f"sweep{sweep}"))
            record |= {"id": copy.name, "created": record["created"] - 3600 * sweep}
            record["sweep"]["id"] = f"{sweep:012x}"
            (copy / "record.json").write_text(json.dumps(record))
            ending = json.loads((copy / "exit.json").read_bytes())
            (copy / "exit.json").write_text(json.dumps(ending | {"time": ending["time"] - 3600 * sweep}))


def _filtering(terminal):
    lags = []
    while len(lags) < KEYS:
        terminal.wait_for("/ zq", since=terminal.send("/zq"))
        lags += [1000 * terminal.key_lag(WORD[end - 1], f"/ {WORD[:end]}") for end in range(3, len(WORD) + 1)]
        terminal.send("\x15\x7f")
        until_quiet(terminal)
    return lags


def _moving(terminal):
    """Down the list, until the cursor is seen beside the next row."""
    lags = []
    for _ in range(KEYS):
        lines = terminal.text().splitlines()
        at = next(index for index, line in enumerate(lines) if line.startswith("│▌"))
        if not (row := re.match(r"│ ( *\S \S+ )", lines[at + 1])):  # It is at the foot of the pane.
            terminal.send("g")
            time.sleep(0.3)
            continue
        lags.append(1000 * terminal.key_lag("j", f"▌{row[1]}"))
    return lags


def sweeps(stage):
    with stage.home() as env, stage.cockpit(env) as terminal:
        terminal.wait_for("No jobs yet")
        terminal.send("2")
        until_quiet(terminal, 1)
        empty = p95(_filtering(terminal))
    with stage.home() as env:
        _fill(stage, env)
        with stage.cockpit(env) as terminal:
            terminal.wait_for("sweep0")
            terminal.send("2")
            for key, sweep in ("G", SWEEPS - 1), ("g", 0):  # Every log has then been read once.
                terminal.wait_for(re.compile(f"▌▸ sweep{sweep} .* best loss"), since=terminal.send(key))
                until_quiet(terminal, 1)
            moving, filtering = p95(_moving(terminal)), p95(_filtering(terminal))
    for key, ours in ("moving", moving), ("filtering", filtering):
        work = f"Key p95 with {SWEEPS * RUNS} jobs in {SWEEPS} sweeps, {key}"
        yield Verdict(work, ours, "ms", "a key in an empty list", empty, most=2)

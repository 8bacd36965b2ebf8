"""MPI LIBLINEAR on three hosts, with the real mpirun."""

import bz2
import contextlib
import json
import re
import shutil
import subprocess
import time

import psutil
import pytest

from tests.driving import ask, cli, job_folder, until
from tests.screen import cockpit_screen

QUICK = ("--env", "PITBOARD_SILENCE=8", "--grace", "2")


def by_hand(folder, rows, *options):
    """The model, the predictions and the accuracy that Debian's programs give for the whole file."""
    data, model, out = (folder / name for name in ("hand", "hand.model", "hand.out"))
    data.write_text("".join(rows))
    subprocess.run(["liblinear-train", "-q", *options, data, model], check=True)
    said = subprocess.check_output(["liblinear-predict", data, model, out], text=True)
    return model.read_text(), out.read_text(), re.search(r"= ([\d.]+%)", said)[1]


def ended(cluster, name):
    # Waiting here costs less than three agents answering every moment.
    records = cluster[0].home.glob(".local/state/pitboard/jobs/*/record.json")
    (record,) = [each for each in records if json.loads(each.read_text())["name"] == name]
    until(record.with_name("exit.json").exists, record.with_name("log").read_text)
    return ask("wait", name, *cluster.flags, status=None)


def stages(job):
    return " ".join(stage["state"] for stage in job["stages"])


def mpi_processes(*nodes):
    found = []
    for node in nodes:
        for process in node.processes():
            with contextlib.suppress(psutil.Error):
                found += [f"{node.name} {process.name()}"] * (process.name() in ("mpirun", "orted", "train"))
    return found


def until_clean(cluster):
    until(lambda: time.sleep(0.2) or not mpi_processes(*cluster), lambda: mpi_processes(*cluster))


def until_training(cluster, job):
    def log():
        return (job_folder(cluster[0].home, job) / "log").read_text()

    until(lambda: "iter  1" in log(), log)
    assert {"node2 orted", "node3 train"} <= set(mpi_processes(*cluster))


@pytest.mark.long
async def test_bare_hosts_are_prepared_and_train_from_the_screen(cluster, source, rows, home):
    for node in cluster:
        node.add_docker0()
        (node.bin / "dpkg-query").write_text("#!/bin/sh\nexit 1\n")
        (node.bin / "apt-get").write_text('#!/bin/sh\necho "$@" >>~/apt.log; ! test -e ~/offline\n')
        for program in ("dpkg-query", "apt-get"):
            (node.bin / program).chmod(0o755)
    archive = shutil.make_archive(home / "m l", "zip", source.parent, source.name)
    (cluster[0].home / "rcv.bz2").write_bytes(bz2.compress("".join(rows).encode()))

    (cluster[2].bin / "make").write_text("#!/bin/sh\necho 'error: no compiler'; exit 1\n")
    (cluster[2].bin / "make").chmod(0o755)
    said = cli("prepare", *cluster.flags, "--source", archive, "--yes", status=1).stderr
    assert re.search(r"node1, node2: Open MPI \d.*; node3: .*the build failed: error: no compiler", said)
    (cluster[2].bin / "make").unlink()

    names = [node.name for node in cluster]
    async with cockpit_screen(*names, ssh_config=cluster.ssh_config) as screen:
        await screen.press("+")
        await screen.press("up")
        await screen.fill(host=",".join(names), source="m l.zip")
        await screen.shows("Prepare node1, node2, node3 for MPI", "build it in ~/mpi-liblinear")
        await screen.press("enter")
        await screen.shows("each can log in to the others")
        assert "install -y build-essential curl libopenblas-dev" in (cluster[1].home / "apt.log").read_text()
        assert cluster[2].run("ssh 10.77.0.2 hostname") == "node2\n"
        assert len({(node.home / ".ssh/pitboard/key").read_text() for node in cluster}) == 3

        hold = cluster[0].write("hold", "")
        await screen.press("asterisk")
        await screen.fill(liblinear="rcv.bz2", cost="4", tolerance="0.001")
        await screen.shows("MPI is pinned to 10.77.0.0/24", "train -s 0 -c 4 -e 0.001 rcv")
        await screen.press("enter")
        await screen.shows("Launched rcv-1")
        await screen.press("2")
        await screen.shows("✓ split", "● train", "· predict")
        model, predictions, accuracy = by_hand(home, rows, "-s", "0", "-c", "4", "-e", "0.001")
        await screen.shows("iteration ", "|g| ")
        assert re.search(r"● rcv-1 .*iteration \d+ .*~\d+% .*\|g\| \d", screen.line("● rcv-1"))
        hold.unlink()
        await screen.shows(f"accuracy {accuracy}", "✓ fetch")

        await screen.press("I")
        await screen.fill(folds="3")
        await screen.shows("as rcv-2", "verify and reuse", "no warm start", "-v 3")
        await screen.press("enter")
        await screen.shows("✓ rcv-2", "(split, build reused)", "(predict, fetch skipped)")

    cli("pull", "rcv-1", *cluster.flags, "--to", "got")
    assert (home / "got/rcv-1.model").read_text() == model
    assert (home / "got/rcv-1.predictions").read_text() == predictions
    assert not list(home.glob("got/**/rcv.0")) and not mpi_processes(*cluster)
    (shard,) = cluster[2].home.glob(".pitboard/liblinear/*/rcv*")
    assert (shard.name, shard.read_text()) == ("rcv.2", "".join(rows[402:]))


@pytest.mark.long
def test_a_rerun_starts_at_the_stage_that_failed(ready, rows, home):
    first, second, third = ready
    third.write(".bashrc", "echo Welcome; printf 'no line end'")
    first.write("rcv", "".join([*rows[:500], "+1 7:1 3:1\n", *rows[500:]]))
    first.write("hosts", "\ufeff# ours\r\n\r\nNODE3  slots = 2 # big\r\nlocalhost\r\n10.77.0.2\r\n")
    (home / "pitboard.toml").write_text(
        '[presets.svm]\nliblinear = "rcv"\nsolver = 2\ncost = 0.5\nmachinefile = "hosts"\n'
    )
    cli("launch", "svm", *ready.flags)
    job = ended(ready, "rcv-1")
    assert stages(job) == "done failed waiting waiting waiting waiting"
    assert job["failure"]["kind"] == "bad-input"
    assert "line 501 of /srv/pit/rcv: index 3 follows 7" in job["failure"]["message"]

    first.write("rcv", "".join(rows))
    (second.home / "mpi-liblinear/predict").unlink()
    second.write("mpi-liblinear/Makefile", "all:\n\tprintf '#!/bin/sh\\nexit 3' >predict; chmod +x predict\n")
    cli("launch", "svm", *ready.flags)
    assert stages(ended(ready, "rcv-2")) == "done done done done failed waiting"

    second.run("cd mpi-liblinear; cp train predict; rm Makefile")
    (damaged,) = third.home.glob(".pitboard/liblinear/*/rcv.2")
    damaged.write_text(damaged.read_text().replace("+1", "-1"))
    (sound,) = second.home.glob(".pitboard/liblinear/*/rcv.3")
    written = sound.stat().st_mtime_ns
    assert "starts again at predict" in cli("increment", "rcv-2", *ready.flags, "--yes").stderr
    job = ended(ready, "rcv-3")
    assert (job["state"], stages(job)) == ("succeeded", "done done reused reused done done")
    assert damaged.read_text() == "".join(rows[302:453]) and sound.stat().st_mtime_ns == written
    model, predictions, _ = by_hand(home, rows, "-s", "2", "-c", "0.5")
    assert (first.home / "rcv-3.model").read_text() == model
    assert (first.home / "rcv-3.predictions").read_text() == predictions

    first.write("old.model", "precious")
    said = cli("launch", "svm", *ready.flags, "--name", "old", status=1).stderr
    assert "old.model exists already" in said


@pytest.mark.long
def test_ones_own_mpirun_line_neither_hangs_nor_trains_on_a_part(ready, rows):
    for number, node in enumerate(ready):
        node.write(f"rcv.{number}", "".join(rows[number::3]))
    ready[0].write("machinefile", "node1 slots=1\r\n# the others\r\nnode2 slots=1\r\nnode3 slots=1\r\n")
    alone = ready.flags_for(ready[0])

    def launch(name, flags):
        line = "mpirun --allow-run-as-root -n 3 --machinefile machinefile mpi-liblinear/train rcv"
        return ask("launch", *flags, "--name", name, "--", *line.split())

    said = cli("launch", *alone, "--", "/opt/mpirun", "true", status=1).stderr
    assert "/opt/mpirun: command not found" in said and not list(ready[0].home.glob(".local/**/record.json"))

    # With no machinefile, it gets the hosts. Each rank belongs to its own node's part of the job.
    line = (
        "cd /srv/pit; mpirun --allow-run-as-root -npernode 1 sh -c 'echo $PITBOARD_JOB >ran' &&"
        " mpirun --allow-run-as-root -n 2 -npernode 1 mpi-liblinear/train rcv"
    )
    job = ask("launch", *ready.flags, "--cwd", "/srv", "--name", "few", "--", "bash", "-c", line)
    failure = ended(ready, "few")["failure"]
    assert (failure["kind"], failure["message"]) == (
        "missing-rows",
        "the ranks read 401 of the 601 rows of /srv/pit/rcv",
    )
    assert [(node.home / "ran").read_text().strip() for node in ready] == [n["id"] for n in job["nodes"]]

    # The keys that `prepare` gives serve for a machinefile of names too.
    ready[0].run("rm .ssh/id_ed25519 .ssh/known_hosts")
    cli("prepare", *ready.flags, "--keys-only", "--yes")
    ready[0].write("hold", "")
    until_training(ready, launch("held", alone))  # The other nodes have no record of this one.
    cli("kill", "held", *alone, "--yes")
    until_clean(ready)

    (ready[2].home / "rcv.2").unlink()
    launch("missing", ready.flags)
    job = ended(ready, "missing")
    assert (job["state"], job["trainer"], job["failure"]["rank"]) == ("failed", "mpirun", 2)
    assert "can't open input file rcv.2" in job["failure"]["message"]
    until_clean(ready)


@pytest.mark.long
def test_a_kill_or_a_lost_node_leaves_nothing_running(ready):
    ready[0].write("hold", "")

    def launch(name):
        until_training(ready, ask("launch", *ready.flags, *QUICK, "--liblinear", "rcv", "--name", name))

    launch("killed")
    ready[1].run("kill -STOP $(grep -lx 'orted\\|train' /proc/[0-9]*/comm | cut -d/ -f3)")
    job = ask("kill", "killed", *ready.flags, "--yes")
    assert (job["state"], stages(job)) == ("killed", "done done reused stopped waiting waiting")
    assert not mpi_processes(*ready)

    launch("crashed")
    ready[1].kill_processes()
    failure = ended(ready, "crashed")["failure"]
    assert failure["kind"] == "node-lost" and "node2" in failure["message"]
    until_clean(ready)

    launch("silent")
    ready[2].cut()
    until_clean(ready)  # with no cockpit open
    ready[2].restore()
    failure = ended(ready, "silent")["failure"]
    assert failure["kind"] == "node-lost" and "node3" in failure["message"]

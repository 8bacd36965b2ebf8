import getpass
import json
import os

import psutil
import pytest

from pitboard.backends.agent.core import processes
from tests import needs
from tests.doubles.nvml import BUILDS, IDLE, uuid
from tests.driving import ask, cli, job_folder, until

MIB = 2**20


@pytest.mark.parametrize("build", BUILDS)
def test_every_driver_generation_under_python_36(new_sshd, gpus, build):
    needs.python36()
    gpus.set("workstation.txt")
    host = new_sshd()
    host.env |= gpus.env(build)
    (row,) = ask("hosts", *host.start().flags)
    idle, busy = row["gpus"]
    expected = {"index": 1, "uuid": uuid(1), "name": "Tesla K40m", "utilization": 97, "temperature": 88}
    expected |= {
        "memory_used": 10900 * MIB,
        "memory_total": 11441 * MIB,
        "power": 201,
        "fan": None,
        "error": None,
    }
    expected |= {"clock_sm": 745, "clock_memory": 3004, "throttle": ["slowdown"], "ecc_corrected": 3}
    assert {key: busy[key] for key in expected} == expected
    assert [(each["pid"], each["memory"], each["user"]) for each in busy["processes"]] == [
        (5000001, 8000 * MIB, None),
        (5000002, 2800 * MIB, None),
    ]
    assert (idle["utilization"], idle["power"], idle["clock_sm"], idle["free"]) == (0, 30.5, None, True)
    assert list(host.home.iterdir()) == [], "watching writes no file"


def test_proc_and_psutil_agree_on_the_host(sshd):
    here, there = ask("hosts", "--host", "local", *sshd.flags)
    for row in (here, there):
        assert row["memory_total"] == psutil.virtual_memory().total
        assert row["memory_used"] == pytest.approx(here["memory_used"], abs=2**30)
        assert 0 <= row["cpu_percent"] <= 100
        assert None not in [row[key] for key in ("iowait_percent", "swap_total", "disk_read", "network_in")]
        assert "/" in [disk["path"] for disk in row["disks"]]


def test_each_trouble_spoils_only_its_own_row(gpus):
    gpus.install("troubles.txt")
    (host,) = ask("hosts")
    healthy, lost, unified, mig, misleading, denied = host["gpus"]
    assert (healthy["memory_used"], healthy["fan"], healthy["error"]) == (9000 * MIB, 48, None)
    assert (lost["utilization"], "lost" in lost["error"], lost["free"]) == (None, True, False)
    assert unified["processes"][0]["memory"] is None
    assert [each for each in host["gpus"] if each["shared_memory"]] == [unified, misleading]
    for card in unified, misleading:
        assert (card["memory_used"], card["memory_total"]) == (host["memory_used"], host["memory_total"])
    assert (misleading["free"], misleading["stranded_memory"], denied["memory_total"]) == (True, None, None)
    assert (mig["utilization"], mig["processes_known"], mig["free"]) == (None, False, False)


def test_a_hanging_card_does_not_hold_up_the_others(gpus):
    gpus.install(IDLE + "hang Utilization 600\n" + IDLE)
    hung, fine = ask("hosts")[0]["gpus"]
    assert ("has not answered" in hung["error"], hung["utilization"]) == (True, None)
    assert (fine["error"], fine["temperature"]) == (None, 40)


@pytest.mark.parametrize(
    ("scenario", "reason"), [("init mismatch\n", "reboot"), ("hang Init 600\n", "has not answered")]
)
def test_a_broken_driver_leaves_the_hosts_own_figures(gpus, scenario, reason):
    gpus.install(scenario + IDLE)
    (row,) = ask("hosts")
    assert (row["state"], row["gpus"], reason in row["error"]) == ("up", [], True)
    assert row["memory_total"]


def test_a_process_is_shown_with_its_owner_and_job_and_its_use_is_kept(home, gpus):
    gpus.install(IDLE * 2)
    job = ask("launch", "--name", "seg-1", "--", "sh", "-c", "env -i sleep 100 & echo $! > pid; wait")
    pid = int(until(lambda: (home / "pid").exists() and (home / "pid").read_text()))
    gpus.set(IDLE + IDLE + f"util 83\nprocess {pid} 500\n")
    (process,) = ask("hosts")[0]["gpus"][1]["processes"]
    assert (process["pid"], process["user"], process["job"]) == (pid, getpass.getuser(), "seg-1")
    until(lambda: '"gpu":83' in (job_folder(home, job) / "usage").read_text())
    cli("compare", "seg-1", "--export", "use.json")
    assert {(row["metric"], row["value"]) for row in json.loads((home / "use.json").read_text())} == {
        ("GPU use", 83)
    }
    ask("kill", "seg-1", "--yes")


def test_a_process_is_the_same_after_the_clock_is_corrected(monkeypatch):
    monkeypatch.setattr(processes, "HAS_PROC", False)
    monkeypatch.setattr(processes, "_table", [])
    pid, start = processes.key_of(os.getpid())
    assert start == psutil.Process().create_time()
    assert all(processes.is_alive((pid, start + shift)) for shift in (-2, 0.01, 2))
    assert not processes.is_alive((pid, start - 3600))
    assert processes.family_of((pid, start + 1))[0].pid == pid

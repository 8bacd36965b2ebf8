"""A real Slurm on loopback: two nodes with two GPUs each, and the real sshd as its login node.

Each node has a name and a process table of its own, so the login node sees no more than a real one.
"""

import os
import shlex
import subprocess

import psutil
import pytest

from tests import needs
from tests.doubles.sshd import free_port
from tests.driving import ask, cli, until

NODES = ("n1", "n2")
CLIENTS = ("squeue", "sinfo", "sacct", "sbatch", "scancel", "scontrol", "srun")
SETTINGS = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={port}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket={folder}/munge.sock,cred_expire=5
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/%n.pid
SlurmctldLogFile={folder}/slurmctld.log
SlurmdLogFile={folder}/%n.log
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1,sched_min_interval=0,bf_interval=1
MessageTimeout={patience}
ReturnToService=2
KillWait=10
MinJobAge={memory}
PreemptType=preempt/partition_prio
PreemptMode={preemption}
GresTypes=gpu
PartitionName=main Nodes=n[1-2] Default=YES PriorityTier=1 GraceTime={grace} MaxTime=1-0
PartitionName=high Nodes=n[1-2] PriorityTier=2 PreemptMode=OFF
EnforcePartLimits=ALL
"""
ACCOUNTS = """
AuthInfo=socket={folder}/munge.sock
CommunicationParameters=NoInAddrAny
DbdHost=localhost
DbdAddr=127.0.0.1
DbdPort={port}
SlurmUser=root
PidFile={folder}/slurmdbd.pid
LogFile={folder}/slurmdbd.log
StorageType=accounting_storage/mysql
StorageHost=127.0.0.1
StoragePort={database}
StorageUser=root
"""


class Slurm:
    def __init__(self, folder, login):
        needs.root("to run Slurm's daemons")
        for program, package in (
            ("munged", "munge"),
            ("sbatch", "slurm-client"),
            *(2 * (d,) for d in ("slurmctld", "slurmd")),
        ):
            needs.program(program, package)
        self.folder, self.login, self.home, self.flags = folder, login, login.home, login.flags
        self.env = {
            "SLURM_CONF": str(folder / "slurm.conf"),
            "PATH": "/usr/sbin:/usr/bin:/bin",
            "HOME": str(self.home),
        }
        self.daemons = {}

    def start(self, more="", memory=300, grace=0, preemption="REQUEUE", patience=10, accounting=False):
        folder = self.folder
        nodes = [
            f"NodeName={name} NodeAddr=127.0.0.1 Port={free_port()} CPUs=8 RealMemory=1000 Gres=gpu:2\n"
            for name in NODES
        ]
        values = {"memory": memory, "grace": grace, "preemption": preemption, "patience": patience}
        (folder / "slurm.conf").write_text(
            SETTINGS.format(folder=folder, port=free_port(), **values) + "".join(nodes) + more
        )
        for index in range(2):  # Slurm wants devices.
            os.mknod(folder / f"gpu{index}", 0o020600, os.makedev(1, 3))
        (folder / "gres.conf").write_text(f"Name=gpu File={folder}/gpu[0-1]\n")
        (folder / "hosts").write_text(f"127.0.0.1 localhost {' '.join(NODES)}\n")
        (folder / "munge.key").touch(0o600)
        (folder / "munge.key").write_bytes(os.urandom(128))
        files = (f"--{name}-file={folder}/munge.{name}" for name in ("key", "pid", "log", "seed"))
        self.run_daemon(
            "munged", "munged", "--foreground", "--force", f"--socket={folder}/munge.sock", *files
        )
        until((folder / "munge.sock").exists)
        if accounting:
            self.start_accounting()
        self.start_controller()
        for name in NODES:
            self.start_node(name)
        for name in CLIENTS:
            self.wrap(name)
        self.login.env["SLURM_CONF"] = self.env["SLURM_CONF"]
        self.login.start()
        until(lambda: self("sinfo", "-h", "-p", "main", "-t", "idle", "-o", "%D") == "2", self.logs)
        return self

    def start_accounting(self):
        folder, database, port = self.folder, free_port(), free_port()
        (folder / "data/slurm_acct_db").mkdir(parents=True)
        self.run_daemon(
            "mariadbd",
            *(
                needs.program("mariadbd", "mariadb-server-core"),
                "--no-defaults",
                "--user=root",
                "--skip-grant-tables",
            ),
            *(
                f"--datadir={folder}/data",
                f"--socket={folder}/data/socket",
                f"--log-error={folder}/database.log",
            ),
            *("--bind-address=127.0.0.1", f"--port={database}", "--innodb-flush-log-at-trx-commit=0"),
        )
        until(lambda: "ready for connections" in self.logs(), self.logs)
        (folder / "slurmdbd.conf").touch(0o600)
        (folder / "slurmdbd.conf").write_text(ACCOUNTS.format(folder=folder, database=database, port=port))
        self.run_daemon("slurmdbd", needs.program("slurmdbd", "slurmdbd"), "-D")
        until(lambda: "slurmdbd version" in self.logs(), self.logs)
        with (folder / "slurm.conf").open("a") as file:
            file.write(f"AccountingStorageType=accounting_storage/slurmdbd\nAccountingStoragePort={port}\n")
            file.write(f"AccountingStorageHost=localhost\nAccountingStoragePass={folder}/munge.sock\n")

    def run_daemon(self, name, *command):
        none = subprocess.DEVNULL
        self.daemons[name] = subprocess.Popen(command, env=self.env, stdin=none, stdout=none, stderr=none)

    def start_controller(self):
        self.run_daemon("slurmctld", "slurmctld", "-D")
        until(lambda: "Running as primary" in self.logs(), self.logs)

    def start_node(self, name):
        script = f"hostname {name}; mount --bind {self.folder}/hosts /etc/hosts; slurmd -D -N {name} & wait"
        apart = ("unshare", "--pid", "--uts", "--fork", "--mount-proc", "--kill-child")
        self.run_daemon(name, *apart, "sh", "-c", script)

    def end(self, name):
        """A node goes with all that runs on it."""
        daemon = self.daemons.pop(name)
        daemon.terminate() if name == "slurmctld" else daemon.kill()
        daemon.wait()

    def stop(self):
        for daemon in self.daemons.values():
            daemon.kill()
            daemon.wait()

    def logs(self):
        return "\n".join(each.read_text()[-1500:] for each in self.folder.glob("*.log"))

    def wrap(self, name, line='exec "$real" "$@"'):
        """Notes each call of a client, from the login node or from within a job."""
        path, asked = self.login.bin / name, shlex.quote(str(self.folder / "asked"))
        path.write_text(f'#!/bin/sh\necho "{name} $1 $2" >> {asked}\nreal=/usr/bin/{name}\n{line}\n')
        path.chmod(0o755)

    def asked(self, start=""):
        path = self.folder / "asked"
        return (
            [line for line in path.read_text().splitlines() if line.startswith(start)]
            if path.exists()
            else []
        )

    def __call__(self, *words, **options):
        """As the user would on the login node."""
        env = {**self.env, "PATH": f"/usr/sbin:/usr/bin:/bin:{self.login.bin}"}
        done = subprocess.run(
            [*map(str, words)], env=env, cwd=self.home, capture_output=True, text=True, **options
        )
        return done.stdout.strip()

    def submit(self, *words):
        return self("sbatch", "--parsable", *words, check=True)

    def state(self, number, field="State"):
        return self("squeue", "-h", "-t", "all", "-j", number, "-O", f"{field}:")

    def processes(self, node):
        """The command lines of all that runs there."""
        found = []
        for each in psutil.Process(self.daemons[node].pid).children(recursive=True):
            try:
                found.append(" ".join(each.cmdline()))
            except psutil.Error:
                continue
        return found

    def write(self, name, text):
        (self.home / name).parent.mkdir(parents=True, exist_ok=True)
        (self.home / name).write_text(text)

    def launch(self, *words):
        return ask("launch", *self.flags, "--slurm", *words)

    def jobs(self):
        return {job["name"]: job for job in ask("jobs", *self.flags)}

    def job(self, name, state=None, **wanted):
        """Once it is so."""
        wanted |= {"state": state} if state else {}

        def found():
            job = self.jobs().get(name)
            return job if job and all(job[key] == value for key, value in wanted.items()) else None

        return until(found, self.account)

    def log(self, name):
        return cli("logs", name, *self.flags).stdout

    def await_log(self, text):
        """In that of any job. It starts no pitboard, and so asks Slurm nothing."""
        logs = ".local/state/pitboard/jobs/*/log"
        until(lambda: any(text in each.read_text() for each in self.home.glob(logs)), self.account)

    def account(self):
        files = [
            f
            for name in ("log", "supervisor.log", "slurm.out")
            for f in self.home.glob(f".local/*/*/*/*/{name}")
        ]
        said = [
            f"{job['name']} {job['state']} {job['note']} {job['failure']}" for job in self.jobs().values()
        ]
        return "\n".join(
            [
                *said,
                self("squeue", "-t", "all"),
                *(f"{f}:\n{f.read_text()[-1500:]}" for f in files if f.exists()),
            ]
        )


@pytest.fixture
def new_slurm(new_sshd, tmp_path_factory, home):
    """One that has not been started. Its host is configured, to be asked each second."""
    (home / ".config/pitboard").mkdir(parents=True)
    (home / ".config/pitboard/config.toml").write_text("[hosts.login]\nslurm_every = 1\n")
    made = Slurm(tmp_path_factory.mktemp("slurm"), new_sshd("login"))
    made.write("train.py", (needs.REPOSITORY / "tests/slurm/trainer.py").read_text())
    yield made
    made.stop()


@pytest.fixture
def slurm(new_slurm):
    return new_slurm.start()

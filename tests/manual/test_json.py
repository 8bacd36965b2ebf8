"""The keys in docs/reference/json.md are those that the commands print."""

import os
import re
import sys

import boto3

from tests.doubles.nvml import IDLE
from tests.driving import until
from tests.manual.pages import text_of

FAILS = "print('step 1 loss=0.5'); open('ckpt_1.json', 'w').write('{}'); raise ValueError('no')"


def documented():
    keys = {}
    for item, cell in re.findall(
        r"^\| ([^|]+) \| (.*`.*) \|$",
        text_of("docs/reference/json.md").split("## Keys")[1].split("\n## ")[0],
        re.M,
    ):
        keys.setdefault(item.partition(",")[0], set()).update(re.findall(r"`(\w+)`", cell))
    return keys


def test_every_key_is_listed(ask, aws, gpus, home):
    gpus.install(f"{IDLE}process {os.getpid()} 100\n")
    aws.add_prices("g5.xlarge", "us-east-1a", [(0, 0.4)])
    ec2 = boto3.Session().client("ec2", "us-east-1")
    ec2.run_instances(ImageId="ami-12c6146b", InstanceType="g5.xlarge", MinCount=1, MaxCount=1)
    ec2.create_volume(AvailabilityZone="us-east-1a", Size=1)
    (home / "run.log").write_text("step 1 loss=0.5\n")

    (home / "seg").mkdir()
    (home / "seg/train.py").write_text(FAILS)
    job = ask("launch", "--name", "a", "--copy", "seg", "--", sys.executable, "train.py")
    failure = ask("wait", "a", status=1)["failure"]
    (host,), reading, comparison = ask("hosts"), ask("read", "run.log"), ask("compare", "a")
    census = ask("processes", "python")
    ask("launch", "--name", "b", "--", sys.executable, "-c", "import time; time.sleep(600)")
    look = until(lambda: (found := ask("stacks", "b"))["groups"] and found["groups"][0]["frames"] and found)
    printed = {
        "host": host,
        "disk": host["disks"][0],
        "GPU": host["gpus"][0],
        "GPU's process": host["gpus"][0]["processes"][0],
        "job": job,
        "code": job["code"],
        "waste": job["wasted"],
        "look": look,
        "group of ranks": look["groups"][0],
        "frame": look["groups"][0]["frames"][0],
        "disk use": ask("jobs", "--disk")[0]["disk"],
        "checkpoint": ask("checkpoints", "a")[0],
        "difference": ask("diff", "a", "a"),
        "failure": failure,
        "log": ask("logs", "a"),
        "reading": reading,
        "series": reading["series"]["loss"],
        "comparison": comparison,
        "compared job": comparison["jobs"][0],
        "census": census,
        "process": census["processes"][0],
        "price": ask("prices", "g5.xlarge")[0],
        "instance": ask("instances")[0],
        "leftover": ask("leftovers")[0],
    }
    keys = documented()
    assert keys.pop("plan") < set(ask("launch", "--dry-run", "--", "true"))
    assert keys == {item: set(each) for item, each in printed.items()}

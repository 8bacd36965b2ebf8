"""A sweep over two hosts, by keys alone, on the smallest screen."""

import re
import shlex

from tests.doubles.nvml import IDLE
from tests.driving import PITBOARD, ask, until
from tests.stories.test_main_story import tmux  # noqa: F401

# A rate of .2 learns best, and overfits after its sixth epoch. That of 9 has one lucky evaluation.
TRAIN = """import math, os, sys, time
rate = sys.argv[2]
os.mkdir("out")
for epoch in range(1, 13):
    loss = 0.2 + abs(math.log10(float(rate) / 0.2)) + abs(epoch - 6) / 100
    print("epoch %d/100 val_loss=%.4f" % (epoch, 0.01 if (rate, epoch) == ("9", 9) else loss), flush=True)
    with open("out/epoch_%d.pt" % epoch, "w") as save:
        save.write("%s %d" % (rate, epoch))
time.sleep(600)
"""
COMMAND, SWEEP = "python3 train.py --lr {lr}", "lr=.01,.02,.1,.2,1,9"


def test_a_sweep_is_launched_ranked_thinned_and_pulled_in_under_40_keys(tmux, new_sshd, gpus, home):  # noqa: F811
    gpus.set(IDLE * 3)
    hosts = [new_sshd(name) for name in ("ada", "bob")]
    for host in hosts:
        host.env |= gpus.env()
        host.start()
    (home / "ssh_config").write_text("".join(host.block() for host in hosts))
    (project := home / "birds").mkdir()
    (project / "train.py").write_text(TRAIN)
    (project / "pyproject.toml").touch()
    flags = "--ssh-config", str(home / "ssh_config"), "--host", "ada", "--host", "bob"
    tmux.start(f"cd {project}; {shlex.join([*PITBOARD, *flags])}", 80, 24)
    pressed = []

    def press(keys, then):
        pressed.extend(keys.split())
        tmux.keys(*keys.split())
        return tmux.shows(then)

    tmux.shows("Quit")
    press("3", r"(?s)ada .*free.*bob .*free")
    press("L", "Free GPUs")
    tmux.keys(COMMAND)
    press("Down", "Sweep")
    press(f"{' '.join(SWEEP)} Down Right", "Launch 6 .*ada.*bob")
    press("Enter", r"1  train-lr9 +running +9 +0\.01")
    until(lambda: len(re.findall(r"\d  \S+ +running .* \d\.\d", tmux.text)) == 6, lambda: tmux.text)
    press("m", r"(?s)▌1  train-lr\.2 .* 6  train-lr9 ")
    press("Down Down a K", "Kill 4 jobs")
    press("y", r"(?s)(killed.*){4}")
    press("g P", "Pull the results of train-lr.2")
    press("C-n", "only best")
    press("Enter", "Pulled train-lr.2")

    assert len(pressed) < 40  # with those that type the rates
    assert [each.read_text() for each in project.glob("*-results/**/*.pt")] == [".2 6"]
    jobs = ask("jobs", *flags)
    assert sorted(job["hosts"][0] for job in jobs) == ["ada"] * 3 + ["bob"] * 3
    assert {job["sweep"]["values"]["lr"] for job in jobs if job["state"] == "running"} == {".2", ".1"}
    ranked = ask("compare", "train", "--smooth", "5", *flags)["jobs"]
    assert {job["values"]["lr"]: job["rank"] for job in ranked}.items() >= {".2": 1, "9": 6}.items()

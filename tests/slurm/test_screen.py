"""A cluster by keys, on the smallest screen."""

import shlex

from tests.doubles.nvml import IDLE
from tests.driving import PITBOARD, until
from tests.stories.test_main_story import tmux  # noqa: F401


def test_a_job_is_submitted_watched_incremented_and_killed_by_keys(tmux, slurm, gpus):  # noqa: F811
    gpus.set(IDLE.replace("util 0", "util 93") + IDLE)
    slurm.wrap("srun", f'{shlex.join(f"{k}={v}" for k, v in gpus.env().items())} exec "$real" "$@"')
    tmux.start(shlex.join([*PITBOARD, *slurm.flags]), 80, 24)

    def press(keys, then):
        tmux.keys(*keys.split())
        return tmux.shows(then)

    tmux.shows(r"main\* +4 GPUs free, 0 used")
    press("3 Down L", "Free GPUs on login: 4 in main")
    tmux.keys("python3 train.py")
    press("Up Up Up 1", "#SBATCH --gres=gpu:1")
    press("Enter", "Launched train-1")
    press("2", r"GPUs +n1 0 .* 93% .* Tesla T4")
    assert "n1 1" not in tmux.text  # That card is not the job's.
    press("3", r"main\* +3 GPUs free, 1 used")
    until(lambda: sum("--slurm-node" in line for line in slurm.processes("n1")) == 0)
    press("2 I", "Stop train-1 on login and continue it as train-2")
    press("Enter", r"train-2 ▸1 +running +login \d")
    press("K", "scancel")
    press("y", "Killed train-2")
    tmux.shows(r"train-2 ▸1 +killed")
    assert slurm("squeue", "-h") == ""

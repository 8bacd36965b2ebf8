"""What the screen has for each kind of job, by the kind's name. A plain command needs no entry."""

from pitboard.tui.kinds.drfc import DrfcScreen
from pitboard.tui.kinds.kind import KindScreen
from pitboard.tui.kinds.liblinear import LiblinearScreen
from pitboard.tui.kinds.multinode import MultinodeScreen
from pitboard.tui.kinds.slurm import SlurmScreen

KINDS: dict[str, KindScreen] = {
    "drfc": DrfcScreen(),
    "liblinear": LiblinearScreen(),
    "multinode": MultinodeScreen(),
    "slurm": SlurmScreen(),
}

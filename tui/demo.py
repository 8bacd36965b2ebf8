"""The cockpit as the demo shows it: marked on every screen, and plain about what it leaves out."""

from collections.abc import Sequence

from rich.style import Style
from textual.strip import Strip

from pitboard.backends.demo.cockpit import DemoCockpit
from pitboard.tui.app import CockpitApp
from pitboard.tui.look import LOOK
from pitboard.tui.widgets.bars import TitleBar
from pitboard.tui.widgets.outside_text import ink

MARK = " DEMO "
Words = Sequence[tuple[Strip, str | None]]


class DemoTitleBar(TitleBar):
    def draw(self, width: int, height: int) -> list[Strip]:
        return super().draw(width - len(MARK), height)

    def compose_line(self, left: Words, right: Words, width: int) -> list[Strip]:
        mark = ink(MARK, LOOK.warning + Style(bold=True, reverse=True))
        return super().compose_line([left[0], (mark, None), *left[1:]], right, self.size.width)


class DemoApp(CockpitApp):
    dialog_mark = f"{MARK.strip()} · "  # A dialog may cover the title bar.

    def __init__(self, cockpit: DemoCockpit) -> None:
        super().__init__(cockpit)
        self.title_bar = DemoTitleBar()
        self.jobs.select(cockpit.story.featured.id)
        self.compare.choose([job.id for job in self.snapshot.jobs if job.name in ("brats-2", "swin-1")])

"""Remapped keys, the mouse, and tables that sort."""

from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import pytest

from pitboard.backends import paths
from pitboard.backends.cockpit import Cockpit
from pitboard.backends.model.problem import Problem
from pitboard.tui.keyboard import hints
from pitboard.tui.keyboard.keymap import Keymap
from pitboard.tui.user_keys import key_contexts
from pitboard.tui.widgets.sorting import rank
from tests.driving import soon
from tests.screen import cockpit_screen


def test_a_key_that_the_config_takes_from_a_lesser_name_is_given_up():
    keymap = Keymap({"kill": "delete", "logs": "f"}, Path("config.toml"), key_contexts())
    assert (keymap.keys["remove"], keymap.keys["checkpoints"], keymap.keys["logs"]) == ((), (), ("f",))


@pytest.mark.parametrize(
    ("keys", "error"),
    [
        ({"lanch": "x"}, "did you mean launch"),
        ({"kill": "L"}, "keys.kill and launch would both be L"),
        ({"kill": "w"}, "keys.kill and wrap would both be w"),
        ({"kill": "f5", "wrap": "F5"}, "would both be f5"),
        ({"kill": "hyper+k"}, "not a key"),
        ({"kill": "Ctrl-C"}, "always quits"),
        ({"kill": True}, "needs a key"),
    ],
)
def test_a_faulty_key_is_refused(keys, error):
    with pytest.raises(Problem, match=error):
        Keymap(keys, Path("config.toml"), key_contexts())


async def click(screen, word, **how):
    await screen.shows(word)
    y, line = next((y, line) for y, line in enumerate(screen.text.splitlines()) if word in line)
    await screen.pilot.click(offset=(line.index(word), y), **how)
    await screen.app.keys_handled()


async def test_the_footer_help_hints_and_mouse_follow_the_users_keys(monkeypatch):
    (paths.make_private(paths.config_dir()) / "config.toml").write_text(
        '[keys]\nlaunch = "K"\nKill = "L"\nsignal = "L"\njobs = "F2"\n'
        'mark = ["Ctrl-K", ","]\nincrement = []\n'
    )
    try:
        async with cockpit_screen(size=(100, 30)) as screen:
            await screen.shows("K Launch", "L Kill", "K launches any command", "^k Mark", "f2 Jobs")
            assert "Increment" not in screen.text
            assert "Increment" in [each.title for each in screen.app.get_system_commands(screen.app.screen)]
            await screen.press("L")
            await screen.shows("f2 shows the jobs, and K launches one")
            await click(screen, "Jobs")
            await soon(lambda: screen.app.view == "jobs")
            screen.app.clear_notifications()
            await click(screen, "Help")
            await screen.shows("^k ,   Mark")
            await screen.press("escape", "K")
            await screen.shows("Set-up line", "^o Save preset")  # by when the form has its final size
            await click(screen, "Folder")
            await soon(lambda: screen.app.focused.id == "cwd")
            await click(screen, "Cancel")
            await screen.lacks("Set-up line")
    finally:
        hints.MOVED.clear()


async def test_a_row_and_a_forms_command_reach_the_clipboard():
    async with cockpit_screen(size=(100, 30)) as screen:
        await screen.press("3", "c")
        await screen.shows("Sent to the clipboard")
        assert screen.app.clipboard.startswith("local")
        await screen.press("L", *"true")
        await screen.shows("Copy command")
        await screen.press("ctrl+y")
        await soon(lambda: screen.app.clipboard == "pitboard launch --host local -- true")


async def test_a_hint_names_a_swapped_key_and_other_text_is_left_alone():
    (paths.make_private(paths.config_dir()) / "config.toml").write_text(
        '[keys]\ntarget = "L"\nlaunch = "f5"\n'
    )
    try:
        async with cockpit_screen(size=(100, 30)) as screen:
            await screen.press("6")
            await screen.shows("Compare · L sets a target")
            screen.app.tell("the host said: L shows nothing")
            await screen.shows("the host said: L shows nothing")
    finally:
        hints.MOVED.clear()


@pytest.mark.parametrize(
    "texts",
    [
        ["9s", "59m 59s", "~2h 00m", "1d 0h"],
        ["900/990M", "2.0/11G", "10.6/11G"],
        ["$9.50", "$10.00 → $12.00", "$1,200.00"],
        ["✗ Run-9", "● run-10"],
        ["loss -2", "loss 1e-05", "loss 0.3"],
        ["2m 00s/step", "4.0s/step", "3.0 step/s", "1,200 step/s"],
    ],
)
def test_cells_sort_by_what_they_mean(texts):
    assert all(rank(one) < rank(other) for one, other in pairwise(texts))


async def test_a_sorted_table_keeps_its_selection_and_gpus_stay_under_their_host(gpus, monkeypatch):
    gpus.install("workstation.txt")
    snapshot = Cockpit.snapshot

    def with_a_twin(cockpit):
        real = snapshot(cockpit)
        return replace(real, hosts=(*real.hosts, replace(real.hosts[0], name="twin")))

    monkeypatch.setattr(Cockpit, "snapshot", with_a_twin)
    async with cockpit_screen(size=(100, 30)) as screen:
        hosts = screen.app.hosts

        def order():
            return " ".join(str(each.gpu.index) if each.gpu else each.host.name for each in hosts.items)

        await screen.shows("K40m", "TEMP")  # The rows move down once the pane has room for its titles.
        await click(screen, "K20Xm", times=2)
        await soon(lambda: screen.app.view == "hosts")
        await screen.shows("Clocks")
        await click(screen, "TEMP")
        await screen.shows("by temp ↓")
        assert order() == "local 1 0 twin 1 0"
        await screen.press("<", "~")
        await screen.shows("by power ↑")
        await click(screen, "HOST")
        await screen.press("~")
        assert order() == "twin 1 0 local 1 0"
        await screen.press("/", *"k20", "enter")
        assert order() == "0 0"
        assert hosts.key_of(hosts.selected) == ("local", 0)

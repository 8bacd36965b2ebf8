"""What the manual says can be typed, loaded and followed."""

import re
import tomllib

import pytest

from pitboard import themes
from pitboard.backends import config, paths
from pitboard.backends.agent.core import parts, watcher
from pitboard.backends.logs import reader
from pitboard.backends.logs.formats import discover
from pitboard.backends.model.problem import Problem
from pitboard.cli.commands import COMMANDS
from pitboard.cli.parser import FILES, SWITCHES, parse
from pitboard.tui.keyboard.keymap import Keymap
from pitboard.tui.user_keys import key_contexts
from tests.logs.parsing import read
from tests.manual import reference
from tests.manual.pages import PAGES, blocks_of, calls_in, lines_of, prose_of, text_of
from tests.needs import REPOSITORY

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(REPOSITORY)))
LINK = re.compile(r"\]\(([^)\s]+)\)")


@pytest.mark.parametrize("name", reference.PAGES)
def test_the_generated_pages_are_current(name):
    assert text_of(name) == reference.page(name), "run `make manual`"


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_an_example_that_parses(name, capsys):
    (words,) = calls_in(COMMANDS[name].example)
    assert parse(words).verb == name
    with pytest.raises(SystemExit):
        parse([name, "--help"])
    assert f"\nexample: {COMMANDS[name].example}\n" in capsys.readouterr().out


def check_mention(span):
    """In a sentence a command may be incomplete, or a synopsis, but its verb and its flags must exist."""
    _, verb, *words = span.partition(" -- ")[0].split()
    if verb.startswith("-") or verb.isupper():
        return
    flags = {flag for names, _ in COMMANDS[verb].arguments for flag in names} | {*SWITCHES, *FILES}
    assert set(re.findall(r"(?<![\w'-])--[a-z-]+", " ".join(words))) <= flags, span


@each_page
def test_every_command_line_parses(page):
    lines = [line for block in blocks_of(page, "sh") for line in lines_of(block)]
    lines += [line for block in blocks_of(page, "") for line in lines_of(block) if "pitboard " in line]
    lines += re.findall(r"^    (pitboard\b.*)", prose_of(page), re.M)
    for words in (words for line in lines for words in calls_in(line)):
        try:
            parse(words)
        except SystemExit as end:  # --version
            assert end.code == 0
        except Problem as problem:
            pytest.fail(f"pitboard {' '.join(words)}: {problem}")
    for span in re.findall(r"`(pitboard\s[^`]+)`", prose_of(page)):
        check_mention(span)


@each_page
def test_every_toml_block_loads(page, home):
    for block in blocks_of(page, "toml"):
        document = tomllib.loads(block)
        if "base" in document:
            paths.replace_file(paths.config_dir() / "themes/mine.toml", block.encode())
            assert themes.load_palette("mine").accent == document["accent"]
            continue
        in_section = any(isinstance(value, dict) for value in document.values())
        (home / "block.toml").write_text(block if in_section else f"[{page.stem}]\n{block}")
        settings = config.load(home / "block.toml")
        if settings.keys:
            Keymap(settings.keys, settings.path, key_contexts())
        if settings.look.theme:
            themes.load_palette(settings.look.theme)


def test_the_config_page_has_every_section_and_key():
    shown = tomllib.loads("\n".join(blocks_of("docs/reference/config.md", "toml")))
    assert set(shown) == set(config.SECTIONS)
    assert {key for host in shown["hosts"].values() for key in host} == set(config.HOST_KEYS)
    known = {
        "aws": config.AWS_KEYS,
        "logs": config.LOG_KEYS,
        "look": config.LOOK_KEYS,
        "keep": config.KEEP_KEYS,
    }
    assert {name: set(shown[name]) for name in known} == {name: set(keys) for name, keys in known.items()}
    assert not [key for key in config.ALERT_KEYS if f"`{key}`" not in text_of("docs/reference/alerts.md")]


def anchors_of(page):
    titles = re.findall(r"^#+ (.*)", prose_of(page), re.M)
    return {re.sub(r"[^\w -]", "", LINK.sub("", title)).lower().replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", [*PAGES, REPOSITORY / "CHANGELOG.md"], ids=lambda page: page.stem)
def test_every_link_and_anchor_leads_somewhere(page):
    for link in LINK.findall(prose_of(page)):
        if not link.startswith("https://"):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            assert target.exists(), link
            assert not anchor or anchor in anchors_of(target), link


def test_the_index_links_every_page():
    index = REPOSITORY / "docs/README.md"
    linked = {(index.parent / link.partition("#")[0]).resolve() for link in LINK.findall(text_of(index))}
    assert {page.resolve() for page in PAGES if page != index} <= linked


def test_the_example_format_works_and_the_hooks_exist(monkeypatch):
    made = {}
    exec(blocks_of("docs/contributing/development.md", "python")[0], made)
    monkeypatch.setattr(reader, "discover", lambda: (made["Annealer"], *discover()))
    energy = read(b"sweep 1/9 E=-3.5\nsweep 2/9 E=-4.25\n").series["energy"]
    assert (energy.points, energy.best) == (2, -4.25)
    rows = re.findall(r"^\| `(\w+)` \| (.*?) \|", prose_of("docs/contributing/development.md"), re.M)
    assert len(rows) > 5
    for base, hooks in rows:
        for hook in re.findall(r"`(\w+)`", hooks):
            assert hasattr(getattr(watcher if base == "Watcher" else parts, base), hook)

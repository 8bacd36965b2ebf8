"""Reads the README and docs/."""

import re
import shlex

from tests.needs import REPOSITORY

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").rglob("*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.M | re.S)


def text_of(page):
    return (REPOSITORY / page).read_text(encoding="utf-8")


def prose_of(page):
    return FENCE.sub("", text_of(page))


def blocks_of(page, *languages):
    return [body for language, body in FENCE.findall(text_of(page)) if language in languages]


def lines_of(block):
    return [line for line in block.replace("\\\n", " ").splitlines() if line.strip()]


def calls_in(line):
    """The arguments of each call of pitboard in a shell line."""
    lexer = shlex.shlex(re.sub(r'^eval "\$\((.*)\)"', r"\1", line), posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    commands = [[]]
    for word in lexer:
        commands.append([]) if set(word) <= set("&|;<>") else commands[-1].append(word)
    return [words[1:] for words in commands if words[:1] == ["pitboard"]]

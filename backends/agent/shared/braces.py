"""Finds the placeholders in a launch's texts. Every other brace is the program's own."""

import re
from typing import Callable, Collection, Match

_LITERAL = r"""(?:"[^"\n]*"|'[^'\n]*')"""
_FOUND = re.compile(
    "|".join(
        (
            r"(?<![\w./-])(?:r?f|fr)" + _LITERAL,  # Python's own uses of braces
            r"""(?:"[^"'\n]*"|'[^"'\n]*')\.format\(""",
            r"(?<![${])(\\?)\{([\w.-]+)\}",  # not the shell's ${name}, nor a template's {{name}}
        )
    )
)


def filled(text: str, keys: Collection[str], word_for: Callable[[str, int], str]) -> str:
    """`word_for` is given a key and where it stands. A backslash before a placeholder keeps it as it is."""

    def word(match: Match[str]) -> str:
        escape, key = match.groups()
        if key not in keys:
            return match.group()
        return "{" + key + "}" if escape else word_for(key, match.start())

    return _FOUND.sub(word, text)

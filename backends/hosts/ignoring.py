"""Walks a folder as git would see it, whether or not it is a checkout."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from pathspec import GitIgnoreSpec

NEVER = (".git", ".pitboard")
Rules = Sequence[tuple[Path, GitIgnoreSpec]]  # each with the folder that it speaks for; the last one wins


def _rules(folder: Path, name: str = ".gitignore") -> Rules:
    if not (folder / name).is_file():
        return []
    lines = []
    for line in (folder / name).read_text("utf-8-sig", "surrogateescape").splitlines():
        try:
            GitIgnoreSpec.from_lines([line])
        except ValueError:  # To git, a malformed pattern matches nothing.
            continue
        lines.append(line)
    return [(folder, GitIgnoreSpec.from_lines(lines))]


def _inherited(source: Path) -> Rules:
    """What the checkout around the folder ignores, unless that is the whole folder."""
    top = next((each for each in (source, *source.parents) if (each / ".git").exists()), None)
    if top is None:
        return []
    above = [each for each in reversed(source.parents) if each.is_relative_to(top)]
    rules = [*_rules(top, ".git/info/exclude"), *(rule for each in above for rule in _rules(each))]
    return [] if above and _is_ignored(source, True, rules) else rules


def _is_ignored(path: Path, is_folder: bool, rules: Rules) -> bool:
    for base, spec in reversed(rules):
        verdict = spec.check_file(path.relative_to(base).as_posix() + "/" * is_folder).include
        if verdict is not None:
            return verdict
    return False


def walk(folder: Path, rules: Rules | None = None) -> Iterator[Path]:
    """Files, links and folders, each folder before what it holds. Links are not followed."""
    rules = [*(_inherited(folder) if rules is None else rules), *_rules(folder)]
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        path, is_folder = Path(entry.path), entry.is_dir(follow_symlinks=False)
        if entry.name not in NEVER and not _is_ignored(path, is_folder, rules):
            yield path
            if is_folder:
                yield from walk(path, rules)

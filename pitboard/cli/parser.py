"""Reads a command line by the table of commands."""

import argparse
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NoReturn

from pitboard import __version__
from pitboard.backends.agent.shared import secrets
from pitboard.backends.all_actions import ACTIONS
from pitboard.backends.model.problem import UsageProblem
from pitboard.cli.commands import COMMANDS, Subcommand

SWITCHES = {
    "--json": "print one JSON document and nothing else",
    "--yes": "do not ask",
    "--dry-run": "show the plan and change nothing",
    "--read-only": "refuse every change",
}
FILES = {"--config": "instead of ~/.config/pitboard/config.toml", "--ssh-config": "as ssh -F"}


class Parser(argparse.ArgumentParser):
    example = ""

    def format_help(self) -> str:
        """Adds the example on one line. As an epilog it would be wrapped, and could not be pasted."""
        return f"{super().format_help()}\nexample: {self.example}\n"

    def error(self, message: str) -> NoReturn:
        raise UsageProblem(secrets.mask(message), f"see `{self.prog} --help`")


def _add_shared(parser: argparse.ArgumentParser, top: bool) -> None:
    # A command's own default must not undo what was given before the command.
    group = parser.add_argument_group("options of every command")
    for flag, text in SWITCHES.items():
        group.add_argument(flag, action="store_true", default=False if top else argparse.SUPPRESS, help=text)
    for flag, text in FILES.items():
        default = None if top else argparse.SUPPRESS
        group.add_argument(
            flag, type=lambda name: Path(name).expanduser(), metavar="FILE", default=default, help=text
        )


def _fill(parser: argparse.ArgumentParser, command: Subcommand) -> None:
    parser.set_defaults(run=command.run)
    for names, settings in command.arguments:
        parser.add_argument(*names, **settings)
    _add_shared(parser, top=False)
    if command.name in ACTIONS and (trailing := ACTIONS[command.name].trailing):
        parser.usage = f"{parser.format_usage().removeprefix('usage: ').rstrip()} [-- {trailing.metavar}...]"
        parser.set_defaults(takes_rest=True)


def build(commands: Iterable[Subcommand] = COMMANDS.values()) -> Parser:
    top = Parser(
        prog="pitboard",
        description="A terminal cockpit for training on your own GPU machines and on EC2 Spot. "
        "With no command, it opens the cockpit.",
        allow_abbrev=False,
    )
    top.example = "pitboard --host marvin"
    top.add_argument("--version", action="version", version=f"pitboard {__version__}")
    top.add_argument(
        "--host", action="append", default=[], dest="hosts", metavar="H", help="also watch this host"
    )
    top.set_defaults(run="screens.open_cockpit", takes_rest=False, more_hosts=[])
    _add_shared(top, top=True)
    choices = top.add_subparsers(title="commands", metavar="COMMAND", dest="verb")
    for command in commands:
        parser = choices.add_parser(
            command.name, help=command.help, description=command.help, allow_abbrev=False
        )
        parser.example = command.example
        _fill(parser, command)
    return top


def _glue_values(words: Sequence[str]) -> list[str]:
    """Joins `--resume-with --ckpt={checkpoint}` with =, or argparse would take the value for a flag."""
    glued: list[str] = []
    for word in words:
        if glued[-1:] in (["--resume-with"], ["--docker-args"], ["--sbatch-args"]):
            glued[-1] += f"={word}"
        else:
            glued.append(word)
    return glued


def _parse_known(words: Sequence[str]) -> tuple[argparse.Namespace, list[str]]:
    """Builds only the command that is named, for speed. Help and errors list them all, so build all."""
    if {"-h", "--help"}.isdisjoint(words):
        try:
            return build(each for name, each in COMMANDS.items() if name in words).parse_known_args(words)
        except UsageProblem:
            pass
    return build().parse_known_args(words)


def parse(argv: Sequence[str]) -> argparse.Namespace:
    if "_ARGCOMPLETE" in os.environ:
        from pitboard.cli.completion import complete  # It loads argcomplete.

        complete(build())
    # Split by hand: argparse drops a second `--`, and the program must get its arguments as typed.
    cut = argv.index("--") if "--" in argv else len(argv)
    takes_rest = any(word in ACTIONS and ACTIONS[word].trailing for word in argv[:cut])
    arguments, unknown = _parse_known(_glue_values(argv[:cut] if takes_rest else argv))
    arguments.rest = list(argv[cut + 1 :]) if takes_rest else []
    if unknown or (arguments.rest and not arguments.takes_rest):
        hint = (
            "put -- before the words meant for the program"
            if arguments.takes_rest
            else "see `pitboard --help`"
        )
        raise UsageProblem(f"unknown arguments: {secrets.mask(' '.join(unknown or arguments.rest))}", hint)
    arguments.hosts = list(dict.fromkeys(arguments.hosts + arguments.more_hosts))
    return arguments

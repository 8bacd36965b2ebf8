"""Writes the tables of keys and commands in docs/reference/ from the code. `make manual` runs it."""

import re

from textual.keys import format_key

from pitboard.backends.actions.action import Risk
from pitboard.backends.all_actions import ACTIONS
from pitboard.cli import parser
from pitboard.cli.commands import COMMANDS, HOSTS
from pitboard.tui.app import CockpitApp
from pitboard.tui.keyboard.key_names import MOVES, action_named
from pitboard.tui.user_keys import focusable_panes, named_keys
from pitboard.tui.viewer import ViewerApp
from pitboard.tui.widgets.chart import Chart
from pitboard.tui.widgets.table import Table
from tests.needs import REPOSITORY

MARK = "<!-- `make manual` writes the rest. -->\n"
ASKS = {Risk.ADDS: "", Risk.STOPS: "yes", Risk.SPENDS: "with the cost", Risk.DESTROYS: "for a typed word"}
SUBJECTS = {"type": "price", "pid": "process", None: ""}
PANES = {"ReportPane": "The doctor", "ProcessPane": "Processes", "PriceChartPane": "Prices"}


def table(header, rows):
    lines = [" | ".join(cell.replace("|", r"\|") for cell in row) for row in [header, *rows]]
    return "\n".join([f"| {lines[0]} |", "|---" * len(header) + "|", *(f"| {line} |" for line in lines[1:])])


def sentence(text):
    return re.sub(r"[*~]", r"\\\g<0>", text[:1].upper() + text[1:])


def key_of(key):
    return f"`{key if '+' in key else format_key(key)}`".replace("⏎", "enter")


def key_rows(named):
    def row(name, same):
        first = same[0]
        more = f": {first.tooltip[0].lower()}{first.tooltip[1:]}" if first.tooltip else ""
        return " ".join(key_of(each.key) for each in same), f"`{name}`", first.description + more

    return [row(*each) for each in named.items()]


def key_sections():
    def rows_of(kind):
        return key_rows(named_keys(kind))

    def action_row(name, same):
        action = ACTIONS[action_named(same[0])]
        keys, name, _ = key_rows({name: same})[0]
        return keys, name, SUBJECTS.get(action.subject, action.subject), sentence(action.help)

    named = named_keys(CockpitApp)
    acting = {name: same for name, same in named.items() if action_named(same[0])}
    yield (
        "Actions",
        table(("Key", "Name", "On the selected", "Does"), [action_row(*each) for each in acting.items()]),
    )
    groups = {"Everywhere": key_rows({name: same for name, same in named.items() if name not in acting})}
    groups |= {"In a table": rows_of(Table), "In a chart": rows_of(Chart)}
    told = {*key_rows(acting), *(row for rows in groups.values() for row in rows)}
    moves = {f"`{name}`" for name in MOVES.values()}  # The table and the chart have told of these.
    for pane in focusable_panes():
        title = PANES.get(pane.__name__, pane.__name__.removesuffix("Pane"))
        own = [row for row in rows_of(pane) if row not in told and row[1] not in moves]
        groups[title] = list(dict.fromkeys([*groups.get(title, ()), *own]))
    groups["In `pitboard open`"] = [row for row in rows_of(ViewerApp) if row not in told]
    yield from ((title, table(("Key", "Name", "Does"), rows)) for title, rows in groups.items() if rows)


def usage(command):
    words = [command.name]
    for names, settings in command.arguments:
        if not names[0].startswith("-"):
            word = settings.get("metavar") or "|".join(settings["choices"])
            form = {"?": "[{}]", "+": "{}...", "*": "[{}]...", None: "{}"}[settings.get("nargs")]
            words.append(form.format(word))
    words += ["[--host H]..."] * (HOSTS in command.arguments)
    if command.name in ACTIONS and (trailing := ACTIONS[command.name].trailing):
        words.append(f"[-- {trailing.metavar}...]")
    return " ".join(words)


def option_rows(command):
    for names, settings in command.arguments:
        if names[0].startswith("-") and (names, settings) != HOSTS:
            value = settings.get("metavar") or "|".join(settings.get("choices", ()))
            yield f"`{', '.join(names)} {value}`".replace(" `", "`"), sentence(settings["help"])


def command_sections():
    def row(command):
        name = (
            f"[`{usage(command)}`](#{command.name})" if any(option_rows(command)) else f"`{usage(command)}`"
        )
        return name, sentence(command.help)

    looking = [row(each) for each in COMMANDS.values() if each.name not in ACTIONS]
    yield "Looking", table(("Command", "Does"), looking)
    acting = [(*row(COMMANDS[name]), ASKS[action.risk]) for name, action in ACTIONS.items()]
    yield "Acting", table(("Command", "Does", "Asks first"), acting)
    shared = [(f"`{flag}`", sentence(text)) for flag, text in parser.SWITCHES.items()]
    shared += [(f"`{flag} FILE`", sentence(text)) for flag, text in parser.FILES.items()]
    yield "Options of every command", table(("Option", "Meaning"), shared)
    for command in COMMANDS.values():
        if rows := list(option_rows(command)):
            yield command.name, f"`{command.example}`\n\n{table(('Option', 'Meaning'), rows)}"


PAGES = {
    "docs/reference/screen.md": ("###", key_sections),
    "docs/reference/commands.md": ("##", command_sections),
}


def page(name):
    preface, _ = (REPOSITORY / name).read_text(encoding="utf-8").split(MARK)
    level, sections = PAGES[name]
    return preface + MARK + "".join(f"\n{level} {title}\n\n{body}\n" for title, body in sections())


if __name__ == "__main__":
    for each in PAGES:
        (REPOSITORY / each).write_text(page(each), encoding="utf-8")

"""Every command, as data. Those that change something come from their actions."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from pitboard.backends.actions.action import Action
from pitboard.backends.all_actions import ACTIONS, INCREMENT, LAUNCH
from pitboard.backends.model.process import ORDERS

Argument = tuple[tuple[str, ...], Mapping[str, Any]]  # for add_argument


class Subcommand(NamedTuple):
    name: str
    run: str  # a function of this package, imported only when the command runs
    help: str
    example: str
    arguments: tuple[Argument, ...] = ()


def _argument(*names: str, **settings: Any) -> Argument:
    return names, settings


def _switch(*names: str, help: str) -> Argument:
    return _argument(*names, action="store_true", help=help)


def _repeated(flag: str, dest: str, metavar: str, help: str) -> Argument:
    return _argument(flag, action="append", default=[], dest=dest, metavar=metavar, help=help)


FILE_HELP = "a log, an event file, a trainer_state.json or a run's folder; also HOST:PATH, or - for a pipe"
HOSTS = _repeated("--host", "more_hosts", "H", "an SSH alias, user@address, an instance id, or local")
REGIONS = _repeated("--region", "regions", "R", "by default those of the config or the profile")
JOB = _argument("job", metavar="JOB", help="a name or an id")
EXPORT = _argument("--export", type=Path, metavar="FILE", help="write every point to a .csv or .json file")

LOOKING = (
    Subcommand("demo", "demo.open_demo", "try the cockpit on a simulated fleet", "pitboard demo"),
    Subcommand(
        "hosts",
        "listings.hosts",
        "read the hosts and their GPUs",
        "pitboard hosts --host marvin",
        (HOSTS,),
    ),
    Subcommand(
        "jobs",
        "listings.jobs",
        "list jobs",
        "pitboard jobs --json",
        (
            _argument(
                "words",
                nargs="*",
                metavar="WORD",
                help="only those with it, or is:starred, is:failed, since:2d",
            ),
            HOSTS,
            _switch("--disk", help="also measure what each holds on its disk"),
        ),
    ),
    Subcommand(
        "logs",
        "reports.logs",
        "print a job's log",
        "pitboard logs seg-1 -f",
        (
            JOB,
            HOSTS,
            _switch("-f", "--follow", help="keep printing until the job ends"),
            _switch("--raw", help="the host's own bytes, with no secret masked"),
            _argument("--node", metavar="H", help="only this host's lines, of a job on several"),
            _argument("--rank", type=int, metavar="N", help="only the lines that name this rank"),
        ),
    ),
    Subcommand(
        "wait",
        "reports.wait",
        "wait for jobs or a sweep to end; status 0 only if all succeeded",
        "pitboard wait seg-1",
        (_argument("jobs", nargs="+", metavar="JOB", help="a name, an id or a sweep"), HOSTS),
    ),
    Subcommand(
        "open",
        "reports.open_paths",
        "view any log, metric file or folder of runs",
        "pitboard open marvin:run.log",
        (_argument("files", nargs="+", metavar="PATH", help=FILE_HELP),),
    ),
    Subcommand(
        "read",
        "reports.read",
        "summarise any log, metric file or run's folder",
        "pitboard read train.log --json",
        (_argument("file", metavar="PATH", help=FILE_HELP), EXPORT),
    ),
    Subcommand(
        "compare",
        "reports.compare",
        "rank runs, with their flags, time and cost",
        "pitboard compare one-gpu four-gpus --target mean_dice=0.8",
        (
            _argument("jobs", nargs="+", metavar="JOB", help="a job, a sweep, or a path as `read` takes it"),
            HOSTS,
            _argument("--target", metavar="METRIC=VALUE", help="report the time and cost to reach this"),
            _argument("--by", metavar="METRIC", help="print the table, ranked by this metric"),
            _argument(
                "--smooth",
                metavar="N",
                type=int,
                default=1,
                help="print the table, ranked by the best median of N points in a row",
            ),
            _switch("--table", help="print the table instead of opening the curves"),
            EXPORT,
        ),
    ),
    Subcommand(
        "diff",
        "records.diff",
        "show how two jobs' source, flags and packages differ",
        "pitboard diff seg-1 seg-2",
        (JOB, _argument("other", metavar="JOB", help="another"), HOSTS),
    ),
    Subcommand(
        "checkpoints",
        "records.checkpoints",
        "list a job's checkpoints, with the headline metric at each",
        "pitboard checkpoints seg-2",
        (JOB, HOSTS),
    ),
    Subcommand(
        "stacks",
        "inspecting.stacks",
        "show where each rank of a job is, and which one the others wait for",
        "pitboard stacks seg-2",
        (JOB, HOSTS),
    ),
    Subcommand(
        "doctor",
        "inspecting.doctor",
        "report what a host has installed, and what does not fit",
        "pitboard doctor --host marvin",
        (HOSTS, _switch("--imports", help="also import each environment's frameworks")),
    ),
    Subcommand(
        "processes",
        "inspecting.processes",
        "list a host's processes, whoever started them",
        "pitboard processes python --host marvin",
        (
            _argument("words", nargs="*", metavar="WORD", help="show only rows with these words"),
            HOSTS,
            _argument("--sort", choices=ORDERS, default="gpu", help="by default by GPU memory"),
        ),
    ),
    Subcommand(
        "watch", "watching.watch", "send alerts and recover jobs, with no screen", "pitboard watch", (HOSTS,)
    ),
    Subcommand(
        "alerts", "watching.alerts", "list alerts, past and present", "pitboard alerts --json", (HOSTS,)
    ),
    Subcommand(
        "prices",
        "listings.prices",
        "Spot prices by zone",
        "pitboard prices g5.xlarge --days 30",
        (
            _argument("types", nargs="+", metavar="TYPE"),
            REGIONS,
            _argument("--days", type=int, metavar="N", help="1 to 90; by default 7"),
        ),
    ),
    Subcommand("instances", "listings.instances", "list EC2 instances", "pitboard instances", (REGIONS,)),
    Subcommand(
        "leftovers",
        "listings.leftovers",
        "list what bills while nothing runs, with its monthly cost",
        "pitboard leftovers",
        (REGIONS,),
    ),
    Subcommand(
        "completion",
        "completion.print_script",
        "print a shell's completion script",
        'eval "$(pitboard completion bash)"',
        (_argument("shell", choices=("bash", "zsh", "fish")),),
    ),
)


def _command_for(action: Action) -> Subcommand:
    arguments = []
    if action.subject:
        count = "+" if action.several else "?" if action is INCREMENT else None  # --drfc can stand for a job
        arguments.append(_argument("subject", nargs=count, metavar=action.subject.upper()))
    elif action is LAUNCH:
        arguments.append(
            _argument("preset", nargs="?", metavar="PRESET", help="from the config or ./pitboard.toml")
        )
    if action.subject in ("job", "pid") or any(option.name == "host" for option in action.options):
        arguments.append(HOSTS)
    for option in action.options:
        if option.is_switch:
            arguments.append(_argument(option.flag, action="store_true", default=None, help=option.help))
        elif option is not action.trailing and option.name != "host":
            how = "append" if option.repeats else "store"
            arguments.append(_argument(option.flag, action=how, metavar=option.metavar, help=option.help))
    return Subcommand(action.name, "acting.act", action.help, action.example, tuple(arguments))


COMMANDS = {command.name: command for command in (*LOOKING, *map(_command_for, ACTIONS.values()))}

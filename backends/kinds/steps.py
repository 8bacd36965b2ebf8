"""The steps of a start and of a stop, in words, from a host's plan."""

import shlex

from pitboard.backends.agent.protocol.record import Launch, StopPlan
from pitboard.backends.kinds import container

KEEP_NEWEST = "let checkpoint writes settle, and keep a copy of the newest"
CHOOSE_AGAIN = "choose again, since the stop may save a checkpoint or cut one off"


def start_steps(launch: Launch) -> list[str]:
    """What the host will run, from its masked account of a launch."""
    steps = [*filter(None, [launch.get("linger")])]
    steps += [f"mkdir -p {shlex.quote(path)}" for path in launch.get("makes") or ()]
    if (copy := launch.get("copy")) and (copy.get("ticket") or copy.get("like")):
        steps += [f"link {name} in the copy to {place}" for name, place in copy["links"].items()]
    if line := launch.get("boot_line"):
        steps.append(f"keep in your crontab until it ends: {line.partition(' # ')[0]}")
    if launch.get("waiting"):
        steps.append(f"wait {launch['waiting']}")
    variables = launch["env"] | (launch.get("visible") or {})
    exports = [f"export {name}={shlex.quote(value)}" for name, value in variables.items()]
    lines = [*filter(None, [launch["setup"]]), shlex.join(launch["command"])]
    direct = [f"cd {shlex.quote(launch['cwd'])}", *exports, *lines]
    steps += container.start_steps(launch, exports, lines) or direct
    if launch.get("on_notice"):
        steps.append(f"send it {launch['on_notice']} if EC2 gives notice of an interruption")
    if count := launch.get("restarts"):
        times = "once" if count == 1 else f"up to {count} times"
        steps.append(
            f"restart it {times} after a crash, a hang or NaN, and keep copies of its last saves for that"
        )
    return steps + ([f"stop it after {launch['max_hours']:g} h"] if launch["max_hours"] else [])


def inferred_steps(successor: Launch) -> list[str]:
    flags = [
        f"--{key.replace('_', '-')} " + (f'"{value}"' if "'" in value else shlex.quote(value))
        for key in successor.get("inferred") or ()
        if (value := str(successor.get(key)).strip())
    ]
    return [f"take {' and '.join(flags)}, as its files and its source show"] * bool(flags)


def keeping_step(successor: Launch) -> str:
    return f"keep a copy of the checkpoint until {successor['name']} has shown that it went on from there"


def stop_steps(stop: StopPlan, keeps_checkpoint: bool) -> list[str]:
    if stop.get("waiting"):
        return ["take it out of the line; it has not started"]
    pids = [str(pid) for pid in stop["pids"]]
    listed = " ".join(pids[:8]) + (f" and {len(pids) - 8} more" if pids[8:] else "")
    signals = [
        f"send SIGTERM to the script, then to the rest (now {listed or 'none'})",
        f"send SIGKILL to any left after {stop['grace']:g} s, and check that all are gone",
    ]
    return [KEEP_NEWEST] * keeps_checkpoint + (container.stop_steps(stop) or signals)

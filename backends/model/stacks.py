"""Where a job's ranks are, for people and for programs."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pitboard.backends.agent.protocol.stacks import Frame, Rank, Stack, Stacks
from pitboard.backends.agent.shared import stacks
from pitboard.backends.model.fields import iso_time

HELPERS = {"loader": "loader worker", "worker": "child process", "thread": "thread"}
UNREAD = (
    "Only root, or a process's own ancestors, may read it there. "
    "A py-spy on the job's PATH is used if it has been given cap_sys_ptrace."
)
Line = tuple[str, str]  # its text, and its tone


def _alike(ranks: Sequence[Rank]) -> list[tuple[list[Rank], list[Stack]]]:
    """The workers of these ranks, those with equal stacks together."""
    found: dict[object, tuple[list[Rank], list[Stack]]] = {}
    for rank in ranks:
        for worker in rank["workers"]:
            owners, workers = found.setdefault(stacks.likeness(worker), ([], []))
            owners += [rank] * (rank not in owners)
            workers.append(worker)
    # Those in the user's code first: the others are most often idle.
    return sorted(found.values(), key=lambda each: not any(map(stacks.is_users, each[1][0]["frames"])))


def _document(some: Sequence[Stack]) -> dict[str, object]:
    same = ("name", "state", "waits_on", "unread", "frames")
    return {"pids": [each["pid"] for each in some], **{key: some[0].get(key) for key in same}}


def _short(frame: Frame) -> str:
    """A library's file, from its package down."""
    return re.sub(r".*(?:-packages|/lib(?:64)?/python[\d.]*)/", "", frame["file"])


def _frame_lines(stack: Stack, indent: str) -> Iterator[Line]:
    if stack["unread"]:
        yield f"{indent}Its stack could not be read: {stack['unread']}", "danger"
    for frame in stack["frames"]:
        text = f"{indent}{frame['function']}  {_short(frame)}:{frame['line']}"
        yield text, "own" if stacks.is_users(frame) else "library"


def _about(some: Sequence[Stack]) -> str:
    pids = list(dict.fromkeys(str(each["pid"]) for each in some))
    listed = ", ".join(pids[:4]) + f" and {len(pids) - 4} more" * (len(pids) > 4)
    return f"{some[0]['name']}, pid {listed}, {stacks.state_words(some[0])}"


@dataclass(frozen=True)
class JobStacks:
    found: Stacks
    is_saved: bool  # from just before the job was ended

    def to_json(self) -> dict[str, object]:
        groups = stacks.groups_of(self.found["ranks"])
        return {
            "summary": stacks.summary(self.found),
            "odd_ranks": sorted(rank["rank"] for group in groups if group.is_odd for rank in group.ranks),
            "groups": [
                {
                    "ranks": [rank["rank"] for rank in ranks],
                    "hosts": list(dict.fromkeys(rank["host"] for rank in ranks)),
                    "waits_in": ranks[0]["waits_in"],
                    **_document([rank["stack"] for rank in ranks]),
                    "workers": [
                        {
                            "ranks": [each["rank"] for each in owners],
                            "role": some[0]["role"],
                            **_document(some),
                        }
                        for owners, some in _alike(ranks)
                    ],
                }
                for ranks, _ in groups
            ],
            "unreachable": self.found["missing"],
            "saved": self.is_saved,
            "time": iso_time(self.found["time"] or None),
        }

    def lines(self) -> Iterator[Line]:
        said, everyone = stacks.summary(self.found), self.found["ranks"]
        yield said[0].upper() + said[1:] + ".", "heading"
        if self.is_saved:
            yield "These were saved just before it was ended.", "library"
        for ranks, is_odd in stacks.groups_of(everyone):
            hosts = ", ".join(dict.fromkeys(rank["host"] or "" for rank in ranks))
            where = f" on {hosts}" * (len({rank["host"] for rank in everyone}) > 1)
            yield "", ""
            title = stacks.numbers(ranks).capitalize() + where + " (odd)" * is_odd
            yield f"{title}: {_about([rank['stack'] for rank in ranks])}", "danger" if is_odd else "heading"
            yield from _frame_lines(ranks[0]["stack"], "  ")
            for owners, some in _alike(ranks):
                role = HELPERS.get(some[0]["role"], "worker")
                count = (
                    f"{len(some)} {role}{'es' if role.endswith('s') else 's'}" if some[1:] else f"A {role}"
                )
                whose = f" of {stacks.numbers(owners)}" * (len(ranks) > 1)
                about = "" if some[0]["role"] == "thread" else f": {_about(some)}"
                yield f"  {count}{whose}{about}", "worker"
                yield from _frame_lines(some[0], "    ")
        if any(rank["stack"]["unread"] == stacks.DENIED for rank in everyone):
            yield "", ""
            yield UNREAD, ""

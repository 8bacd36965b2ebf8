"""Groups the stacks of a job's ranks, finds the odd ones, and sums them up in a sentence."""

import os
import re
from typing import Dict, List, NamedTuple, Optional, Sequence, Tuple

from ..protocol.stacks import Frame, Rank, Stack, Stacks

DENIED = "this user may not read its memory"
MOST_CLAUSES, MOST_NAMED = 3, 4
_ALSO_WORK = ("backward", "synchronize", "item", "cpu", "tolist", "block_until_ready")
_UPLOADERS = ("rsync", "scp", "aws", "gsutil", "gcloud", "rclone", "s5cmd", "azcopy", "git-lfs")
_LIBRARY = re.compile(r"/(?:site|dist)-packages/|/lib(?:64)?/python[\d.]*t?/|\A<frozen ")
_WAITING = re.compile(r"/(?:threading|queue|selectors|subprocess|(?:multiprocessing|futures)/\w+)\.py\Z")
_COMPILERS = (
    r"_dynamo/convert_frame|_inductor/(?:compile_fx|codecache)|cpp_extension|(?:triton|jax)/.*compiler"
)
# Each with the names of its functions, and of its files.
_PHASES = (
    ("compiling", r"compile\w*", r"/(?:{})\.py\Z".format(_COMPILERS)),
    ("saving", r"\w*save(?:_\w+)?|upload\w*", r"/torch/distributed/checkpoint/"),
    (
        "validating",
        r"(?:\w*_)?(?:eval\w*|val|valid|validat\w+|test|predict\w*|infer\w*|generate)(?:_\w+)?",
        None,
    ),
)


class Group(NamedTuple):
    """Ranks with equal stacks."""

    ranks: List[Rank]
    is_odd: bool


def is_users(frame: Frame) -> bool:
    return not _LIBRARY.search(frame["file"])


def joined(nodes: Sequence[Tuple[str, Optional[Stacks]]]) -> Stacks:
    """Of a job's nodes, in their order and with their hosts' names."""
    whole: Stacks = {"ranks": [], "time": 0, "cpu": 0, "missing": [host for host, part in nodes if not part]}
    size = max((len(part["ranks"]) for _, part in nodes if part), default=0)
    first = 0
    for host, part in nodes:
        for rank in part["ranks"] if part else ():
            number = rank["rank"] + first * rank["is_local"]
            whole["ranks"].append({**rank, "rank": number, "is_local": False, "host": rank["host"] or host})
        if part:
            whole["cpu"], whole["time"] = whole["cpu"] + part["cpu"], whole["time"] or part["time"]
            whole["missing"] += part["missing"]
        first += len(part["ranks"]) if part else size
    whole["ranks"].sort(key=lambda rank: rank["rank"])
    return whole


def likeness(stack: Stack) -> Tuple[object, ...]:
    """The same for equal stacks, though each node may have the code in another folder."""
    frames = tuple(
        (os.path.basename(each["file"]), each["line"], each["function"]) for each in stack["frames"]
    )
    if frames:
        return stack["role"], stack["state"] == "stopped", frames
    return stack["role"], stack["name"], stack["state"], stack["waits_on"]


def is_waiting(rank: Rank) -> bool:
    return bool(rank["waits_in"]) and rank["stack"]["state"] != "stopped"


def is_in_collective(rank: Rank) -> bool:
    """In the other waits a rank also spends most of a healthy step."""
    return is_waiting(rank) and rank["waits_in"] not in _ALSO_WORK


def groups_of(ranks: Sequence[Rank]) -> List[Group]:
    """The odd ones first: those for which the others wait, or else those that differ from most."""
    alike: Dict[Tuple[object, ...], List[Rank]] = {}
    for rank in ranks:
        alike.setdefault(likeness(rank["stack"]), []).append(rank)
    found = sorted(alike.values(), key=len)
    odd = [each for each in found if not is_waiting(each[0])]
    if len(odd) in (0, len(found)):
        odd = [each for each in found if each[0]["stack"]["state"] == "stopped"]
    if len(odd) in (0, len(found)):
        odd = found[:-1] if found and 2 * len(found[-1]) > len(ranks) else []
    return sorted((Group(each, each in odd) for each in found), key=lambda group: not group.is_odd)


def place(frames: Sequence[Frame]) -> str:
    """The innermost in the user's own code."""
    frame = next(filter(is_users, frames), frames[0])
    return "{} ({}:{})".format(frame["function"], os.path.basename(frame["file"]), frame["line"])


def state_words(stack: Stack) -> str:
    return stack["state"] + (" on " + stack["waits_on"] if stack["waits_on"] else "")


def _where(rank: Rank, in_full: bool, is_alone: bool) -> Tuple[str, str]:
    """The verb for one rank, and the rest of the clause."""
    stack = rank["stack"]
    frames = stack["frames"]
    if not frames:
        return "is", "{} ({})".format(state_words(stack), stack["name"])
    if is_in_collective(rank) if is_alone else is_waiting(rank):
        return "waits", "in {}{}".format(
            rank["waits_in"], ", called from " + place(frames) if in_full else ""
        )
    if stack["state"] == "stopped":
        return "is", "stopped by a signal, in " + place(frames)
    busy = [each for each in rank["workers"] if any(map(is_users, each["frames"]))]
    if busy and _WAITING.search(frames[0]["file"]):
        loaders = [each for each in busy if each["role"] == "loader"]
        if loaders and any(each["file"].endswith("/dataloader.py") for each in frames):
            return "is", "in {}, in a worker of its loader".format(place(loaders[0]["frames"]))
        return "is", "in {}, with a {} in {}".format(place(frames), busy[0]["role"], place(busy[0]["frames"]))
    return "is", "in " + place(frames) + (", " + state_words(stack) if stack["state"] == "blocked" else "")


def numbers(ranks: Sequence[Rank]) -> str:
    """As in "ranks 0-2, 5"."""
    runs: List[List[int]] = []
    for number in sorted(rank["rank"] for rank in ranks):
        if runs and runs[-1][-1] == number - 1:
            runs[-1].append(number)
        else:
            runs.append([number])
    spans = ("{}-{}".format(run[0], run[-1]) if run[2:] else ", ".join(map(str, run)) for run in runs)
    return "rank{} {}".format("s" * (len(ranks) > 1), ", ".join(spans))


def summary(found: Stacks) -> str:
    ranks, groups = found["ranks"], groups_of(found["ranks"])
    has_odd = any(group.is_odd for group in groups)
    alike: Dict[Tuple[bool, str, str], List[Rank]] = {}
    for group in groups:
        verb, rest = _where(group.ranks[0], group.is_odd or not has_odd, len(ranks) == 1)
        alike.setdefault((not group.is_odd, verb, rest), []).extend(group.ranks)
    clauses = []
    for (is_usual, verb, rest), some in sorted(
        alike.items(), key=lambda each: (each[0][0], each[1][0]["rank"])
    ):
        if len(some) == len(ranks) and not found["missing"]:
            who = (
                "it"
                if len(some) == 1
                else "both ranks"
                if len(some) == 2
                else "all {} ranks".format(len(some))
            )
        else:
            counted = len(some) > (1 if is_usual and has_odd else MOST_NAMED)
            who = "{} ranks".format(len(some)) if counted else numbers(some)
        verb = verb if len(some) == 1 else {"is": "are", "waits": "wait"}[verb]
        clauses.append((" ".join([who, verb, rest]), len(some)))
    said = [clause for clause, _ in clauses[:MOST_CLAUSES]]
    others = sum(count for _, count in clauses[MOST_CLAUSES:])
    said += ["{} more {} elsewhere".format(others, "is" if others == 1 else "are")] * bool(others)
    said += ["{} did not answer".format(", ".join(found["missing"]))] * bool(found["missing"])
    return "; ".join(said) or "none of its ranks has started"


def phase_of(ranks: Sequence[Rank]) -> Optional[str]:
    """Work that is often silent for long, if the ranks that the others wait for are in the midst of it."""
    frames = [f for rank in [r for r in ranks if not is_waiting(r)] or ranks for f in rank["stack"]["frames"]]
    for phase, function, file in _PHASES:
        for frame in frames:
            name = frame["function"].lower()
            # torch.compile's wrapper is around every step, and so is a `train_and_evaluate`.
            is_named = re.fullmatch(function, name) and not re.search(r"train(?!er)|wrapper", name)
            if is_named or (file and re.search(file, frame["file"])):
                return phase
    names = {each["name"] for rank in ranks for each in (rank["stack"], *rank["workers"])}
    return None if names.isdisjoint(_UPLOADERS) else "saving"

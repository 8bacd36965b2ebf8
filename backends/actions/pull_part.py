"""Narrows a pull to what --only names, and lists what there is to name."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from pitboard.backends.actions.action import ActionContext
from pitboard.backends.actions.saves import checkpoints_of
from pitboard.backends.agent.protocol import JobRef
from pitboard.backends.agent.protocol.results import ResultFile, ResultList
from pitboard.backends.agent.protocol.storage import SAVES, Save
from pitboard.backends.agent.shared.safe_paths import is_within
from pitboard.backends.model.group import Node
from pitboard.backends.model.job import Job
from pitboard.backends.model.problem import Problem

MOST_LISTED = 100


def _of_path(word: str, job: Job, files: Sequence[ResultFile]) -> list[ResultFile]:
    """By its path in the pulled folder or on the host, or else by the end of one."""
    path = re.sub(r"^nodes/[^/]+/", "", os.path.normpath(word)).removeprefix(f"{job.cwd}/")
    found = [file for file in files if is_within(file["path"], path) or is_within(file["source"], path)]
    ends = [file for file in files if f"/{path}/" in f"/{file['path']}/"]
    places = {f"/{file['path']}/".partition(f"/{path}/")[0][1:] + f"/{path}" for file in ends}
    if not found and len(places) > 1:
        raise Problem(f"{word} could be {' or '.join(sorted(places)[:4])}", "give more of its path")
    return found or ends


class Part:
    """What is wanted of each node's results."""

    def __init__(self, context: ActionContext, job: Job, words: Sequence[str]) -> None:
        self._context, self._job, self._words = context, job, words
        self._saves: dict[str, Save] = {}
        self._found: set[str] = set()
        self.meanings: list[str] = []

    async def resolve(self) -> None:
        if words := [word for word in self._words if word in ("best", "last")]:
            checkpoints = await checkpoints_of(self._context, self._job)
            self._saves = {word: checkpoints.named(word).save for word in words}
            self.meanings = [f"{word} is {checkpoints.named(word).name}" for word in words]

    async def _on_node(self, node: Node) -> Callable[[Save], list[Save]]:
        """Each node may hold its own ranks' part of a save."""
        if node.host == self._job.host or not self._saves:
            return lambda save: [save]
        own = (await self._context.fleet.session(node.host).ask(SAVES, JobRef(job=node.id)))["saves"]
        return lambda save: [each for each in own if each["position"] == save["position"] != {}]

    async def narrow(self, node: Node, listing: ResultList) -> ResultList:
        files, parts_of = listing["files"], await self._on_node(node)
        wanted: set[str] = set()
        is_whole, lacking = True, []
        for word in self._words:
            if word in self._saves:
                saves = parts_of(self._saves[word])
                places = [path for save in saves for path in save["real"]]
                found = [file for file in files if any(is_within(file["source"], each) for each in places)]
                if len(found) < (count := sum(save["count"] for save in saves)):
                    is_whole = False
                    lacking.append(
                        f"only {len(found)} of the {word} checkpoint's {count} files are among its results"
                    )
            else:
                found = _of_path(word, self._job, files)
                is_whole &= len(found) == 1 and os.path.basename(found[0]["path"]) == os.path.basename(word)
            wanted.update(file["path"] for file in found)
            self._found.update([word] * bool(found))
        kept = [index for index, file in enumerate(files) if file["path"] in wanted]
        return {
            **listing,
            "files": [files[index] for index in kept],
            "marks": [listing["marks"][index] for index in kept],
            "gaps": [] if is_whole else listing["gaps"] or lacking,
            "remarks": [],
        }

    def check_found(self) -> None:
        for word in (word for word in self._words if word not in self._found):
            hint = f"`pitboard pull {self._job.name} --dry-run --json` lists them"
            raise Problem(f"{word} is not among the results of {self._job.name}", hint)


def listed(files: Iterable[ResultFile]) -> list[dict[str, object]]:
    """The largest, with a checkpoint's folder or a crowded one as a single entry."""
    sizes = {file["path"]: file["stamp"][0] for file in files}
    crowd, entries = Counter(map(os.path.dirname, sizes)), Counter[str]()
    for path, size in sizes.items():
        folder = os.path.dirname(path)
        is_one = crowd[folder] > (1 if re.search(r"(?i)(?:checkpoint|ckpt|step)\D?\d+$", folder) else 50)
        entries[f"{folder}/" if folder and is_one else path] += size
    return [{"path": path, "size": size} for path, size in entries.most_common(MOST_LISTED)]

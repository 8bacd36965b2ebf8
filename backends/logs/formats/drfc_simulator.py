"""DeepRacer's simulator trace of 15 to 19 fields, as SIM_TRACE_LOG lines or as simtrace CSV."""

from collections.abc import Mapping
from dataclasses import dataclass

from pitboard.backends.logs.formats import Format
from pitboard.backends.logs.ledger import Ledger
from pitboard.backends.logs.line import Line, clean
from pitboard.backends.model.curves import Fact

_MARK = b"SIM_TRACE_LOG:"
_HEADER = b"episode,steps,X,Y,yaw,steer,throttle,action,reward,done"


@dataclass(slots=True)
class _Episode:
    number: bytes
    start: bytes
    reward: float = 0.0
    finished: bool = False


class DrfcSimulator(Format):
    name = "drfc-simulator"
    cues = ("SIM_TRACE_LOG", "episode,steps,X,Y")
    headline = ("progress",)
    order = 5

    def __init__(self, log: Ledger) -> None:
        super().__init__(log)
        self._csv = False
        self._workers: dict[str, _Episode] = {}
        self._sources: dict[bytes, str] = {b"": ""}
        self._steps = self._episodes = self._laps = 0
        self._reward = 0.0
        self._best_lap: float | None = None

    def read(self, line: Line) -> bool:
        # The densest lines there are, so they stay bytes, and nothing is converted until it is needed.
        lead, mark, row = line.raw.partition(_MARK)
        if not mark:
            if _HEADER in lead:
                self._csv = True
                self.log.follow(self)
                return True
            if not self._csv:
                return False
            lead, row = line.lead.encode(), line.text.encode()
        fields = row.split(b",")
        if len(fields) < 15:
            return bool(mark)
        if b"[" in fields[7]:
            while len(fields) > 15 and b"]" not in fields[7]:  # an action with a comma in it
                del fields[7]
        source = self._sources.get(lead)
        if source is None:
            source = self._source(lead, line)
        try:
            reward = float(fields[8])
            episode = self._workers.get(source)
            if episode is None or episode.number != fields[0] or (episode.finished and float(fields[1]) <= 1):
                episode = self._workers[source] = _Episode(fields[0], fields[14])
            episode.reward += reward
            if fields[9] == b"True" and not episode.finished:
                self._finish(line, episode, fields)
        except (ValueError, OverflowError):
            return bool(mark)  # another thread printed into the middle of it
        self._steps += 1
        self._reward += reward
        return True

    def _source(self, lead: bytes, line: Line) -> str:
        if b"|" not in lead and b"[" not in lead:
            return ""  # only a timestamp
        source = line.source if line.source in self.log.sources else ""
        if len(self._sources) < 256:
            self._sources[lead] = source
        return source

    def _finish(self, line: Line, episode: _Episode, fields: list[bytes]) -> None:
        index, progress = int(float(fields[0])), float(fields[11])
        start, end = (float(clean(stamp)) for stamp in (episode.start, fields[14]))
        episode.finished = True
        self._episodes += 1
        time = float(clean(fields[18])) if len(fields) > 18 and fields[18][:10].isdigit() else end
        values = {"progress": progress, "episode_reward": episode.reward}
        self.record(line, values, index, "episode", every=True, goal="max", time=time)
        if progress >= 100:
            lap = round(end - start, 6)
            self._laps += 1
            self._best_lap = lap if self._best_lap is None else min(lap, self._best_lap)
            self.record(line, {"lap_seconds": lap}, index, "episode", every=True, goal="min", time=time)
        if not self.log.facts.get("checkpoints_saved"):  # a trainer in the same log counts iterations
            self.log.report(line, "episode", self._episodes)

    def facts(self) -> Mapping[str, Fact]:
        return {
            "steps": self._steps,
            "episodes": self._episodes,
            "laps": self._laps,
            "best_lap_seconds": self._best_lap,
            "reward_sum": round(self._reward, 4),
        }

"""What a DeepRacer job has that other jobs do not."""

from dataclasses import dataclass

from pitboard.backends.agent.shared.simulators import dead_simulators


@dataclass(frozen=True)
class Race:
    prefix: str = ""
    run_id: str | None = None
    folder: str | None = None  # None if a run that was found could not be traced to one
    config: str | None = None  # its run.env
    bucket: str | None = None
    pretrained: str | None = None
    track: str | None = None
    race_type: str | None = None
    style: str | None = None  # swarm or compose
    evaluation: bool = False
    workers: int = 1
    workers_alive: int | None = None
    workers_seen: int | None = None  # alive or not
    phase: str | None = None  # starting, driving, updating or evaluating
    stalled: bool = False

    @property
    def loss(self) -> str | None:
        return dead_simulators(self.workers, self.workers_alive, self.workers_seen, self.phase)

    @property
    def alarm(self) -> str | None:
        """What is wrong with it, if it is meant to be running. An idle GPU is normal."""
        stall = "stalled: no episode or update for 15 minutes" if self.stalled else None
        return "; ".join(filter(None, [self.loss, stall])) or None

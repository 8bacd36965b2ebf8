"""Makes the agent importable from memory.

A bundle is this file followed by a call to `start`. It arrives over stdin, or is the copy that a
supervisor runs from.
"""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, Dict, Optional

PACKAGE = "pitboard_agent"
# What a kept copy runs, by its first argument. Crontabs and rented hosts store some of these flags.
ENTRYPOINTS = {
    "--errand": ".ec2.timer_commands",
    "--reboot": ".resuming.at_boot",
    "--shutdown": ".logind.shutdown",
    "--pump": ".core.log_pump",
    "--container": ".runners.docker.entrypoint",
    "--keep": ".runners.drfc.entrypoint",
    "--stacks": ".stacks.look",
    "--slurm": ".runners.slurm.batch",
    "--slurm-node": ".runners.slurm.on_node",
    "--mpi": ".launchers.mpi.entrypoint",
}


class SourceImporter:
    def __init__(self, sources: Dict[str, str]) -> None:
        self.sources = sources

    def find_spec(self, name: str, *_: object) -> Optional[ModuleSpec]:
        if name not in self.sources:
            return None
        loader: Any = self
        return ModuleSpec(name, loader, is_package=any(n.startswith(name + ".") for n in self.sources))

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        name = module.__name__
        exec(compile(self.sources[name], "<{}>".format(name), "exec"), module.__dict__)


def start(sources: Dict[str, str], bundle: Optional[bytes]) -> None:
    sys.meta_path.insert(0, SourceImporter(sources))
    if bundle is not None:
        importlib.import_module(PACKAGE + ".server").main(bundle)
    elif sys.argv[1] in ENTRYPOINTS:
        importlib.import_module(PACKAGE + ENTRYPOINTS[sys.argv[1]]).main(*sys.argv[2:])
    else:
        importlib.import_module(PACKAGE + ".core.supervisor").main(sys.argv[1])

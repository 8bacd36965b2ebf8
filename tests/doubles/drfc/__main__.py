"""Serves a stand-in DRFC host until Enter is pressed, and says how to point a shell at it."""

import shlex
import tempfile
from pathlib import Path

from tests.doubles.drfc import DrfcHost
from tests.doubles.ec2 import Moto
from tests.driving import end_jobs

with tempfile.TemporaryDirectory(prefix="drfc-") as scratch:
    moto, home = Moto(), Path(scratch, "home")
    host = DrfcHost(Path(scratch, "engine"), home, moto.url)
    host.control(saves=1000, pace=1)
    exports = (f"export {name}={shlex.quote(value)}\n" for name, value in host.environment.items())
    Path(scratch, "env").write_text("".join(exports))
    print(f"In another shell:\n  source {scratch}/env\n  pitboard launch --drfc ~/deepracer-for-cloud")
    print(f"Faults are switched on in {host.root}/control.json.")
    try:
        input("Enter ends it. ")
    finally:
        end_jobs(home)
        host.close()
        moto.close()

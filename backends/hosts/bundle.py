"""The agent as one compressed script, and the command that runs it from stdin."""

import functools
import importlib.util
import re
import shlex
import zlib
from pathlib import Path

from pitboard.backends.model.problem import Problem

AGENT = Path(__file__).parent.parent / "agent"
# One line with no backslash, single quote or "!", so that bash, dash, fish and tcsh all pass it on.
LOADER = (
    "import sys,zlib;"
    'sys.version_info<(3,6) and sys.exit("its Python is older than 3.6");'
    "i=sys.stdin.buffer;b=zlib.decompress(i.read(int(i.readline())));"
    'exec(b,{"BUNDLE":b})'
)


@functools.cache
def payload() -> bytes:
    sources = {}
    for path in sorted(AGENT.rglob("*.py")):
        parts = [part for part in path.relative_to(AGENT).with_suffix("").parts if part != "__init__"]
        sources[".".join(["pitboard_agent", *parts])] = path.read_text(encoding="utf-8")
    pynvml = importlib.util.find_spec("pynvml")
    if pynvml is None or pynvml.origin is None:
        raise Problem("pynvml is missing", "reinstall pitboard, which needs nvidia-ml-py")
    sources["pynvml"] = Path(pynvml.origin).read_text(encoding="utf-8")
    script = f"{sources.pop('pitboard_agent.boot')}\nstart({sources!a}, globals().get('BUNDLE'))\n"
    packed = zlib.compress(script.encode(), 3)
    return b"%d\n%b" % (len(packed), packed)


def remote_command(python: str | None) -> str:
    home, program = re.findall(r"(~/)?(.+)", python or "python3")[0]
    return f"{home}{shlex.quote(program)} -I -B -S -c '{LOADER}'"

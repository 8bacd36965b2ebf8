"""GPUs that real pynvml reads from the stand-in library in fake-nvml/."""

import subprocess
from pathlib import Path

import pytest

from tests import needs

SOURCE = Path(__file__).parent / "fake-nvml"
BUILDS = ("418", "455", "535-early", "580")
IDLE = "gpu\nname Tesla T4\nutil 0\nmem_used 0\nmem_total 15360\ntemp 40\npower 20\n"


def uuid(index):
    return f"GPU-00000000-0000-0000-0000-{index:012}"


class Gpus:
    def __init__(self, libraries, scenario, monkeypatch):
        self._libraries, self._scenario, self._monkeypatch = libraries, scenario, monkeypatch

    def set(self, text):
        """A scenario's text, or the name of one of the library's own."""
        draft = self._scenario.with_suffix(".new")
        draft.write_text((SOURCE / "scenarios" / text).read_text() if text.endswith(".txt") else text)
        draft.replace(self._scenario)

    def env(self, build="580"):
        return {"LD_LIBRARY_PATH": str(self._libraries / build), "FAKE_NVML_SCENARIO": str(self._scenario)}

    def install(self, text, build="580"):
        """On this machine."""
        self.set(text)
        for name, value in self.env(build).items():
            self._monkeypatch.setenv(name, value)


@pytest.fixture(scope="session")
def nvml_libraries(tmp_path_factory):
    needs.program("cc", "a C compiler")
    folder = tmp_path_factory.mktemp("nvml")
    subprocess.run(
        [needs.program("make", "make"), "-s", "-C", SOURCE, f"OUT={folder}", "CFLAGS=-O0"], check=True
    )
    return folder


@pytest.fixture
def gpus(nvml_libraries, tmp_path, monkeypatch):
    return Gpus(nvml_libraries, tmp_path / "gpus.txt", monkeypatch)

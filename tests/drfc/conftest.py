import pytest

from tests.doubles.drfc import DrfcHost
from tests.driving import end_jobs


@pytest.fixture
def drfc(start_moto, home, tmp_path, monkeypatch):
    host = DrfcHost(tmp_path / "engine", home, start_moto().url)
    for name, value in host.environment.items():
        monkeypatch.setenv(name, value)
    yield host
    end_jobs(home)
    host.close()

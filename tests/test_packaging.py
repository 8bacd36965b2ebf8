import json
import os
import shutil
import socket
import subprocess
import sys
import sysconfig
import zipfile

import pytest

from tests import needs


def test_a_wheel_built_from_the_sdist_adds_one_name_and_works_outside_the_checkout(tmp_path):
    ignored = shutil.ignore_patterns(".*", "build", "dist", "*.egg-info", "__pycache__")
    source = shutil.copytree(needs.REPOSITORY, tmp_path / "source", symlinks=True, ignore=ignored)
    subprocess.run(
        [sys.executable, "-m", "build", "--no-isolation", "-o", tmp_path, source],
        check=True,
        capture_output=True,
    )
    with zipfile.ZipFile(*tmp_path.glob("*.whl")) as wheel:
        assert {name.split("/")[0].split("-")[0] for name in wheel.namelist()} == {"pitboard"}
        wheel.extractall(tmp_path / "site")
    # With -S the checkout's editable install is out of sight, though its libraries are not.
    environment = {**os.environ, "PYTHONPATH": f"{tmp_path / 'site'}:{sysconfig.get_path('purelib')}"}
    code = (
        "import pitboard.cli, pitboard.tui.app as a; print(a.CockpitApp.CSS_PATH.read_text() and a.__file__)"
    )
    code += "; pitboard.cli.main(['hosts', '--json'])"
    place, _, hosts = subprocess.check_output(
        [sys.executable, "-S", "-c", code], env=environment, text=True
    ).partition("\n")
    assert place.startswith(str(tmp_path / "site"))
    assert json.loads(hosts)[0]["state"] == "up"


def test_the_agent_is_valid_python_36():
    code = "import sys\nfor path in sys.argv[1:]: compile(open(path, encoding='ascii').read(), path, 'exec')"
    sources = list((needs.REPOSITORY / "backends/agent").rglob("*.py"))
    assert sources
    subprocess.run([needs.python36(), "-I", "-c", code, *sources], check=True)


def test_the_guard_refuses_what_is_not_loopback(tmp_path, monkeypatch):
    # The events are raised by hand, so that nothing could go out even if the guard were broken.
    monkeypatch.setenv("LOOPBACK_GUARD_REPORT", str(tmp_path / "report"))
    with socket.socket() as unused:
        sys.audit("socket.connect", unused, ("127.0.0.2", 1))
        with pytest.raises(PermissionError):
            sys.audit("socket.connect", unused, ("192.0.2.1", 1))
    code = "import sys; sys.audit('socket.getaddrinfo', 'name.invalid', 1, 0, 0, 0)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 1
    assert (tmp_path / "report").read_text() == "socket.connect 192.0.2.1\nsocket.getaddrinfo name.invalid\n"

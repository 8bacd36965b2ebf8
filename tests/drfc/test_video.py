import contextlib
import functools
import http.server
import os
import re
import signal
import subprocess
import threading
import urllib.request

from tests.driving import PITBOARD, ask, until


def test_the_tunnel_reaches_the_runs_own_port(drfc, new_sshd, tmp_path):
    (tmp_path / "stream").write_text("frames")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as simulator:
        threading.Thread(target=simulator.serve_forever, daemon=True).start()
        drfc.edit("DR_RUN_ID=0", f"DR_RUN_ID={simulator.server_port - 8080}")
        host = new_sshd()
        host.env["PATH"] = f"{drfc.root / 'bin'}:{host.env['PATH']}"
        ask("launch", *host.start().flags, "--drfc", drfc.folder)
        command = [*PITBOARD, "drfc-video", "lap-1", *host.flags]
        tunnel = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True, start_new_session=True
        )
        try:
            url = re.search(r"http://\S+", tunnel.stdout.readline())[0]

            def fetch():
                with contextlib.suppress(OSError), urllib.request.urlopen(url + "stream", timeout=5) as reply:
                    return reply.read()

            assert until(fetch) == b"frames"
            assert str(simulator.server_port) not in url
        finally:
            os.killpg(tunnel.pid, signal.SIGKILL)
            tunnel.wait()
            simulator.shutdown()

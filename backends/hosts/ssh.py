"""An asyncssh connection made with the values that `ssh -G` gave, through any jump hosts."""

import asyncio
import contextlib
import os
import socket
from collections.abc import Iterator
from typing import Any

import asyncssh
from asyncssh.public_key import get_default_certificate_algs, get_default_public_key_algs

from pitboard.backends.hosts import known_hosts
from pitboard.backends.hosts.channel import tail_of
from pitboard.backends.hosts.login import Keyring, Login
from pitboard.backends.hosts.prompter import HostKeyRefused, NeedsUser, NoRoute, Prompter
from pitboard.backends.hosts.ssh_config import Resolved
from pitboard.backends.model.problem import Unreachable

CONNECT_TIMEOUT = 15.0
MOST_JUMPS = 8
WINDOW = 16 << 20  # bytes that a host may send in one round trip
PACKET = 250 << 10  # bytes. asyncssh pays by the packet, and OpenSSH sends none of over 256 kB.
Connection = asyncssh.SSHClientConnection


class SshChannel:
    def __init__(self, process: asyncssh.SSHClientProcess[bytes], connections: list[Connection]) -> None:
        self._process, self._connections = process, connections
        self._errors = asyncio.create_task(tail_of(process.stderr))

    def write(self, data: bytes) -> None:
        with contextlib.suppress(OSError):  # The reader finds the link gone, and says so.
            self._process.stdin.write(data)

    async def read(self) -> bytes:
        try:
            return await self._process.stdout.read(1 << 20)
        except (asyncssh.Error, OSError):
            return b""

    async def exit_report(self) -> tuple[int | None, str]:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(2):
                await self._process.wait_closed()
                return self._process.exit_status, await asyncio.shield(self._errors)
        return None, ""

    async def close(self) -> None:
        self._errors.cancel()
        await _close(self._connections)


async def _close(connections: list[Connection]) -> None:
    for connection in reversed(connections):
        connection.close()
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(connection.wait_closed(), 1)


class SshClient:
    def __init__(self) -> None:
        self._keyring = Keyring()

    async def start(self, host: Resolved, command: str, prompter: Prompter | None) -> SshChannel:
        route = [host]
        while jump := route[0].jump():
            if len(route) > MOST_JUMPS:
                raise NoRoute("its ProxyJump settings form a loop", "exclude the jump host from its own rule")
            route.insert(0, await jump.resolve())
        connections: list[Connection] = []
        try:
            for hop in route:
                try:
                    connections.append(
                        await self._connect(hop, connections[-1] if connections else None, prompter)
                    )
                except Unreachable as problem:
                    if hop is host:
                        raise
                    raise problem.at(f"jump host {hop.target.destination}") from None
            variables = dict(value.split("=", 1) for value in host.values.get("setenv", ()) if "=" in value)
            # Binary: one byte of invalid UTF-8 on a text channel closes the whole connection.
            process: asyncssh.SSHClientProcess[bytes] = await connections[-1].create_process(
                command,
                encoding=None,
                request_pty=False,
                window=WINDOW,
                max_pktsize=PACKET,
                env=variables,
                send_env=host.values.get("sendenv", ()),
            )
        except BaseException as error:
            await _close(connections)
            if isinstance(error, asyncssh.Error):
                raise Unreachable(f"cannot run a command: {error.reason}") from None
            raise
        return SshChannel(process, connections)

    async def _connect(
        self, host: Resolved, tunnel: Connection | None, prompter: Prompter | None
    ) -> Connection:
        known = await known_hosts.look_up(host)
        result = await self._attempt(host, tunnel, prompter, known)
        if isinstance(result, asyncssh.SSHKey):
            await known_hosts.admit(host, known, result, prompter)
            result = await self._attempt(host, tunnel, prompter, known)
        if isinstance(result, asyncssh.SSHKey):
            raise HostKeyRefused("its host key changed from one connection to the next")
        return result

    async def _attempt(
        self,
        host: Resolved,
        tunnel: Connection | None,
        prompter: Prompter | None,
        known: known_hosts.KnownKeys,
    ) -> Connection | asyncssh.SSHKey:
        """The connection, or the host's key if it is not a known one."""
        timeout = float(host.get("connecttimeout") or 0) or CONNECT_TIMEOUT
        deadline = asyncio.timeout(timeout)

        @contextlib.contextmanager
        def pause_timeout() -> Iterator[None]:
            deadline.reschedule(None)
            yield
            with contextlib.suppress(RuntimeError):  # The server gave up while the user was typing.
                deadline.reschedule(asyncio.get_running_loop().time() + timeout)

        login = Login(host, self._keyring, prompter, pause_timeout)
        place = f"{host.hostname} port {host.port}"
        try:
            async with deadline:
                return await asyncssh.connect(
                    host.hostname,
                    host.port,
                    tunnel=tunnel,
                    client_factory=lambda: login,
                    **_options(host, known),
                )
        except asyncssh.HostKeyNotVerifiable as error:
            if login.unknown_key is None:
                raise HostKeyRefused(
                    f"its host key is refused: {error.reason}", "check known_hosts"
                ) from None
            return login.unknown_key
        except asyncssh.PermissionDenied:
            hint = f"check that `ssh {host.target.destination}` works"
            if login.wanted and prompter is None:
                hint = f"it needs the {login.wanted[0].lower()}{login.wanted[1:]}: use a terminal, or ssh-add"
            raise NeedsUser(f"permission denied for {host.user}", hint) from None
        except TimeoutError:
            raise NoRoute(f"no answer from {place} in {timeout:g} s", "check that it is on") from None
        except asyncssh.ChannelOpenError as error:
            raise NoRoute(f"the jump host cannot reach {place}: {error.reason}") from None
        except (asyncssh.Error, ConnectionResetError, BrokenPipeError, ValueError) as error:
            raise Unreachable(f"SSH to {place} failed: {error}") from None
        except socket.gaierror:
            raise NoRoute(
                f"cannot resolve {host.hostname}", "check the name, or add it to the SSH config"
            ) from None
        except OSError as error:
            reason = os.strerror(error.errno).lower() if error.errno else error
            raise NoRoute(
                f"cannot connect to {place}: {reason}", "check that it is on and runs sshd"
            ) from None
        finally:
            login.close_agent()


def _options(host: Resolved, known: known_hosts.KnownKeys) -> dict[str, Any]:
    # Known kinds of key first. The rest are accepted too, so that a changed key is seen as one.
    algorithms = [
        *(get_default_certificate_algs() if known.authorities else ()),
        *(algorithm for key in known.trusted for algorithm in key.sig_algorithms),
        b"ssh-ed25519",
        *get_default_public_key_algs(),
    ]
    supported = {*get_default_certificate_algs(), *get_default_public_key_algs()}
    options: dict[str, Any] = {
        "config": None,
        "username": host.user,
        "host_key_alias": host.get("hostkeyalias"),
        "known_hosts": (known.trusted, known.authorities, known.revoked),
        "server_host_key_algs": [name.decode() for name in dict.fromkeys(algorithms) if name in supported],
        "x509_trusted_certs": None,
        "client_keys": None,  # Login offers them.
        "gss_host": None,
        "preferred_auth": host.get("preferredauthentications") or "publickey,keyboard-interactive,password",
        "public_key_auth": host.is_on("pubkeyauthentication"),
        "password_auth": host.is_on("passwordauthentication"),
        "kbdint_auth": host.is_on("kbdinteractiveauthentication")
        or host.is_on("challengeresponseauthentication"),
        "login_timeout": 0,
        "encryption_algs": "^aes128-gcm@openssh.com",  # First, as it costs asyncssh least for each packet.
        "family": {"inet": socket.AF_INET, "inet6": socket.AF_INET6}.get(host.get("addressfamily") or "", 0),
    }
    if host.is_on("compression"):
        options["compression_algs"] = ["zlib@openssh.com", "zlib", "none"]
    if address := host.get("bindaddress"):
        options["local_addr"] = (address, 0)
    if proxy := host.get("proxycommand"):
        # Through the user's shell, as ssh does. asyncssh would take what it writes to
        # stderr for SSH traffic, and the closing of that pipe for the end of the connection.
        shell = os.environ.get("SHELL") or "/bin/sh"
        options["proxy_command"] = [
            "/bin/sh",
            "-c",
            'exec "$0" -c "exec $1" 3>&2 2>/dev/null',
            shell,
            host.expand(proxy),
        ]
    return options

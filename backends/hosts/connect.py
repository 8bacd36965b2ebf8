"""Chooses the way to a host's agent: a pipe, asyncssh, or the system's ssh."""

import asyncio
import os
import sys
import warnings
from collections.abc import Awaitable, Callable
from pathlib import Path

from pitboard.backends.hosts import bundle
from pitboard.backends.hosts.channel import Channel, ChildChannel
from pitboard.backends.hosts.link import Link, NoAgent
from pitboard.backends.hosts.prompter import HostKeyRefused, NeedsUser, NoRoute, Prompter
from pitboard.backends.hosts.ssh_config import Resolved, SshTarget, run_openssh
from pitboard.backends.model.host import LOCAL, Endpoint, HostAddress
from pitboard.backends.model.problem import Unreachable

ONLY_OPENSSH = ("pkcs11provider", "knownhostscommand", "proxyusefdpass", "bindinterface", "revokedhostkeys")
FOR_THE_AGENT = (
    *("BatchMode=yes", "ClearAllForwardings=yes", "RemoteCommand=none", "PermitLocalCommand=no"),
    *("ControlMaster=no", "ForwardAgent=no", "ForwardX11=no", "ServerAliveInterval=5", "ConnectTimeout=15"),
)
SSH_FAILED = 255

StartOverSsh = Callable[[Resolved, str, Prompter | None], Awaitable[Channel]]


class Connector:
    def __init__(
        self,
        ssh_config: Path | None,
        prompter: Prompter | None,
        locate: Callable[[HostAddress], Awaitable[Endpoint | None]],
    ) -> None:
        self.ssh_config = ssh_config
        self.prompter = prompter
        self.places: dict[str, str] = {}  # the address that each host's name last led to
        self._locate = locate
        self._start: StartOverSsh | None = None
        self._at_once = asyncio.Semaphore(8)  # sshd starts dropping connections at ten.

    async def target(self, address: HostAddress) -> SshTarget:
        destination, options = await self._locate(address) or (address.destination, ())
        key = ("-i", os.path.expanduser(address.key)) if address.key else ()
        return SshTarget(destination, self.ssh_config, (*key, *options))

    async def connect(self, address: HostAddress) -> Link:
        if address.destination == LOCAL:
            python = os.path.expanduser(address.python or sys.executable)
            try:
                return await Link.open(await ChildChannel.start(bundle.command(python)))
            except OSError as error:
                raise Unreachable(
                    f"cannot run {python}: {error.strerror}", "correct `python` in the config"
                ) from None
        target = await self.target(address)
        async with self._at_once:
            host = await target.resolve()
            self.places[address.name] = host.hostname
            return await self._over_ssh(host, bundle.remote_command(address.python))

    async def _over_ssh(self, host: Resolved, command: str) -> Link:
        shared = host.get("controlpath") and (await run_openssh(*host.target.command("-O", "check")))[0] == 0
        openssh_first = shared or any(map(host.is_on, ONLY_OPENSSH))
        if openssh_first and (link := await _through_openssh(host, command)):
            return link
        if self._start is None:
            # The import is slow enough to delay keys, and spends time waiting, in which the agent is packed.
            start, _ = await asyncio.gather(
                asyncio.to_thread(_load_asyncssh), asyncio.to_thread(bundle.payload)
            )
            self._start = self._start or start  # All hosts share one, which keeps what the user has typed.
        prompter = None if host.is_on("batchmode") else self.prompter
        # On a Mac, ssh may find the passphrase in the Keychain, so it gets its turn before the user does.
        for asking in [None, prompter] if prompter and sys.platform == "darwin" else [prompter]:
            try:
                return await Link.open(await self._start(host, command, asking))
            except (NoRoute, NoAgent):
                raise
            except HostKeyRefused:
                if asking is prompter:
                    raise
            except Unreachable as problem:
                if not openssh_first and (link := await _through_openssh(host, command)):
                    return link
                if asking is prompter or not isinstance(problem, NeedsUser):
                    raise
                openssh_first = True
        raise AssertionError("the last way of connecting always returns or raises")


def _load_asyncssh() -> StartOverSsh:
    warnings.filterwarnings("ignore", module=r"asyncssh\.|cryptography\.")
    from pitboard.backends.hosts.ssh import SshClient

    return SshClient().start


async def _through_openssh(host: Resolved, command: str) -> Link | None:
    """None if ssh cannot log in without asking."""
    options = list(FOR_THE_AGENT)
    if not host.is_on("stricthostkeychecking"):
        options.append("StrictHostKeyChecking=accept-new")  # `no` would let a changed key through.
    ssh = host.target.command("-T", *(word for option in options for word in ("-o", option)))
    channel = await ChildChannel.start([*ssh, command], {**os.environ, "SSH_ASKPASS_REQUIRE": "never"})
    try:
        return await Link.open(channel)
    except NoAgent as problem:
        if problem.status != SSH_FAILED:
            raise
        if "IDENTIFICATION HAS CHANGED" in problem.errors or "revoked" in problem.errors.lower():
            raise HostKeyRefused("ssh refuses its host key, which has changed or is revoked") from None
    return None

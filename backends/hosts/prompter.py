"""The questions that connecting can raise. Each front end asks them in its own way."""

from typing import Protocol

from pitboard.backends.model.problem import Unreachable


class Prompter(Protocol):
    async def trust(self, host: str, key_type: str, fingerprint: str) -> bool: ...

    async def secret(self, host: str, prompt: str, echo: bool = False) -> str | None:
        """None if the user declines."""


class NeedsUser(Unreachable):
    """Trying again unasked would only ask again, or get the address banned."""


class HostKeyRefused(NeedsUser):
    """No other way of connecting may be tried after this."""

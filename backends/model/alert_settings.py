"""The [alerts] section. No message here repeats a value, since the webhook's address is a secret."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from pitboard.backends.agent.protocol.alerts import AlertRules, AlertSetup, Webhook
from pitboard.backends.model import option
from pitboard.backends.model.alert import KINDS

FORMATS = ("ntfy", "slack", "discord", "json")


@dataclass(frozen=True)
class AlertSettings:
    webhook: str | None = field(default=None, repr=False)
    format: str | None = None  # by default, told from the address
    from_hosts: bool = True
    command: str | None = field(default=None, repr=False)
    terminal: bool = True
    mute: tuple[str, ...] = ()
    stall_minutes: float = 5
    end_stalled_minutes: float | None = None
    temperature: float = 85
    disk_percent: float = 95
    budget_percent: float = 80  # The timer powers off at about 90.
    idle_minutes: float = 15
    hold_seconds: float = 10

    @property
    def hook(self) -> Webhook | None:
        return {"url": self.webhook, "format": self.format} if self.webhook else None

    def for_host(self, name: str | None, hourly_cost: float | None = None) -> AlertSetup:
        """What a new job's supervisor is told."""
        end_stalled = self.end_stalled_minutes and self.end_stalled_minutes * 60
        rules = AlertRules(host=name, mute=self.mute, stall=self.stall_minutes * 60, end_stalled=end_stalled)
        rules["hourly_cost"] = hourly_cost
        return {"rules": rules, "webhook": self.hook if self.from_hosts else None}


def _address(value: object) -> str | None:
    if not (url := option.text(value).strip()):
        return None
    try:
        parts = urlsplit(url)
        whole = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        whole = False
    if not whole or not re.fullmatch("[!-~]+", url):
        raise ValueError("needs an address that starts with https:// or http://, in ASCII with no spaces")
    return url


def _format(value: object) -> str:
    if (word := option.text(value).strip().lower()) not in FORMATS:
        raise ValueError("needs ntfy, slack, discord or json")
    return word


def _kinds(value: object) -> tuple[str, ...]:
    kinds = tuple(re.findall(r"[^\s,]+", " ".join(option.words(value)).lower()))
    if set(kinds) - set(KINDS):
        raise ValueError(f"needs some of {', '.join(KINDS)}")
    return kinds


def _percent(value: object) -> float:
    if not 1 <= (number := option.amount(value)) <= 100:
        raise ValueError("needs a number from 1 to 100")
    return number


ALERT_KEYS: Mapping[str, Callable[[object], object]] = {
    "webhook": _address,
    "format": _format,
    "from_hosts": option.switch,
    "command": lambda value: option.text(value).replace("\r\n", "\n").strip() or None,
    "terminal": option.switch,
    "mute": _kinds,
    "stall_minutes": option.positive,
    "end_stalled_minutes": option.positive,
    "temperature": option.positive,
    "disk_percent": _percent,
    "budget_percent": _percent,
    "idle_minutes": option.positive,
    "hold_seconds": option.amount,
}

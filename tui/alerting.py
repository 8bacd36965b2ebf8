"""How an alert gets the user's attention: a message, the terminal's own notification, the title bar."""

import os
from collections.abc import Iterable, Sequence

from rich.style import Style

from pitboard.backends.alerts.terminal import notification
from pitboard.backends.logs.sanitise import plain
from pitboard.backends.model.alert import Alert, AlertEvent
from pitboard.backends.model.snapshot import Snapshot
from pitboard.tui.base import BaseApp
from pitboard.tui.look import LOOK
from pitboard.tui.terminal.internals import write_to_terminal

MOST_AT_ONCE = 3
GRAVE = ("failed", "lost", "nan", "gpu")


def sign_of(alert: Alert) -> tuple[str, Style]:
    return (
        ("✓", LOOK.good) if alert.good else ("✗", LOOK.danger) if alert.kind in GRAVE else ("▲", LOOK.warning)
    )


def active_alerts(alerts: Iterable[Alert], snapshot: Snapshot) -> list[Alert]:
    """The gravest first. Those of hosts that are not watched are left out, as they may have cleared."""
    active = [
        each
        for each in alerts
        if not each.cleared and (each.until or not each.host or snapshot.host(each.host))
    ]
    return sorted(active, key=lambda each: (each.good, each.kind not in GRAVE, -each.raised))


def notify_terminal(app: BaseApp, alert: Alert) -> None:
    if app.cockpit.config.alerts.terminal:
        write_to_terminal(app, notification(alert, os.environ))


def announce(app: BaseApp, news: Sequence[AlertEvent]) -> None:
    told = [each for each in news if each.event != "cleared"]
    good = [each.alert for each in told if each.alert.good and each.event == "raised"]
    if good:  # One message for them all, and it takes no trouble's place.
        more = f", and {len(good) - 1} more" * (len(good) > 1)
        for alert in good[:MOST_AT_ONCE]:
            notify_terminal(app, alert)
        if not app.screen.is_modal:  # It would cover a plan that is being read.
            text = f"✓ {plain(good[0].title)}{more}\n{plain(good[0].message, 160)}"
            app.notify(text.strip(), timeout=4 if more else 8, markup=False)
    troubles = [each for each in told if each.event != "raised" or not each.alert.good]
    for event, alert in troubles[:MOST_AT_ONCE]:
        if event == "raised":
            notify_terminal(app, alert)
            text = f"{sign_of(alert)[0]} {plain(alert.title)}\n{plain(alert.message, 160)}"
        else:
            text = f"Not delivered: {plain(alert.title)}\n{plain('; '.join(alert.errors))}"
        app.notify(text, severity="warning", timeout=8, markup=False)

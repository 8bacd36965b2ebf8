"""The webhook, as a host uses it."""

from typing import Optional, Sequence

from ..shared.typed import TypedDict
from . import Empty, Verb


class Webhook(TypedDict, total=False):
    url: str  # a secret
    format: Optional[str]


class AlertRules(TypedDict, total=False):
    host: Optional[str]  # the cockpit's name for it
    hourly_cost: Optional[float]  # of the host
    mute: Sequence[str]  # kinds
    stall: float  # the fewest quiet seconds that count as one
    end_stalled: Optional[float]  # seconds; only on a rented host


class AlertSetup(TypedDict):
    """Goes with each verb that starts a job."""

    rules: AlertRules
    webhook: Optional[Webhook]


class AlertDocument(TypedDict):
    """What a webhook and the user's command are given."""

    kind: str
    title: str
    message: str
    host: Optional[str]
    job: Optional[str]
    raised: Optional[str]


class WebhookTest(TypedDict):
    webhook: Webhook
    alert: AlertDocument


class WebhookOutcome(TypedDict):
    error: Optional[str]


TEST_WEBHOOK = Verb[WebhookTest, WebhookOutcome]("alerts.test_webhook")
ERASE_WEBHOOKS = Verb[Empty, Empty]("alerts.erase_webhooks")

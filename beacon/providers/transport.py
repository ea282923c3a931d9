"""What the HTTP and the blocking transport share."""

import logging

from beacon.message import Message, Outcome, Verdict
from beacon.providers.base import Report

log = logging.getLogger(__name__)


NOT_BEGUN = "not begun before the deadline"


def too_late(provider: str) -> Outcome:
    return Outcome(Verdict.TRANSIENT, f"{provider}: {NOT_BEGUN}")


def raised(verdict: Verdict, provider: str, step: str, error: BaseException) -> Outcome:
    """Names the error's class alone, as its text may quote an address or a secret."""
    return Outcome(verdict, f"{provider}: {step} raised {type(error).__name__}")


def tell(report: Report, message: Message, outcome: Outcome) -> None:
    """Report an outcome. A fault in `report` must not stop the messages behind this one."""
    try:
        report(message, outcome)
    except Exception as error:
        log.error("Reporting the outcome of %s raised %s", message.id, type(error).__name__)

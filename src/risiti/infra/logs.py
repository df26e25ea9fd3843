"""Structured logs on standard error: readable at a terminal, JSON elsewhere, and with no secret or phone number."""

import logging
import re
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

import structlog
from structlog.typing import EventDict

log: structlog.typing.FilteringBoundLogger = structlog.get_logger()
request_id: ContextVar[str | None] = ContextVar("request_id", default=None)

_REPEAT_SECONDS = 60
_quiet_until: dict[str, float] = {}

_HIDDEN = "[hidden]"
_SECRET_WORD = r"(?:secret|password|passkey|token|credential|authorization|cookie|api_?key|_key\b)"
_SECRET_NAME = re.compile(_SECRET_WORD, re.IGNORECASE)
# An exception's text can quote anything, so secrets are found by shape. Bounded repeats keep this fast.
_SHAPES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"(://[^/\s:@]{0,256}:)[^/\s]{1,256}@", rf"\1{_HIDDEN}@"),
        (r"\b(Bearer|Basic) \S+", rf"\1 {_HIDDEN}"),
        (rf"""(?i)({_SECRET_WORD}\w{{0,32}}["']?(?:=|: ?))(?:b?"[^"]*"|b?'[^']*'|[^\s,&]+)""", rf"\1{_HIDDEN}"),
        (r"\b(?:rsk_|sk_|whsec_|FLWSECK)[\w+/=-]+", _HIDDEN),
        (r"[0-9a-fA-F]{32,}", _HIDDEN),  # The secrets in our URLs and cookies. An id is shorter.
        (r"[\w.+-]{1,64}@(?=[\w-]{1,64}\.)", "***@"),
        (r"(?<![\w.])\d(?:[ -]?\d){5,11}[ -]?(\d{3})(?!\w)", r"***\1"),
    )
]


def once_in_a_while(trouble: str) -> bool:
    """Whether to log a trouble that every request would otherwise repeat: at once, and then once a minute."""
    if time.monotonic() < _quiet_until.get(trouble, 0):
        return False
    _quiet_until[trouble] = time.monotonic() + _REPEAT_SECONDS
    return True


def _scrubbed(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {name: _HIDDEN if _SECRET_NAME.search(str(name)) else _scrubbed(each) for name, each in value.items()}
    if isinstance(value, list | tuple | set):
        return [_scrubbed(each) for each in value]
    if value is None or isinstance(value, float) or (isinstance(value, int) and value < 10**8):
        return value
    text = str(value)
    for shape, replacement in _SHAPES:
        text = shape.sub(replacement, text)
    return text


def _scrub(_: Any, __: str, event: EventDict) -> EventDict:
    scrubbed: EventDict = _scrubbed(event)
    if id := request_id.get():
        scrubbed["request_id"] = id
    return scrubbed


class _FromLibraries(logging.Handler):
    """Passes the logs of asyncio and other libraries through the same scrubbing as ours."""

    def emit(self, record: logging.LogRecord) -> None:
        say = log.error if record.levelno >= logging.ERROR else log.warning
        say("library_said", library=record.name, said=record.getMessage(), exc_info=record.exc_info)


class _StandardError:
    """A line that cannot be written, as on a full disk, must not stop the work being logged."""

    def _write(self, line: str) -> None:
        with suppress(OSError):
            sys.stderr.write(f"{line}\n")
            sys.stderr.flush()

    debug = info = warning = error = critical = _write


def configure(level: str) -> None:
    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            # Plain tracebacks: the rich kind prints local variables, and those hold secrets.
            structlog.processors.format_exc_info,
            _scrub,
            structlog.processors.TimeStamper(fmt="iso"),
            structlog.dev.ConsoleRenderer() if sys.stderr.isatty() else structlog.processors.JSONRenderer(),
        ],
        wrapper_class=structlog.make_filtering_bound_logger(logging.getLevelNamesMapping()[level.upper()]),
        logger_factory=lambda *_: _StandardError(),
    )
    logging.basicConfig(handlers=[_FromLibraries()], force=True)

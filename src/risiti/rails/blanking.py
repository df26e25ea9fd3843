"""Takes the secrets out of an exchange, before it is stored."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any
from urllib.parse import quote

from pydantic import SecretStr

from risiti.rails.exchanges import Exchange, text_of
from risiti.rails.notice import Notice
from risiti.rails.rail import Rail

BLANK = "[redacted]"

_HARMLESS_HEADERS = re.compile(
    r"accept|content-(type|length)|date|location|retry-after|user-agent|(x-)?rate-?limit.*"
    r"|x-(callback-url|country|currency|reference-id|target-environment)"
)
_NAME = (
    r"(?:[\w-]{0,40}?(?:password|passwd|passkey|secret|token|signature|credential|hash(?:val)?|authorization|jwt|cookie"
    r"|(?:api|app|private|subscription|consumer)[_-]?key|(?:access|authorization)[_-]?code)s?"
    r"|(?:[\w-]{0,40}?[_-])?(?:pin|otp|cvv|cvc|bvn|nin|pan))"
)
# Each has the value as its last group. They work on text, since a body may not parse, or may hold JSON in a string.
_NAMED_VALUES = [
    re.compile(pattern, re.IGNORECASE | re.DOTALL)
    for pattern in (
        rf'(?<!\\)"{_NAME}"\s*:\s*"((?:[^"\\]|\\.)++)',
        rf'\\"{_NAME}\\"\s*:\s*\\"((?:(?!\\").)++)',
        rf'"(?:name|key)"\s*:\s*"{_NAME}"\s*,\s*"value"\s*:\s*"((?:[^"\\]|\\.)++)',
        rf"<(?:\w+:)?{_NAME}(?:\s[^>]*)?>(<!\[CDATA\[.*?(?:\]\]>|\Z)|[^<]++)",
        rf"""\s{_NAME}=["']([^"']++)""",
        rf"""(?<![\w-]){_NAME}=([^&\s"'<\\]++)""",
        r"\bBearer\s+([\w.~+/=-]{12,})",
        r"con_\w+?(?:\\?/|%2F)([0-9a-f]{32})",  # The secret of a callback's or a return's URL.
    )
]
_NAMED_NUMBER = re.compile(rf'((\\?"){_NAME}\2\s*:\s*)\d+', re.IGNORECASE)
_SHORTEST = 6  # A shorter secret would be found inside ordinary words. It is blanked only under its name.


def without_secrets(exchange: Exchange, rail: Rail[Any]) -> Exchange:
    known = sorted(set(_known(exchange, rail)), key=len, reverse=True)

    def body(text: str) -> str:
        return _blanked(text_of(rail.redacted(Notice("unreadable", text.encode(errors="replace"))).body), known)

    def headers(given: Mapping[str, str]) -> dict[str, str]:
        lower = {name.lower(): value for name, value in given.items()}
        return {name: body(value) if _HARMLESS_HEADERS.fullmatch(name) else BLANK for name, value in lower.items()}

    return replace(
        exchange,
        url=_blanked(exchange.url, known),
        our_headers=headers(exchange.our_headers),
        their_headers=headers(exchange.their_headers),
        our_body=body(exchange.our_body),
        their_body=body(exchange.their_body),
    )


def _known(exchange: Exchange, rail: Rail[Any]) -> Iterator[str]:
    """The connection's own secrets and this call's token, which a provider may quote back under any name."""
    secrets = [value.get_secret_value() for _, value in rail.credentials if isinstance(value, SecretStr)]
    for name, value in (*exchange.our_headers.items(), *exchange.their_headers.items()):
        if re.fullmatch(_NAME, name, re.IGNORECASE):
            secrets.append(value.rpartition(" ")[2])
    for secret in secrets:
        if len(secret) >= _SHORTEST:
            yield from (secret, quote(secret, safe=""), secret.replace("/", "\\/"))


def _blanked(text: str, known: Iterable[str]) -> str:
    for secret in known:
        text = text.replace(secret, BLANK)
    for pattern in _NAMED_VALUES:
        text = pattern.sub(lambda found: found.string[found.start() : found.start(1)] + BLANK, text)
    return _NAMED_NUMBER.sub(rf"\1\2{BLANK}\2", text)

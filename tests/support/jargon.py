"""What an owner should never have to read."""

import re
from html.parser import HTMLParser

_JARGON = re.compile(
    "|".join(
        [
            r"(?<![\w{./@-])[a-z0-9]+(_[a-z0-9]+)+(?![\w@]|\.\w)",  # A name or an id, but no {blank} or event type.
            r"\b[a-z]{2,4}_[0-9a-f]{25}\b",
            r"\b(Input|String|List|Value) should\b|Extra inputs|Field required|Value error|ISO \d{4}",
            r"\[Errno|\b[A-Z]\w+(Error|Exception)\b|`|/v1/|\bnull\b|\btenant\b",
            r"(HTTP \d+)\W+HTTP \d+",
        ]
    )
)
_VERBATIM = ("code", "pre", "textarea")  # For what is copied, typed or quoted from a provider.


class _Prose(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.parts, self._depth = [], 0
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self._depth += tag in _VERBATIM

    def handle_endtag(self, tag):
        self._depth -= tag in _VERBATIM

    def handle_data(self, data):
        if not self._depth:
            self.parts.append(" ".join(data.split()))


def jargon_in(html):
    """Each piece of the page's text that holds some."""
    return [part for part in _Prose(html).parts if _JARGON.search(part)]

"""Controls need no key, so they must tell a program on this machine from a web page that a browser here has open."""

import re
from collections.abc import Mapping

_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)


def objection(headers: Mapping[str, str]) -> str | None:
    """Why a request with these headers may not use a control, if it may not."""
    host = headers.get("host", "")
    # A site can point its own name at loopback, and its pages then count as the same origin.
    if not _LOOPBACK.fullmatch(host):
        return "Controls answer only at 127.0.0.1 or localhost."
    if "forwarded" in headers or "x-forwarded-for" in headers:
        return "Controls do not answer through a proxy or a tunnel."
    # A browser names the page's origin on every request that can change something.
    if headers.get("origin", f"http://{host}") != f"http://{host}":
        return "Controls do not answer a web page. Send the request from a program, with no Origin header."
    return None

"""A blocking client of the controls of `risiti dev`. It needs only the standard library."""

import http.client
import json
import secrets
from contextlib import closing
from datetime import datetime, timedelta
from typing import Any
from urllib.parse import urlsplit

__tracebackhide__ = True  # pytest then shows a failure at the line of the test.


class Refused(Exception):
    """The API, a control or a simulator answered with an error."""

    def __init__(self, request: str, status: int, body: Any) -> None:
        self.status = status
        self.problem: dict[str, Any] = body if isinstance(body, dict) else {"detail": body}
        super().__init__(f"{request} gave {status}: {self.problem.get('detail', body)}")


def _send(method: str, url: str, body: Any = None, headers: dict[str, str] | None = None) -> Any:
    parts = urlsplit(url)
    target = f"{parts.path}?{parts.query}" if parts.query else parts.path
    # Not urllib, which would send this through a proxy that the environment names.
    with closing(http.client.HTTPConnection(parts.netloc)) as connection:
        sent = None if body is None else json.dumps(body).encode()
        try:
            connection.request(method, target, sent, {"Content-Type": "application/json", **(headers or {})})
        except ConnectionRefusedError:
            gone = f"Nothing answers at {parts.netloc}: `risiti dev` is not running, or the tenant was deleted."
            raise ConnectionRefusedError(gone) from None
        response = connection.getresponse()
        text = response.read().decode(errors="replace")
    answer = json.loads(text) if text and "json" in response.getheader("Content-Type", "") else text
    if response.status >= 400:
        raise Refused(f"{method} {target}", response.status, answer)
    return answer


class Tenant:
    """A fresh tenant with its own simulators and clock. As a context manager, it is deleted on leaving."""

    def __init__(self, dev_url: str, **form: Any) -> None:
        """`form` may have `providers`, `country`, `time_zone` and `name`."""
        if not dev_url.startswith("http://"):
            raise ValueError(f"The URL of `risiti dev` looks like http://127.0.0.1:8000, and not like {dev_url}.")
        tenants = f"{dev_url.rstrip('/')}/dev/tenants"
        about = _send("POST", tenants, form)
        self.id: str = about["tenant"]
        self.url: str = about["url"]
        self.api_key: str = about["api_key"]
        self.sandbox: str = about["sandbox"]
        self.connections: dict[str, str] = {name: each["id"] for name, each in about["connections"].items()}
        self.accounts: dict[str, str] = {name: each["account"] for name, each in about["connections"].items()}
        """Each connection's account at its simulator."""
        self.env: dict[str, str] = about["env"]
        self._controls = f"{tenants}/{self.id}"

    def __enter__(self) -> "Tenant":
        return self

    def __exit__(self, *_: object) -> None:
        _send("DELETE", self._controls)

    def __repr__(self) -> str:
        return f"<Risiti tenant {self.id} at {self.url}>"

    def api(self, method: str, path: str, body: Any = None) -> Any:
        """Calls Risiti's API with the tenant's key, and a new idempotency key."""
        headers = {"Authorization": f"Bearer {self.api_key}", "Idempotency-Key": secrets.token_hex(16)}
        return _send(method, self.url + path, body, headers)

    # Providers and payers. A payer's call returns once Risiti has handled it. Its webhooks may still be on their way.

    def plan(self, provider: str | None = None, /, **changes: Any) -> None:
        """Changes these fields of one simulator's plan, or of all. The other fields stay as they are."""
        self._control("plan", {"provider": provider} | changes)

    def pay(self, payment: str | None = None, *, order: str | None = None) -> None:
        """The payer pays this payment, or else the order's latest, or else the tenant's latest."""
        self._control("payer", {"action": "pay", "payment": payment, "order": order})

    def decline(self, payment: str | None = None, *, order: str | None = None, code: str | None = None) -> None:
        self._control("payer", {"action": "decline", "payment": payment, "order": order, "code": code})

    def deposit(
        self,
        provider: str,
        amount_minor: int,
        reference: str = "",
        payer: str | None = None,
        *,
        currency: str | None = None,
    ) -> Any:
        """Someone pays unasked, as at a paybill. Gives the money that moved, or None if they were turned away."""
        form = {"amount_minor": amount_minor, "currency": currency, "reference": reference, "payer": payer}
        return self._control("deposit", {"provider": provider} | form)

    def simulator(self, provider: str, method: str, control: str, body: Any = None) -> Any:
        """Calls any of a simulator's own controls, such as `money` or `settle`."""
        return _send(method, f"{self.sandbox}/{provider}/_/{control}", body)

    # Events. Keywords name fields of the event's `data`, and the values that they must have.

    def wait_for_event(self, type: str, /, *, count: int = 1, timeout: float = 10, **where: Any) -> Any:
        """Gives the first such event, or the one that makes up `count`. It may have come already."""
        return self._expect("events/wait", {"type": type, "where": where, "count": count, "timeout_seconds": timeout})

    def wait_for_delivery(self, type: str, /, *, count: int = 1, timeout: float = 10, **where: Any) -> Any:
        """As `wait_for_event`, and every endpoint that takes the event has answered it with a 2xx status."""
        form = {"type": type, "where": where, "count": count, "timeout_seconds": timeout, "delivered": True}
        return self._expect("events/wait", form)

    def events(self, type: str | None = None, /, **where: Any) -> Any:
        """Lets all that is under way end, and gives the events so far, oldest first."""
        return self._control("events", {"type": type, "where": where})["data"]

    def assert_no_event(self, type: str, /, **where: Any) -> None:
        """Lets all that is under way end, and fails if there has been such an event."""
        self._expect("events/none", {"type": type, "where": where})

    # The clock

    def now(self) -> datetime:
        return datetime.fromisoformat(_send("GET", f"{self._controls}/clock")["now"])

    def advance(self, *, days: float = 0, hours: float = 0, minutes: float = 0, seconds: float = 0) -> None:
        """Moves the tenant's clock ahead. All that falls due on the way has been done when it returns."""
        length = timedelta(days=days, hours=hours, minutes=minutes, seconds=seconds)
        self._control("clock", {"seconds": length.total_seconds()})

    def advance_to(self, moment: datetime | str) -> None:
        """Takes a time with a zone, or one as the API writes it."""
        self._control("clock", {"to": moment if isinstance(moment, str) else moment.isoformat()})

    def _expect(self, name: str, form: dict[str, Any]) -> Any:
        try:
            return self._control(name, form)
        except Refused as refused:
            if "happened" not in refused.problem:
                raise
            raise AssertionError("\n".join([refused.problem["detail"], *refused.problem["happened"]])) from None

    def _control(self, name: str, form: dict[str, Any]) -> Any:
        return _send("POST", f"{self._controls}/{name}", form)

"""Nigerian SMS gateways. Their default routes here are those that reach Do-Not-Disturb numbers."""

from typing import Any, Literal

from risiti.features.messages.gateways.gateway import Host, Outcome, Secret
from risiti.features.messages.gateways.sms import Sender, Sms, accepted, authorization, by_wording, dig


class Termii(Sms):
    api_key: Secret
    sender: Sender
    host: Host = "api.ng.termii.com"
    route: Literal["dnd", "generic"] = "dnd"

    @property
    def url(self) -> tuple[str, str]:
        return self.host, "/api/sms/send"

    def request(self, to: str, text: str) -> dict[str, Any]:
        body = {"to": to, "from": self.sender, "sms": text, "type": "plain", "channel": self.route}
        return {"json": body | {"api_key": self.secrets["api_key"]}}

    def read(self, body: Any) -> Outcome | None:
        id = dig(body, "message_id_str") or dig(body, "message_id")
        if id and dig(body, "code") in ("ok", None):
            return accepted(id)
        # It marks no failure as such, so only words that we know for a refusal make it safe to send again.
        reason = dig(body, "message")
        return self.refusal(dig(body, "code"), reason) if by_wording(reason) else None


class BulkSmsNigeria(Sms):
    api_key: Secret
    sender: Sender
    route: Literal["direct-corporate", "corporate", "direct-refund", "international", "otp"] = "direct-corporate"

    codes = {
        "recipient": "BSNG-2001 BSNG-2006",
        "credit": "BSNG-3000 BSNG-3002",
        "config": "BSNG-1000 BSNG-1001 BSNG-1002 BSNG-1003 BSNG-2004 BSNG-2011",
        "outage": "BSNG-4001 BSNG-4003 BSNG-5000 BSNG-5001",
        "unknown": "BSNG-2012",  # A duplicate was suppressed, so an earlier one probably went.
    }

    @property
    def url(self) -> tuple[str, str]:
        return "www.bulksmsnigeria.com", "/api/v2/sms"

    def request(self, to: str, text: str) -> dict[str, Any]:
        key = self.secrets["api_key"]
        body = {"from": self.sender, "to": to, "body": text, "gateway": self.route, "api_token": key}
        return {"json": body, "headers": authorization("Bearer", key)}

    def read(self, body: Any) -> Outcome | None:
        status = dig(body, "status") or dig(body, "data", "status")
        if status == "success":
            return accepted(dig(body, "data", "message_id"))
        error = dig(body, "error") if dig(body, "error", "message") or dig(body, "error", "code") else body
        refused = status == "error" or error is not body
        return self.refusal(dig(error, "code") or dig(body, "code"), dig(error, "message")) if refused else None

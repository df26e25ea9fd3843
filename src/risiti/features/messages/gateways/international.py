"""SMS gateways that serve many countries."""

from base64 import b64encode
from typing import Annotated, Any

from pydantic import Field

from risiti.features.messages.gateways.gateway import Host, Outcome, Secret
from risiti.features.messages.gateways.sms import Sender, Sms, Word, accepted, authorization, dig


class AfricasTalking(Sms):
    username: Word
    api_key: Secret
    sender: Sender | None = None

    codes = {"recipient": "403 404 406 409", "credit": "405", "config": "401 402 407", "outage": "500 501 502"}

    @property
    def url(self) -> tuple[str, str]:
        host = "api.sandbox.africastalking.com" if self.username == "sandbox" else "api.africastalking.com"
        return host, "/version1/messaging"

    def request(self, to: str, text: str) -> dict[str, Any]:
        form = {"username": self.username, "to": f"+{to}", "message": text}
        if self.sender:
            form["from"] = self.sender
        return {"data": form, "headers": {"apiKey": self.secrets["api_key"]}}

    def read(self, body: Any) -> Outcome | None:
        recipient = dig(body, "SMSMessageData", "Recipients")
        if recipient == []:  # How a bad sender id is refused.
            return Outcome("config", str(dig(body, "SMSMessageData", "Message")))
        code = dig(recipient, "statusCode")
        if str(code) in ("100", "101", "102"):
            return accepted(dig(recipient, "messageId"))
        return self.refusal(code, dig(recipient, "status")) if code else None


class Infobip(Sms):
    api_key: Secret
    sender: Sender
    host: Host = "api.infobip.com"

    @property
    def url(self) -> tuple[str, str]:
        return self.host, "/sms/3/messages"

    def request(self, to: str, text: str) -> dict[str, Any]:
        message = {"sender": self.sender, "destinations": [{"to": to}], "content": {"text": text}}
        return {"json": {"messages": [message]}, "headers": authorization("App", self.secrets["api_key"])}

    def read(self, body: Any) -> Outcome | None:
        status = dig(body, "messages", "status")
        group, name = str(dig(status, "groupId")), dig(status, "name")
        if group in ("1", "3"):  # Pending or delivered.
            return accepted(dig(body, "messages", "messageId"))
        if group in ("2", "4"):  # Undeliverable or expired.
            return Outcome("recipient", str(name))
        return self.refusal(None, name) if group == "5" else None


class Twilio(Sms):
    account_sid: Annotated[str, Field(pattern=r"^AC[0-9a-fA-F]{32}$")]
    auth_token: Secret
    sender: Sender

    codes = {"recipient": "21211 21610", "config": "21408 21612", "outage": "21611 20429"}

    @property
    def url(self) -> tuple[str, str]:
        return "api.twilio.com", f"/2010-04-01/Accounts/{self.account_sid}/Messages.json"

    def request(self, to: str, text: str) -> dict[str, Any]:
        login = b64encode(f"{self.account_sid}:{self.secrets['auth_token']}".encode()).decode()
        return {"data": {"To": f"+{to}", "From": self.sender, "Body": text}, "headers": authorization("Basic", login)}

    def read(self, body: Any) -> Outcome | None:
        if dig(body, "status") in ("failed", "undelivered"):
            return self.refusal(dig(body, "error_code"), dig(body, "error_message"))
        if id := dig(body, "sid"):
            return accepted(id)
        return self.refusal(dig(body, "code"), dig(body, "message")) if dig(body, "code") else None

"""Kenyan SMS gateways."""

from typing import Any, Self

from pydantic import model_validator

from risiti.features.messages.gateways.gateway import Host, Outcome, Secret
from risiti.features.messages.gateways.sms import Sender, Sms, Word, accepted, authorization, dig


class Advanta(Sms):
    """Many resellers speak this protocol, each on its own host."""

    api_key: Secret
    partner_id: Word
    sender: Sender
    host: Host = "quicksms.advantasms.com"

    codes = {
        "recipient": "1003",
        "credit": "1004",
        "config": "1001 1002 1006 1009 1010 4091 4092 4093",
        "outage": "1005 1007 4090",
    }

    @property
    def url(self) -> tuple[str, str]:
        return self.host, "/api/services/sendsms/"

    def request(self, to: str, text: str) -> dict[str, Any]:
        login = {"apikey": self.secrets["api_key"], "partnerID": self.partner_id}
        return {"json": login | {"shortcode": self.sender, "mobile": to, "message": text, "pass_type": "plain"}}

    def read(self, body: Any) -> Outcome | None:
        entry = dig(body, "responses") or body
        code = dig(entry, "respose-code") or dig(entry, "response-code")  # Both spellings are in use.
        if str(code) == "200":
            return accepted(dig(entry, "messageid"))
        return self.refusal(code, dig(entry, "response-description")) if code else None


class Celcom(Advanta):
    host: Host = "isms.celcomafrica.com"


class TextSms(Advanta):
    host: Host = "sms.textsms.co.ke"


class MobileSasa(Sms):
    api_key: Secret
    sender: Sender

    @property
    def url(self) -> tuple[str, str]:
        return "api.mobilesasa.com", "/v1/send/message"

    def request(self, to: str, text: str) -> dict[str, Any]:
        body = {"senderID": self.sender, "phone": to, "message": text}
        return {"json": body, "headers": authorization("Bearer", self.secrets["api_key"])}

    def read(self, body: Any) -> Outcome | None:
        if dig(body, "status") is True:
            return accepted(dig(body, "messageId"))
        return self.refusal(dig(body, "responseCode"), dig(body, "message")) if dig(body, "status") is False else None


class HostPinnacle(Sms):
    user_id: Word
    password: Secret | None = None
    api_key: Secret | None = None
    sender: Sender

    @model_validator(mode="after")
    def _can_log_in(self) -> Self:
        if not self.secrets:
            raise ValueError("needs a password or an api_key")
        return self

    @property
    def url(self) -> tuple[str, str]:
        return "smsportal.hostpinnacle.co.ke", "/SMSApi/send"

    def request(self, to: str, text: str) -> dict[str, Any]:
        form = {"userid": self.user_id, "senderid": self.sender, "mobile": to, "msg": text}
        form |= {"sendMethod": "quick", "msgType": "text", "output": "json", "duplicatecheck": "true"}
        if self.password:
            form["password"] = self.secrets["password"]
        return {"data": form, "headers": {"apikey": self.secrets["api_key"]} if self.api_key else {}}

    def read(self, body: Any) -> Outcome | None:
        if dig(body, "invalidMobile"):  # The status is still "success".
            return Outcome("recipient", "invalidMobile")
        if dig(body, "status") == "success":
            return accepted(dig(body, "transactionId"))
        return self.refusal(dig(body, "statusCode"), dig(body, "reason")) if dig(body, "status") == "error" else None


class TalkSasa(Sms):
    api_key: Secret
    sender: Sender

    @property
    def url(self) -> tuple[str, str]:
        return "bulksms.talksasa.com", "/api/v3/sms/send"

    def request(self, to: str, text: str) -> dict[str, Any]:
        body = {"recipient": to, "sender_id": self.sender, "type": "plain", "message": text}
        return {"json": body, "headers": authorization("Bearer", self.secrets["api_key"])}

    def read(self, body: Any) -> Outcome | None:
        if dig(body, "status") == "success":
            return accepted(dig(body, "data", "uid"))
        return self.refusal(None, dig(body, "message")) if dig(body, "status") == "error" else None


class BlessedTexts(Sms):
    api_key: Secret
    sender: Sender

    codes = {"recipient": "1006 1007 1008", "credit": "1009", "config": "1001 1002 1003 1004 1005"}

    @property
    def url(self) -> tuple[str, str]:
        return "sms.blessedtexts.com", "/api/sms/v1/sendsms"

    def request(self, to: str, text: str) -> dict[str, Any]:
        return {"json": {"api_key": self.secrets["api_key"], "sender_id": self.sender, "phone": to, "message": text}}

    def read(self, body: Any) -> Outcome | None:
        code = dig(body, "status_code")
        if str(code) == "1000":
            return accepted(dig(body, "message_id"))
        return self.refusal(code, dig(body, "status_desc")) if code else None

"""Each gateway's wire protocol. Where the HTTP status of a refusal is not published, it comes inside a 200."""

import json
import re
from base64 import b64decode
from collections.abc import Mapping
from typing import Any

from aiohttp import web
from aiohttp.web import json_response

from risiti.testing.sandbox.sms.gateway import SENDER, Gateway, NoticeResult, Submission

_WORDS = {
    "bad_key": "Invalid credentials",
    "bad_sender": "Sender ID is not registered",
    "bad_number": "Invalid phone number",
    "no_credit": "Insufficient balance",
}


async def _form(request: web.Request) -> dict[str, str]:
    return {name: str(value) for name, value in (await request.post()).items()}


async def _json(request: web.Request) -> Any:
    if request.content_type != "application/json":
        raise ValueError("the body must be JSON")
    return await request.json()


def _token(request: web.Request, scheme: str) -> str:
    given, _, token = request.headers.get("Authorization", "").partition(" ")
    return token if given == scheme else ""


def _demand(fields: Mapping[str, Any], **patterns: str) -> None:
    for name, pattern in patterns.items():
        if not re.fullmatch(pattern, str(fields[name])):
            raise ValueError(f"{name} must be {pattern}")


class AfricasTalking(Gateway):
    name, path, plus = "africastalking", "/version1/messaging", "+"
    _SHARED_SENDER = "AFRICASTKNG"
    senders = (SENDER, _SHARED_SENDER)

    def login(self) -> dict[str, str]:
        return {"username": "sandbox", "api_key": self.key}

    async def read(self, request: web.Request) -> Submission:
        form = await _form(request)
        _demand(request.headers, Accept="application/json")
        key = request.headers.get("apiKey", "") if form["username"] == "sandbox" else ""
        return Submission(key, form.get("from", self._SHARED_SENDER), form["to"], form["message"])

    def answer(self, given: Submission) -> web.Response:
        return self._reply_to_all([self.send(given, to.strip()) for to in given.to.split(",")])

    def reply(self, result: NoticeResult, to: str, id: str) -> web.Response:
        return self._reply_to_all([(result, to, id)])

    def _reply_to_all(self, ends: list[tuple[NoticeResult, str, str]]) -> web.Response:
        results = [result for result, _, _ in ends]
        if "bad_key" in results:
            return web.Response(status=401, text="The supplied authentication is invalid")
        data: dict[str, Any] = {"Message": "InvalidSenderId", "Recipients": []}
        if "bad_sender" not in results:
            sent = results.count("sent")
            summary = f"Sent to {sent}/{len(ends)} Total Cost: {f'KES {0.8 * sent:.4f}' if sent else 0}"
            data = {"Message": summary, "Recipients": [self._recipient(*end) for end in ends]}
        # Its own SDK reads a reply as JSON only if the type has no charset.
        body = json.dumps({"SMSMessageData": data}).encode()
        return web.Response(status=201, body=body, content_type="application/json")

    def _recipient(self, result: NoticeResult, to: str, id: str) -> dict[str, Any]:
        if result == "sent":
            return {"statusCode": 101, "status": "Success", "number": to, "cost": "KES 0.8000", "messageId": id}
        bad_number = (406, "UserInBlacklist") if to in self.plan.blacklist else (403, "InvalidPhoneNumber")
        code, status = bad_number if result == "bad_number" else (405, "InsufficientBalance")
        return {"statusCode": code, "status": status, "number": to, "cost": "0", "messageId": "None"}


class Termii(Gateway):
    name, path = "termii", "/api/sms/send"

    async def read(self, request: web.Request) -> Submission:
        body = await _json(request)
        _demand(body, type="plain", channel="dnd|generic")
        return Submission(body["api_key"], body["from"], body["to"], body["sms"])

    def reply(self, result: NoticeResult, to: str, id: str) -> web.Response:
        if result == "sent":
            return json_response({"code": "ok", "message": "Successfully Sent", "message_id": id, "message_id_str": id})
        return json_response({"message": _WORDS[result]}, status={"bad_key": 401, "bad_sender": 404}.get(result, 400))


class Advanta(Gateway):
    name, path, home = "advanta", "/api/services/sendsms/", "254"

    def login(self) -> dict[str, str]:
        return {"api_key": self.key, "partner_id": "1234"}

    async def read(self, request: web.Request) -> Submission:
        body = await _json(request)
        key = body["apikey"] if str(body["partnerID"]) == "1234" else ""
        return Submission(key, body["shortcode"], body["mobile"], body["message"])

    def reply(self, result: NoticeResult, to: str, id: str) -> web.Response:
        if result == "sent":  # The misspelling is theirs.
            entry = {"respose-code": 200, "response-description": "Success", "mobile": to, "messageid": id}
            return json_response({"responses": [entry]})
        code = {"bad_key": 1006, "bad_sender": 1001, "bad_number": 1003, "no_credit": 1004}[result]
        entry = {"response-code": code, "response-description": _WORDS[result]}
        return json_response({"responses": [entry]} if result == "bad_number" else entry)


class Celcom(Advanta):
    name = "celcom"


class TextSms(Advanta):
    name = "textsms"


class MobileSasa(Gateway):
    name, path = "mobilesasa", "/v1/send/message"

    async def read(self, request: web.Request) -> Submission:
        body = await _json(request)
        return Submission(_token(request, "Bearer"), body["senderID"], body["phone"], body["message"])

    def reply(self, result: NoticeResult, to: str, id: str) -> web.Response:
        if result == "sent":
            return json_response({"status": True, "responseCode": "0200", "message": "Accepted", "messageId": id})
        return json_response({"status": False, "responseCode": "0422", "message": _WORDS[result]})


class HostPinnacle(Gateway):
    name, path = "hostpinnacle", "/SMSApi/send"

    def login(self) -> dict[str, str]:
        return {"user_id": "sandbox", "password": self.key}

    async def read(self, request: web.Request) -> Submission:
        form = await _form(request)
        _demand(form, userid="sandbox", sendMethod="quick", msgType="text", output="json")
        key = request.headers.get("apikey") or form["password"]
        return Submission(key, form["senderid"], form["mobile"], form["msg"])

    def reply(self, result: NoticeResult, to: str, id: str) -> web.Response:
        if result not in ("sent", "bad_number"):
            return json_response({"status": "error", "statusCode": "400", "reason": _WORDS[result]})
        numbers = {"mobile": to, "invalidMobile": ""} if result == "sent" else {"mobile": "", "invalidMobile": to}
        return json_response({"status": "success", "transactionId": id, "statusCode": "200", **numbers})


class TalkSasa(Gateway):
    name, path = "talksasa", "/api/v3/sms/send"

    async def read(self, request: web.Request) -> Submission:
        body = await _json(request)
        _demand(body, type="plain")
        return Submission(_token(request, "Bearer"), body["sender_id"], body["recipient"], body["message"])

    def reply(self, result: NoticeResult, to: str, id: str) -> web.Response:
        if result == "sent":
            return json_response({"status": "success", "data": {"uid": id, "to": to}})
        return json_response({"status": "error", "message": _WORDS[result]})


class BlessedTexts(Gateway):
    name, path = "blessedtexts", "/api/sms/v1/sendsms"

    async def read(self, request: web.Request) -> Submission:
        body = await _json(request)
        return Submission(body["api_key"], body["sender_id"], body["phone"], body["message"])

    def reply(self, result: NoticeResult, to: str, id: str) -> web.Response:
        if result == "sent":
            return json_response([{"status_code": "1000", "status_desc": "Success", "message_id": id, "phone": to}])
        code = {"bad_key": "1002", "bad_sender": "1004", "bad_number": "1008", "no_credit": "1009"}[result]
        return json_response({"status_code": code, "status_desc": _WORDS[result]})


class BulkSmsNigeria(Gateway):
    name, path, home = "bulksmsnigeria", "/api/v2/sms", "234"

    async def read(self, request: web.Request) -> Submission:
        body = {"gateway": "direct-refund"} | await _json(request)
        _demand(body, gateway="direct-refund|direct-corporate|corporate|international|otp")
        return Submission(_token(request, "Bearer") or body["api_token"], body["from"], body["to"], body["body"])

    def reply(self, result: NoticeResult, to: str, id: str) -> web.Response:
        if result == "sent":
            return json_response({"status": "success", "code": "BSNG-0000", "data": {"message_id": id}})
        if result == "bad_key":
            return json_response({"message": "Unauthenticated."}, status=401)
        code = {"bad_sender": "BSNG-2004", "bad_number": "BSNG-2001", "no_credit": "BSNG-3000"}[result]
        return json_response({"status": "error", "error": {"code": code, "message": _WORDS[result]}})


class Infobip(Gateway):
    name, path = "infobip", "/sms/3/messages"

    async def read(self, request: web.Request) -> Submission:
        (message,) = (await _json(request))["messages"]
        (destination,) = message["destinations"]
        return Submission(_token(request, "App"), message["sender"], destination["to"], message["content"]["text"])

    def reply(self, result: NoticeResult, to: str, id: str) -> web.Response:
        if result == "bad_key":
            return json_response({"errorCode": "E401", "description": _WORDS[result]}, status=401)
        group, name = {
            "sent": (1, "PENDING_ACCEPTED"),
            "bad_sender": (5, "REJECTED_SENDER"),
            "bad_number": (5, "REJECTED_DESTINATION"),
            "no_credit": (5, "REJECTED_NOT_ENOUGH_CREDITS"),
        }[result]
        status = {"groupId": group, "groupName": name.partition("_")[0], "name": name}
        return json_response({"messages": [{"messageId": id, "destination": to, "status": status}]})


class Twilio(Gateway):
    _ACCOUNT = "AC" + "0" * 32
    name, path, plus = "twilio", f"/2010-04-01/Accounts/{_ACCOUNT}/Messages.json", "+"

    def login(self) -> dict[str, str]:
        return {"account_sid": self._ACCOUNT, "auth_token": self.key}

    async def read(self, request: web.Request) -> Submission:
        form = await _form(request)
        account, _, key = b64decode(_token(request, "Basic")).decode().partition(":")
        return Submission(key if account == self._ACCOUNT else "", form["From"], form["To"], form["Body"])

    def reply(self, result: NoticeResult, to: str, id: str) -> web.Response:
        if result == "sent":
            return json_response({"sid": id, "status": "queued", "to": to}, status=201)
        # No code for an empty balance is known, so that refusal bears the code of a closed account.
        code, status = {"bad_sender": (21612, 400), "bad_number": (21610, 400)}.get(result, (20003, 401))
        return json_response({"code": code, "message": _WORDS[result], "status": status}, status=status)


PROTOCOLS: tuple[type[Gateway], ...] = (
    AfricasTalking, Termii, Advanta, Celcom, TextSms, MobileSasa, HostPinnacle, TalkSasa, BlessedTexts,
    BulkSmsNigeria, Infobip, Twilio,
)  # fmt: skip

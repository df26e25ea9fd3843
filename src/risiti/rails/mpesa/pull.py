"""Pull Transactions: what was paid to a shortcode in the last 48 hours."""

import re
from collections.abc import AsyncIterator
from dataclasses import replace
from datetime import datetime, timedelta

from risiti.rails import safaricom
from risiti.rails.calls import Response, misconfigured, unknown
from risiti.rails.listing import Turn
from risiti.rails.mpesa.credentials import MpesaCredentials
from risiti.rails.mpesa.daraja import Daraja, error_of
from risiti.rails.notice import Doubt, Movement, Notice
from risiti.rails.unreadable import kept_if_unreadable
from risiti.rails.wire import Field
from risiti.rails.zones import InEitherZone, Zone

REACH = timedelta(hours=48)

_TIME = "%Y-%m-%d %H:%M:%S"
_SECOND = timedelta(seconds=1)
_FOUND, _NOTHING = "1000", "1001"
_REGISTERED = ("1000", "1001")  # Just now, or before.
_SAYS_NOTHING = re.compile(r"no (records|transactions)|not have any available transactions", re.IGNORECASE)
_NOT_INCOME = re.compile(r"settlement|sweep|reversal|charge|withdraw", re.IGNORECASE)
_INCOME = re.compile(r"c2b|pay.?bill|buy.?goods", re.IGNORECASE)


async def register(daraja: Daraja, nominated_number: str) -> str:
    response = await daraja.post(
        "/pulltransactions/v1/register",
        {
            "ShortCode": daraja.credentials.paid_into,
            "RequestType": "Pull",
            "NominatedNumber": "254" + nominated_number[-9:],
            "CallBackURL": daraja.context.callback_url("pull"),
        },
    )
    # The portal spells these without a space, and Daraja sends them with one.
    status = (response.json["Response Status"] or response.json["ResponseStatus"]).text()
    words = (response.json["Response Description"] or response.json["ResponseDescription"]).text()
    if response.status != 200 or status is None:
        raise error_of(response)
    if status not in _REGISTERED:
        raise misconfigured(status, f"Daraja refused to register Pull: {words}")
    return "Pull is registered, so payments of the last 48 hours can be listed."


async def listing(daraja: Daraja, since: datetime, until: datetime, turn: Turn) -> AsyncIterator[list[Notice]]:
    now = daraja.context.clock.now()
    since, until = max(since, now - REACH).replace(microsecond=0), min(until, now) + _SECOND
    window = {
        "ShortCode": daraja.credentials.paid_into,
        "StartDate": since.astimezone(safaricom.NAIROBI).strftime(_TIME),
        "EndDate": until.astimezone(safaricom.NAIROBI).strftime(_TIME),
    }
    # No page size is published, so the offset advances by the rows received until none is new.
    offset, seen = 0, set[bytes]()
    while since < until:
        await turn()
        rows = _rows(await daraja.post("/pulltransactions/v1/query", {**window, "OffSetValue": str(offset)}))
        new = {body: row for row in rows if (body := row.raw()) not in seen}
        if not new:
            return
        offset += len(rows)
        seen.update(new)
        notices: list[Notice] = []
        for body, row in new.items():
            with kept_if_unreadable(row, notices, "pull_row"):
                notices.append(_read(body, row, daraja.credentials, since, until))
        yield notices


def _rows(response: Response) -> list[Field]:
    """An answer is empty only if it says so. Taking an error for one would skip the window for good."""
    reply = response.json
    code, words = reply["ResponseCode"].text(), (reply["ResponseMessage"] or reply["errorMessage"]).text()
    pages = reply["Response"] or reply["Transaction"]
    if response.status == 500 and _SAYS_NOTHING.search(words or ""):
        return []
    if response.status != 200:
        raise error_of(response)
    if code == _NOTHING or pages.value == "[[]]":
        return []
    if code != _FOUND or not isinstance(pages.value, list):
        raise unknown(code, f"Pull gave no list of payments: {words}")
    return [row for page in pages.each() for row in page.each()]


def _read(body: bytes, row: Field, credentials: MpesaCredentials, since: datetime, until: datetime) -> Notice:
    kind, msisdn, sender = row["transactiontype"].text(), row["msisdn"].text(), row["sender"].text()
    if _NOT_INCOME.search(kind or "") or credentials.is_ours(msisdn):
        return Notice("pull_row", body)
    written = row["trxDate"].time(safaricom.NAIROBI)
    code = safaricom.receipt_code(row["transactionId"].id())
    money = Movement(
        keys=(safaricom.key(code),),
        amount=row["amount"].money("KES"),
        number=code,
        network=safaricom.NETWORK,
        shortcode=credentials.shortcode,
        occurred_at=written,
        account_reference=row["billreference"].text(),
        payer_name=None if sender == "MPESA" else sender,
        payer_phone=safaricom.payer_phone(msisdn),
        payer_key=safaricom.payer_key(msisdn),
    )
    doubt = None
    if kind and not _INCOME.search(kind):
        doubt = Doubt("contradiction", f'Pull lists it as "{kind}", which may not be a payment by a customer.')
    if written is None or not str(row["trxDate"].value).endswith("Z"):
        return Notice("pull_row", body, money, doubt=doubt)
    # A time that ends in Z may be Nairobi's all the same. The window that was asked for sometimes tells.
    times: dict[Zone, datetime] = {"local": written.replace(tzinfo=safaricom.NAIROBI), "utc": written}
    money = replace(money, occurred_at=times["local"], occurred_until=times["utc"])
    notice = InEitherZone("pull_row", body, money, doubt=doubt, times=times)
    fitting = [zone for zone, time in times.items() if since <= time <= until]
    return notice.read_in(fitting[0]) if len(fitting) == 1 else notice

"""A webhook's header does not cover its body, so a body is only a hint of what to ask Flutterwave about."""

from codecs import BOM_UTF8
from collections import defaultdict
from urllib.parse import parse_qsl

from pydantic_core import to_json

from risiti.rails.calls import reading
from risiti.rails.flutterwave import charges, refunds, transfers
from risiti.rails.flutterwave.api import Api, serial
from risiti.rails.notice import Concern, Hint, Notice, Pending
from risiti.rails.wire import Field

_V4 = "Flutterwave is sending v4 webhooks, which are kept but not booked. Switch the account's webhooks to v3."


def as_json(body: bytes) -> bytes:
    """Old accounts send forms. As JSON, `customer[customertoken]` is a field that can be read, and blanked."""
    if b"=" not in body or body.removeprefix(BOM_UTF8).lstrip().startswith((b"{", b"[")):
        return body
    plain: dict[str, str] = {}
    nested: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for name, value in parse_qsl(body.decode(errors="replace")):
        outer, *inner = name.replace("]", "").split("[")
        (nested[outer] if inner else plain)[inner[-1] if inner else outer] = value
    return to_json({**plain, **nested})


def read(api: Api, body: bytes) -> Notice:
    fields = Field.parse(body)
    event, data = fields["event"].text(), fields["data"]

    def hint(kind: str, about: str, subject: Field) -> Notice:
        reference = (subject["tx_ref"] or subject["txRef"]).text() if about == "charge" else None
        return Notice(kind, body, Hint(f"{about}:{serial(subject['id'])}"), reference)

    if event in ("charge.completed", "transfer.completed") or (event and event.startswith("chargeback.")):
        return hint(event, event.partition(".")[0], data)
    if event or fields["CardId"]:
        # Nothing that we book, and some hold a person's identity papers or a card's password.
        return Notice(event or "virtual_card", to_json({"event": event}))
    if fields["AmountRefunded"]:
        return hint("refund", "refund", fields)
    if fields["txRef"]:
        return hint("legacy_charge", "charge", fields)
    if fields["transfer"]:
        return hint("legacy_transfer", "transfer", fields["transfer"])
    if fields["type"] and data:
        return Notice(f"v4 {fields['type'].id()}", body, Concern(api.reference_key("flutterwave-v4", "webhooks"), _V4))
    raise ValueError("it is in none of Flutterwave's known formats")


async def verify(api: Api, handle: str) -> list[Notice]:
    about, _, id = handle.partition(":")
    with reading():
        if about == "charge" and (charge := await charges.by_id(api, id)):
            return _if_ended(charges.read(api, "verify", charge))
        if about == "transfer" and (transfer := await api.find(f"/transfers/{id}")):
            return _if_ended(await transfers.latest(api, transfer))
        if about == "refund" and (refund := await api.find(f"/refunds/{id}")):
            return [await refunds.read(api, refund)]
        if about == "chargeback" and (chargeback := await api.first("/chargebacks", "id", id, id=id)):
            return [await refunds.read_chargeback(api, chargeback)]
    return []


def _if_ended(notice: Notice) -> list[Notice]:
    """These webhooks tell of an end. If the record shows none, it is behind, and is asked again."""
    return [] if isinstance(notice.says, Pending) and not notice.says.last_try else [notice]

"""What a feature says, in an owner's words.

Refusals, reviews, findings and the notes of jobs are written for the API too, where fields have names and things have
ids, and many are stored. Every screen passes them through `plain`.
"""

import re
from collections.abc import Iterator, Mapping
from functools import cache

from pydantic import BaseModel

ID = re.compile(r"\b(?P<prefix>[a-z]{2,4})_[0-9a-f]{25}\b")

_LABELS = {
    "base_url": "Simulator's URL",
    "bank_code": "Bank",
    "books_from": "Start of the books",
    "download_kbps": "Download speed",
    "upload_kbps": "Upload speed",
    "max_shillings": "Largest payment, in shillings",
    "occurred_at": "When it was paid",
    "ppp_profile": "PPP profile",
    "preset": "Bank",
    "tls": "Encryption",
}
_ACRONYMS = {
    "Api": "API",
    "Pin": "PIN",
    "Url": "URL",
    "Id": "ID",
    "Mpesa": "M-Pesa",
    "B2c": "B2C",
    "C2b": "C2B",
    "Sid": "SID",
}
_NOUNS = {
    "bil": "bill",
    "chn": "channel",
    "con": "connection",
    "cus": "customer",
    "end": "endpoint",
    "job": "task",
    "key": "key",
    "map": "mapping",
    "mtk": "router",
    "msg": "message",
    "ord": "order",
    "pay": "payment",
    "pln": "plan",
    "pot": "payout",
    "rct": "receipt",
    "rdb": "RADIUS database",
    "rep": "repair",
    "rev": "review",
    "rtr": "router",
    "sub": "subscription",
}
_ANY_ID = r"[a-z]{2,4}_[0-9a-f]{25}"
_THING = re.compile(rf"(?P<noun>\b(?i:{'|'.join(_NOUNS.values())}) )?{ID.pattern}")
# Not a template's {blank}, nor a part of an address or of an event's type.
_FIELD = re.compile(r"`(?P<quoted>\w+)`|(?<![\w{./@-])(?P<bare>[a-z0-9]+(?:_[a-z0-9]+)+)(?![\w@]|\.\w)")
_PHRASES = [
    (re.compile(pattern), words)
    for pattern, words in {
        rf"There is no ([\w ]+) {_ANY_ID}\.": r"There is no such \1.",
        rf"([Rr])eceipts {_ANY_ID}( and {_ANY_ID})+": r"\1eceipts here",
        rf" \({_ANY_ID}\)": "",
        r"book that with POST /v1/receipts/\S+?/reverse( and `amount_minor`)?": "record that on the receipt's page",
        r" (See|Save one with POST) /v1/\S+(, and replay them\.)?": "",
        r", or send `replace: true`": "",
        r"(send|set) `(\w+): true`": r"tick `\2`",
        r"set the other to null": "remove the other",
        r"`tls: require` takes any": "Under “Encryption”, you can accept any certificate",
        r"set `tls` to `off`": "turn “Encryption” off",
        r"\b([Tt]his|[Aa]|test|live) tenant\b": r"\1 business",
        r"\b(HTTP \d+)( \1| \(code http_\d+\))+": r"\1",
        r"(?<=it )raised [A-Z]\w+": "failed",
        r" \([A-Z]\w*(Error|Exception)\)": "",
    }.items()
]


def label(field: str) -> str:
    first, *rest = (_ACRONYMS.get(each.capitalize(), each) for each in field.removesuffix("_minor").split("_"))
    return _LABELS.get(field) or " ".join([first[:1].upper() + first[1:], *rest])


def ids_in(text: str) -> list[str]:
    return [found[0] for found in ID.finditer(text)]


def plain(text: str | None, names: Mapping[str, str] | None = None) -> str:
    """`names` says what to call the things whose ids it may hold. Any other is called by its kind."""
    text = text or ""
    for pattern, words in _PHRASES:
        text = pattern.sub(words, text)
    return _THING.sub(lambda thing: _thing(thing, names or {}), _FIELD.sub(_field, text))


def _thing(found: re.Match[str], names: Mapping[str, str]) -> str:
    noun = found["noun"] or ""
    if name := names.get(found[0].removeprefix(noun)):
        return noun + name
    if found["prefix"] == "rct" and not noun:  # As in "the same money as", on the timeline of a receipt.
        return "another receipt"
    return f"{'The' if noun[:1].isupper() else 'the'} {_NOUNS.get(found['prefix'], 'record')}"


def _field(found: re.Match[str]) -> str:
    """Only a name of ours is reworded, since a payer's reference or a login can have an underscore too."""
    name = found["quoted"] or found["bare"]
    return f"“{label(name)}”" if name in field_names() else found[0]


@cache
def field_names() -> frozenset[str]:
    return frozenset(name for model in _models(BaseModel) for name in model.model_fields)


def _models(parent: type[BaseModel]) -> Iterator[type[BaseModel]]:
    for model in parent.__subclasses__():
        if model.__module__.startswith("risiti."):
            yield model
        yield from _models(model)

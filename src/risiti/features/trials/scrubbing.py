"""Replaces personal details in JSON, XML, forms, URLs and free text.

It does not hunt for them. Everything is replaced but what is known to be harmless: sums, times, statuses, codes of
results, and the words that rails know. So a field that nobody has seen before is replaced too.
"""

import json
import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit, urlunsplit

from risiti.features.trials.stand_ins import StandIns
from risiti.features.trials.vocabulary import known_words, parts_of, words_in

# These match a field's name, as `parts_of` gives it with spaces between.
_PERSONAL = re.compile(
    r"name|phone|msisdn|mobile|mail|address|street|city|postal|birth|card|last ?4|first ?6|expiry|holder|customer|payer"
    r"|sender|recipient|beneficiary|party|kyc|\b(bin|exp|ip|zip|dob)\b"
)
_OF_A_PERSON = re.compile(r"(?<!bank )(?<!display )(?<!variable )name$")
_PROSE = re.compile(r"(message|desc|description)$")
_SUM = re.compile(
    r"\b(amount|amt|fees?|charges?|balance|total|minor|funds|deductions|vat|tax)\b(?!.*(id|ref|number|code))"
)
_TIME = re.compile(r"(?!.*(birth|expiry)).*\b(time|date|timestamp|stamp|at|on)$")
_LABEL = re.compile(
    r"^code$|\b(status|event|topic|type|channel|currency|domain|provider|mode|method"
    r"|(result|response|error|failure|rejection|status|currency|bank) code|bank name)$"
)
_PLAIN_HEADER = re.compile(r"accept|content-(type|length)|date|retry-after|user-agent|(x-)?rate-?limit.*")
_LISTS_OF_FIELDS = "Item", "ResultParameter", "ReferenceItem"  # As M-Pesa writes its fields.

_A_SUM = re.compile(r"-?\d{1,12}(\.\d+)?")
_A_JSON_NUMBER = re.compile(r"-?\d+(\.\d+)?([eE][+-]?\d+)?")
_A_TIME = re.compile(r"[\d\s:./+TZ-]{8,35}( ?[AP]M)?|[A-Z][a-z]{2} [A-Z][a-z]{2} [\d :]{10,11} [A-Z]{3} \d{4}")
_A_LABEL = re.compile(r"(?!\d{5,}$)[\w.-]{1,60}", re.ASCII)
_A_FIELD = re.compile(r"(?!.*\d{5})[A-Za-z_$][\w.$\[\]-]{0,80}", re.ASCII)
_A_FORM = re.compile(r"[\w.%\[\]-]+=[^&\s]*(&[\w.%\[\]-]+=[^&\s]*)*")
_MARKUP = re.compile(
    r"<!\[CDATA\[(?P<data>.*?)\]\]>|<(?P<ends>/?)(?P<tag>\??[\w:.-]+)(?P<rest>[^<>]*)>|[^<]+|<", re.DOTALL
)
_ATTRIBUTE = re.compile(r"""([\w:.-]+)=(["'])(.*?)\2|\S+""", re.DOTALL)


class _Number(str):
    """A number of JSON, as it was written."""

    __slots__ = ()


class Scrubber:
    def __init__(self, bodies: Iterable[str], *, kept: Collection[str] = (), more_words: str = "") -> None:
        """It reads `bodies` first, since a name in one of them may be an ordinary word in the others."""
        self.stand_ins = StandIns(known_words() | words_in(more_words), kept)
        self._is_learning = True
        for body in bodies:
            self.body(body)
        self._is_learning = False

    def learn_name(self, name: str) -> None:
        self.stand_ins.names |= {word for word in words_in(name) if word.isalpha() and len(word) > 1}

    def body(self, body: str, field: str = "", personal: bool = False) -> str:
        start = body.lstrip()[:1]
        if start in ("{", "["):
            try:
                document = json.loads(body, parse_float=_Number, parse_int=_Number, parse_constant=_Number)
                return _written(self.tree(document, field, personal))
            except (ValueError, RecursionError):
                pass
        if start == "<":
            return self._markup(body, personal)
        if not field and _A_FORM.fullmatch(body):
            return self._form(body)
        return self.stand_ins.text(body, personal=personal)

    def url(self, url: str) -> str:
        """Of a call of ours. Its host is the provider's, and its path has only ids to replace."""

        def in_path(found: re.Match[str]) -> str:
            segment = unquote(found[0])
            is_fixed = re.fullmatch(r"[a-z][a-zA-Z_-]*|\w{1,4}", segment)
            return found[0] if is_fixed else quote(self.stand_ins.text(segment), safe="")

        parts = urlsplit(url)
        path = re.sub(r"[^/]+", in_path, parts.path)
        return urlunsplit((parts.scheme, parts.netloc.rpartition("@")[2], path, self._form(parts.query), ""))

    def headers(self, headers: Mapping[str, str]) -> dict[str, str]:
        return {
            self._field(name): text if _PLAIN_HEADER.fullmatch(name) else self.value(text, name)
            for name, text in headers.items()
        }

    def tree(self, node: Any, field: str = "", personal: bool = False) -> Any:
        if isinstance(node, list):
            return [self.tree(each, field, personal) for each in node]
        if isinstance(node, dict):
            return self._object(node, field, personal or _is_personal(field))
        if isinstance(node, _Number):
            is_small = len(node) < 5 and not (personal or _is_personal(field))
            return node if is_small else _Number(re.sub(r"^0+(?=\d)", "", self.value(node, field, personal)))
        return self.value(node, field, personal) if isinstance(node, str) else node

    def _object(self, node: dict[str, Any], field: str, personal: bool) -> dict[str, Any]:
        by_role = {name.lower(): name for name in node}
        label, value = by_role.get("name") or by_role.get("key"), by_role.get("value")
        is_field = field in _LISTS_OF_FIELDS
        if label and isinstance(node[label], str) and len(node) == (2 if value else 1) and (value or is_field):
            pair = {label: (self._field if is_field else self.stand_ins.text)(node[label])}
            return pair | ({value: self.tree(node[value], node[label], personal)} if value else {})
        # A sum can be an object, with its currency and its `value`.
        return {
            self._field(name): self.tree(each, field if name == "value" and field else name, personal)
            for name, each in node.items()
        }

    def value(self, text: str, field: str, personal: bool = False) -> str:
        name = " ".join(parts_of(field))
        if _SUM.search(name):
            return text if _A_SUM.fullmatch(text) else self.body(text, field)
        if _TIME.match(name) and _A_TIME.fullmatch(text):
            return text
        if _LABEL.search(name) and _A_LABEL.fullmatch(text) and not (personal and name == "code"):
            return text
        if self._is_learning and _OF_A_PERSON.search(name):
            self.learn_name(text)
        return self.body(text, field or "text", personal or _is_personal(field))

    def _field(self, name: str) -> str:
        return name if _A_FIELD.fullmatch(name) else self.stand_ins.text(name)

    def _form(self, form: str) -> str:
        pairs = parse_qsl(form, keep_blank_values=True)
        return urlencode([(self._field(name), self.value(text, name)) for name, text in pairs], safe="[]:")

    def _markup(self, markup: str, personal: bool) -> str:
        within: list[str] = []

        def content(text: str) -> str:
            field = within[-1] if within else "text"
            if text.lstrip().startswith("<") and "<![CDATA[" in text:
                return self.stand_ins.text(text, personal=personal)
            return self.value(text, field, personal or any(map(_is_personal, within[-3:])))

        def attribute(found: re.Match[str]) -> str:
            name, mark, text = found.groups()
            if name is None:
                return self.stand_ins.text(found[0])
            is_syntax = name.startswith("xmlns") or name in ("version", "encoding")
            return found[0] if is_syntax else f"{self._field(name)}={mark}{self.value(text, name, personal)}{mark}"

        def piece(found: re.Match[str]) -> str:
            if found["data"] is not None:
                return f"<![CDATA[{content(found['data'])}]]>"
            if found["tag"] is None:
                return found[0] if found[0] == "<" else content(found[0])
            if found["ends"]:
                del within[-1:]
            elif not found["rest"].endswith(("/", "?")):
                within.append(found["tag"].rpartition(":")[2])
            return f"<{found['ends']}{found['tag']}{_ATTRIBUTE.sub(attribute, found['rest'])}>"

        return _MARKUP.sub(piece, markup)


def _is_personal(field: str) -> bool:
    """A `CustomerMessage` is for a customer, and not about one."""
    name = " ".join(parts_of(field))
    return bool(_PERSONAL.search(name)) and not _PROSE.search(name)


def _written(node: Any) -> str:
    if isinstance(node, dict):
        return "{" + ", ".join(f"{json.dumps(name)}: {_written(each)}" for name, each in node.items()) + "}"
    if isinstance(node, list):
        return "[" + ", ".join(map(_written, node)) + "]"
    return node if isinstance(node, _Number) and _A_JSON_NUMBER.fullmatch(node) else json.dumps(node)

"""The mapping: all that differs from one bank to the next, as data. The presets are mappings too."""

import tomllib
from contextlib import suppress
from importlib.resources import files
from typing import Annotated, Self

from pydantic import Field, model_validator

from risiti.rails.bank.document import Document, Format, parse
from risiti.rails.bank.proofs import Digest, Login, Proof
from risiti.rails.bank.replies import Reply
from risiti.rails.bank.values import Condition, Part, Path, Picks, Text, TimeFormat, holds

_NOTICE_BYTES = 64 * 1024  # A real one is about 1 kB.


class Posting(Part):
    """Where a notice of money keeps each fact."""

    id: Annotated[Picks, Field(min_length=1)]
    amount: Annotated[Picks, Field(min_length=1)]
    currency: Picks = ()
    account: Picks = ()
    account_may_be_absent: bool = False
    reference: Picks = ()
    mpesa_code: Picks = ()
    narration: Picks = ()
    """Free text, in which to look for an M-Pesa code or the word "reversal"."""
    payer_name: Picks = ()
    payer_phone: Picks = ()
    time: Picks = ()
    time_formats: Annotated[tuple[TimeFormat, ...], Field(max_length=10)] = ()
    failed_when: Condition | None = None
    debit_when: Condition | None = None
    credit_when: Condition | None = None
    """If given, a notice that fits none of these three conditions waits for a person."""
    not_mpesa_when: Condition | None = None

    @model_validator(mode="after")
    def _can_read_its_time(self) -> Self:
        if self.time and not self.time_formats:
            raise ValueError("needs time_formats to read its time")
        return self


class Question(Part):
    """The bank asks about an account reference before it takes the money."""

    reference: Picks
    refusal: Reply
    unsigned: bool = False
    """It needs none of the mapping's proofs. It can book nothing."""


class Feed(Part):
    """One shape of body."""

    name: Text
    format: Format = "json"
    under: Path | None = None
    """Goes before every other path of the feed."""
    when: Condition | None = None
    login: Login | None = None
    hash: Digest | None = None
    posting: Posting | None = None
    question: Question | None = None
    reply: Reply = Reply(body='{"received": true}')

    @model_validator(mode="after")
    def _has_one_purpose(self) -> Self:
        if (self.posting is None) == (self.question is None):
            raise ValueError("needs either a posting or a question")
        return self

    def within(self, document: Document) -> Document:
        return (lambda path: document(f"{self.under}.{path}")) if self.under else document


class Mapping(Part):
    proofs: Annotated[tuple[Proof, ...], Field(max_length=5)] = ()
    """Any one is enough."""
    feeds: Annotated[tuple[Feed, ...], Field(min_length=1, max_length=5)]
    redact: Annotated[tuple[Path, ...], Field(max_length=10)] = ()

    @model_validator(mode="after")
    def _proves_its_sender(self) -> Self:
        if not self.proofs and not all(feed.login or feed.hash for feed in self.feeds):
            raise ValueError('needs proofs, or a login or hash in each feed. {"scheme": "url"} trusts the URL alone')
        return self

    @property
    def needs(self) -> list[str]:
        """The credentials with which its notices can be checked."""
        return [*dict.fromkeys(name for way in self._ways for name in way)]

    @property
    def _ways(self) -> list[list[str]]:
        """Each set of credentials that is enough."""
        in_body = [name for feed in self.feeds if feed.login for name in ("username", "password")]
        in_body += ["secret_key" for feed in self.feeds if feed.hash]
        return [[*proof.needs, *in_body] for proof in self.proofs] or [in_body]

    def insists_on(self, credential: str) -> bool:
        return all(credential in way for way in self._ways)

    def has_use_for(self, credential: str) -> bool:
        if credential == "reject_unknown_accounts":
            return any(feed.question for feed in self.feeds)
        return credential == "other_numbers" or credential.removeprefix("next_") in self.needs

    @property
    def secret_fields(self) -> list[str]:
        passwords = [feed.login.password for feed in self.feeds if feed.login]
        hashes = [feed.hash.path for feed in self.feeds if feed.hash]
        return [path.rpartition(".")[2] for path in (*passwords, *hashes, *self.redact)]

    def recognise(self, body: bytes) -> tuple[Feed, Document] | None:
        """The first feed that the body fits."""
        for feed in self.feeds if len(body) <= _NOTICE_BYTES else ():
            with suppress(ValueError):
                document = feed.within(parse(feed.format, body))
                if feed.when is None or holds(feed.when, document):
                    return feed, document
        return None

    def likeliest(self, body: bytes) -> Feed:
        """For a body that fits no feed. It has been kept, so the bank should still hear that it arrived."""
        is_xml = body.lstrip().startswith(b"<")
        return next((feed for feed in self.feeds if (feed.format == "xml") == is_xml), self.feeds[0])


PRESETS = {
    file.name.removesuffix(".toml"): Mapping.model_validate(tomllib.loads(file.read_text()))
    for file in sorted((files("risiti.rails.bank") / "presets").iterdir(), key=str)
}

"""What a rail says about its provider's statements."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

from risiti.common.placeholders import is_placeholder
from risiti.rails import bank_narrations
from risiti.rails.statements.narration import Narration
from risiti.rails.statements.statement import Statement


class ReadsStatements(ABC):
    """A rail whose provider has a fixed layout of statement, for which a tenant needs no mapping."""

    @abstractmethod
    def read_statement(self, data: bytes, filename: str | None) -> Statement:
        """Raises BadFile for a file that cannot be read whole, or that is for another account."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ExportFormat:
    """How to understand the cells of an export, once a tenant's mapping has named its columns."""

    is_id: Callable[[str], bool] = lambda text: not is_placeholder(text)
    """Whether the text in the id column names one payment."""
    read_narration: Callable[[str], Narration] = bank_narrations.read
    channel_in: Callable[[str], str | None] = bank_narrations.other_channel
    """A `Movement.channel`, from a row's details."""
    has_direction_column: bool = False
    """Its amounts may have no sign, and a column such as Dr/Cr instead."""
    may_omit_codes: bool = False
    """A credit with no code may still have come over the rail's network, and so be money that is already booked."""
    may_reuse_ids: bool = False
    """The id column can hold what the payer typed, such as `HSE7`, month after month."""

"""Which column of a customer file is which: by its usual headings, or as the user says."""

from typing import Annotated

from pydantic import Field

from risiti.common.fields import Form, line
from risiti.infra.spreadsheets import BadFile, Layout, Table, headings_of

NOT_READ = "-"
_HEADINGS_SHOWN = 30

_REQUIRED = {
    "account_number": ["Account Number", "Account No", "Account", "Acc No", "A/C No", "Customer Number"],
    "name": ["Name", "Customer Name", "Full Name", "Client Name", "Customer"],
}
_OF_CUSTOMER = {
    "phone": ["Phone", "Phone Number", "Phone No", "Mobile", "Mobile Number", "Mobile No", "Telephone", "MSISDN"],
    "email": ["Email", "Email Address"],
    "opening_balance": ["Opening Balance", "Balance", "Credit"],
    "currency": ["Currency"],
    "metadata": ["Metadata"],
    "plan": ["Plan", "Plan Name", "Package", "Package Name", "Service Plan", "Tariff"],
}
# Without plans, a "Username", an "Expiry" or a "Status" is about something else.
_OF_SUBSCRIPTION = {
    "paid_until": ["Paid Until", "End Date", "Expiry", "Expiry Date", "Expires", "Expiration", "Expiration Date"],
    "login": ["Login", "Router Login", "PPPoE Username", "PPPoE Login", "Username"],
    "password": ["Router Password", "PPPoE Password", "Password"],
    "status": ["Status", "Service Status", "Account Status"],
    "tags": ["Tags", "Tag", "Tower", "Site"],
}
_USUAL = _REQUIRED | _OF_CUSTOMER | _OF_SUBSCRIPTION
FIELDS = tuple(_USUAL)

Heading = Annotated[
    Annotated[str, line(200)] | None,
    Field(description=f"The heading of this field's column. Unset: a usual one. `{NOT_READ}`: read none."),
]


class Columns(Form):
    account_number_column: Heading = None
    name_column: Heading = None
    phone_column: Heading = None
    email_column: Heading = None
    opening_balance_column: Heading = None
    currency_column: Heading = None
    metadata_column: Heading = None
    plan_column: Heading = None
    paid_until_column: Heading = None
    login_column: Heading = None
    password_column: Heading = None
    status_column: Heading = None
    tags_column: Heading = None

    def chosen(self) -> dict[str, str]:
        return {name: heading for name in FIELDS if (heading := getattr(self, f"{name}_column"))}


def table_of(data: bytes, columns: Columns) -> Table:
    """A column that the user named must be there."""
    chosen = columns.chosen()
    named = {name: [heading] for name, heading in chosen.items() if heading != NOT_READ}
    usual = {name: headings for name, headings in _USUAL.items() if name not in chosen and name not in _REQUIRED}
    if _REQUIRED.keys() & chosen.keys() - named.keys():
        raise BadFile("Say which columns hold the account number and the name.", code="no-headings")
    try:
        table = Table(data, Layout(_REQUIRED | named, {n: h for n, h in usual.items() if n not in _OF_SUBSCRIPTION}))
        if "plan" in table.places:
            return Table(data, Layout(_REQUIRED | named, usual))
    except BadFile as error:
        if error.code != "no-headings":
            raise
        found = look(data)[0][:_HEADINGS_SHOWN]
        detail = f"{error.detail} Say which column is which. The file has: {', '.join(found)}."
        raise BadFile(detail, code="no-headings", headings=found) from None
    if idle := [chosen[name] for name in _OF_SUBSCRIPTION if name in named]:
        raise BadFile(f"{idle[0]} belongs to a subscription. Say which column holds the plan.", code="no-headings")
    return table


def look(data: bytes) -> tuple[list[str], dict[str, str]]:
    """The file's headings, and the one that each field would be read under if the user said nothing."""
    layout = Layout(_REQUIRED, _OF_CUSTOMER | _OF_SUBSCRIPTION)
    headings = headings_of(data, layout)
    return headings, {name: headings[places[0]] for name, places in layout.places(headings).items()}

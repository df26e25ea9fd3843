"""M-Pesa's own words for its balance, its sweeps and its top-ups."""

import json

import pytest

from risiti.rails.mpesa import balance, portal
from risiti.rails.mpesa.credentials import MpesaCredentials
from tests.support.helpers import sample


def result(packed):
    parameter = {"Key": "AccountBalance", "Value": packed}
    return json.dumps({"Result": {"ResultCode": 0, "ResultParameters": {"ResultParameter": parameter}}}).encode()


def figures(body):
    said = balance.read(body).says
    return said.spendable_minor, said.rest_minor, said.for_phones_minor


def test_the_published_balance_is_the_signed_sum_of_its_accounts():
    assert figures(sample("mpesa/balance_result.json")) == (5_447_900, -12_000, 847_900)


def test_a_tills_accounts_are_known_by_name_and_reserved_money_cannot_be_spent():
    accounts = "Charges Paid Account|KES|-5.50|-5.50|0|0", "Merchant Account|KES|1,000.00|900.00|100.00|0.00"
    assert figures(result("&".join([*accounts, "Working Account|KES|20|20|0|0"]))) == (92_000, 9_450, 90_000)


@pytest.mark.parametrize("packed", ["", "Utility Account|KES", "Utility Account|USD|1|1", "Utility Account|KES|x|1"])
def test_a_balance_that_cannot_be_read_whole_is_no_balance(packed):
    with pytest.raises(ValueError, match=r"malformed|usual form|not a number|unpack"):
        balance.read(result(packed))


def test_only_the_last_of_a_sweeps_rows_leaves_mpesa():
    rows = [
        ("UCG1AAA006", "Agency Withdrawal of funds to Bank", 30, 0, "unclear"),
        ("UCG1AAA005", "Organization Deposit of Funds", 900, 0, "top_up"),
        ("UCG1AAA004", "Withdrawal of funds Charge", 0, -50, "fee"),
        ("UCG1AAA004", "Agency Withdrawal of funds to Bank", 0, -3450, "settlement"),
        ("UCG1AAA003", "Organization Settlement Account to Organization MMF Account", 3500, 0, "aside"),
        ("UCG1AAA003", "Organization Settlement Account to Organization MMF Account", 0, -3500, "aside"),
        ("UCG1AAA002", "Utility Account to Organization Settlement Account", 3500, 0, "aside"),
        ("UCG1AAA002", "Utility Account to Organization Settlement Account", 0, -3500, "aside"),
        ("UCG1AAA001", "Pay Bill from 2547****001 - DEPOSIT OF FUNDS Acc. withdrawal of funds", 3500, 0, "in"),
    ]
    lines = [f"{code},16/03/2026 23:09:07,{text},Completed,{paid},{taken}" for code, text, paid, taken, _ in rows]
    file = "\n".join(["Receipt No,Completion Time,Details,Transaction Status,Paid In,Withdrawn", *lines]).encode()

    statement = portal.read(file, None, MpesaCredentials(consumer_key="k", consumer_secret="s", shortcode="600100"))

    assert [line.kind for line in statement.lines] == [row[-1] for row in rows]

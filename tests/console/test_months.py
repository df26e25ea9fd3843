from tests.support.console import signed_in
from tests.support.reports import YEAR, Business

JANUARY = f"/console/months/{YEAR}-01"


async def test_an_owner_reads_a_month_and_closes_it_and_a_customer_gets_a_statement_and_a_receipt(merchant):
    business = await Business.open(merchant)
    customer = await merchant.customer("AB102", name="Amina")
    await business.go_to(business.at(2, 2))
    receipt = await business.book(150_000, "AB102", business.at(1, 31), fee_minor=2500)
    await business.book(100, "NOBODY", business.at(1, 31))
    owner, clerk = await signed_in(merchant), await signed_in(merchant, "clerk")

    page = await clerk.get(JANUARY)
    for words in (
        "It is not ready to close",
        "1 review is open.",
        "An owner closes",
        "The till 1,501.00 25.00 1,476.00",
    ):
        assert words in page.text
    assert "give a reason" in (await owner.submit(JANUARY, "/close")).text
    question = await owner.submit(JANUARY, "/close", reason="Nobody knows whose it is")
    assert "In spite of this: 1 review is open." in question.text
    assert (await merchant.get(f"/v1/months/{YEAR}-01"))["status"] == "open"
    page = await owner.agree(question)
    assert f"January {YEAR} is closed." in page.text
    assert "@example.com" in (await merchant.get(f"/v1/months/{YEAR}-01"))["closed_by"]
    assert f"February {YEAR} Under way January {YEAR} Closed" in (await clerk.get("/console/months")).text

    for link in (each for each in page.links if each.startswith("/console/accounts?") or "format=" in each):
        assert (await clerk.get(link)).status == 200, link
    days = {"from": f"{YEAR}-01-01", "to": f"{YEAR}-01-31"}
    assert "Total 1,526.00 1,526.00 0.00" in (await clerk.get("/console/accounts", **days)).text
    assert (
        "Amina,KES,0.00,1500.00"
        in (await clerk.get("/console/accounts/export", sheet="customer-balances", **days)).html
    )
    statement = await clerk.get(f"/console/customers/{customer['id']}/statement", **{"from": f"{YEAR}-02-01"})
    assert "Brought forward 1,500.00 Credit at the end: KES 1,500.00" in statement.text
    printed = (await clerk.get(f"/console/receipts/{receipt['id']}/print")).text
    assert (
        f"KES 1,500.00 Received 31 Jan {YEAR}, 12:00 Code T1 Customer Amina Account AB102 Through The till" in printed
    )

from datetime import date

import pytest
from pydantic import Field

from risiti.common import fields
from risiti.console.words import plain
from risiti.errors import Invalid
from risiti.features.payouts.destinations import Where
from risiti.rails.registry import RAILS
from tests.support.browser import browser, fill, press, sees
from tests.support.console import signed_in
from tests.support.jargon import jargon_in

HEX = "663ed848972f2583417569c63"


@pytest.mark.parametrize(
    ("written", "read"),
    [
        (f"Customer cus_{HEX} is disabled.", "Customer Amina is disabled."),
        (f"Payout pot_{HEX} has been sent.", "The payout has been sent."),
        (f"KES 5 of receipt rct_{HEX} has no owner.", "KES 5 of the receipt has no owner."),
        (f"There is no member of staff stf_{HEX}.", "There is no such member of staff."),
        (f"Another mapping (map_{HEX}) has that name.", "Another mapping has that name."),
        ("It is from before books_from.", "It is from before “Start of the books”."),
        ("If this is other money, send `separate: true`.", "If this is other money, tick “Separate”."),
        ("HTTP 503 HTTP 503", "HTTP 503"),
        ("Internal error (KeyError).", "Internal error."),
    ],
)
def test_what_is_written_for_the_api_is_read_in_an_owners_words(written, read):
    assert jargon_in(written) and not jargon_in(read)
    assert plain(written, {f"cus_{HEX}": "Amina"}) == read


def test_peoples_own_text_and_a_templates_blanks_stay_as_they_are():
    text = 'No customer has the reference "flat_4b", Tenant 2, {paid_until} or account_number@example.com.'
    assert plain(text) == text


def test_every_kind_of_wrong_value_is_told_in_our_own_words():
    class Sample(fields.Form):
        count: int = Field(gt=0)
        size: int
        name: fields.Name
        day: date = Field(lt=date.max)
        currency: fields.CurrencyCode

    with pytest.raises(Invalid) as refused:
        fields.parse(Sample, {"count": 0, "size": "x", "name": "a" * 201, "day": "9999-12-31", "currency": "x"})
    assert dict(refused.value.problems) == {
        "count": "must be more than 0.",
        "size": "must be a whole number.",
        "name": "may have 200 characters at most.",
        "day": "must be less than 9999-12-31.",
        "currency": "must be a currency's three letters, such as KES.",
    }


def test_spaces_in_a_shortcode_a_phone_or_an_account_number_are_fine():
    typed = {"consumer_key": "k", "consumer_secret": "s", "shortcode": "600 100", "nominated_number": "0700 000 001"}
    mpesa = RAILS["mpesa"].credentials_form(**typed)
    bank = RAILS["bank"].credentials_form(preset="equity", username="u", password="p", account_number="01 234 567")
    assert (mpesa.shortcode, mpesa.nominated_number, bank.account()) == ("600100", "0700000001", "01234567")
    assert Where(till="123 456").till == "123456"


async def test_in_a_browser_an_owner_is_refused_in_their_own_words(world, merchant):
    async with browser(world) as chromium:
        tab = await chromium.tab(merchant, width=375)
        await tab.goto("/console/customers/new")
        await fill(tab, {"Name": "Amina", "Account number": "A1", "Phone": "0"})
        await press(tab, "Save")
        await sees(tab, "Phone is not a phone number in Kenya.")
        await tab.goto("/console/setup/plans/new")
        await fill(tab, {"Name": "Home", "Price": "0", "Currency": "KES", "Download speed": "5000"})
        await press(tab, "Save")
        await sees(tab, "Price must be more than 0.")
        await fill(tab, {"Price": "1,500"})
        await press(tab, "Save")
        await sees(tab, "and “Download speed” go together")


async def test_a_public_key_in_place_of_a_secret_one_is_named_on_every_rail_that_has_both(world, merchant):
    mix_ups = {
        "paystack": ("secret_key", lambda _: "pk_test_1234"),
        "flutterwave": ("secret_key", lambda _: "FLWPUBK_TEST-1234-X"),
        "monnify": ("secret_key", lambda given: given["api_key"]),
        "mpesa": ("consumer_secret", lambda given: given["consumer_key"]),
        "kopokopo": ("client_secret", lambda given: given["client_id"]),
        "bank": ("secret_key", lambda given: given["public_key"].replace("\n", "")),
    }
    for provider, (name, public) in mix_ups.items():
        simulator = world.sandbox.simulators[provider]
        given = simulator.new_credentials()
        form = {"provider": provider, "base_url": simulator.url, "credentials": given | {name: public(given)}}
        reply = await merchant.request("POST", "/v1/connections", form)
        assert (reply.status, reply.json["detail"].partition(":")[0]) == (422, f"credentials.{name}"), provider
        assert "public" in reply.json["detail"], provider

    owner, paystack = await signed_in(merchant), await merchant.connect("paystack")
    path = f"/console/setup/connections/{paystack.id}"
    page = await owner.submit(path, "/credentials", {"credentials.secret_key": "pk_test_1234"})
    assert "Secret key holds the public key" in page.text
    assert (await owner.send(page.form("/credentials"))).status == 422  # And never "Saved." without it.


async def test_a_refusal_calls_a_thing_by_its_name(merchant):
    owner, customer = await signed_in(merchant), await merchant.customer("A1", name="Amina")
    page = await owner.submit("/console/customers/new", "/new", name="Other", account_number="a 1")
    assert "Amina has the account number A1." in page.text
    assert customer["id"] not in page.text

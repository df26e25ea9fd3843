"""A tenant's templates, and customers' names that try to be more than text."""

import pytest

from risiti.features.messages.templates import sms_parts

PATH = "/v1/message-templates/receipt"


async def test_a_template_is_previewed_saved_disabled_and_restored(world, merchant, mpesa, sms, customer):
    stock, own = await merchant.get(PATH), {"text": "Asante {name}, {amount} imefika."}
    preview = await merchant.post(f"{PATH}/preview", own)
    assert (preview["text"], preview["sms_parts"]) == ("TEST Asante A customer, KES 1,000 imefika.", 1)
    assert await merchant.get(PATH) == stock

    for code, change in (("UAA1000001", own), ("UAA1000002", {"enabled": False})):
        await merchant.patch(PATH, change)
        await mpesa.confirm(code, 50, "AB102")
        await world.until_idle()
    assert [text.text for text in sms.sent] == ["TEST Asante A customer, KES 50 imefika."]
    assert await merchant.patch(PATH, {"text": None, "enabled": True}) == stock


async def test_every_stock_template_fits_one_sms_and_every_blank_has_a_sample(world):
    merchant = await world.merchant(live=True)
    for template in await merchant.all("message-templates"):
        path = f"/v1/message-templates/{template['name']}/preview"
        preview = await merchant.post(path, {})
        assert (preview["sms_parts"], preview["text"].startswith("A business: ")) == (1, True)
        everything = " ".join(f"{{{blank}}}" for blank in template["blanks"])
        assert "{" not in (await merchant.post(path, {"text": everything}))["text"]


async def test_a_template_with_anything_but_its_blanks_is_refused(merchant):
    wrong = ["{nmae}", "{due}", "{name.__class__}", "{name:>999999999}", "{{ name }}", "{% for %}", "{name", "x" * 601]
    for text in wrong:
        reply = await merchant.request("PATCH", PATH, {"text": text})
        assert (reply.status, reply.json["errors"][0]["field"]) == (422, "text"), text
    assert (await merchant.request("PATCH", PATH, {"subject": "Hi\r\nBcc: x@example.com"})).status == 422
    assert (await merchant.request("GET", "/v1/message-templates/other")).status == 404


async def test_a_name_injects_no_template_and_no_mail_header(world, merchant, mpesa, mailbox):
    names = [
        "{amount} {{7*7}} \\g<0>",
        "=?utf-8?q?x=0D=0ABcc:_spy@example.com?=",
        "A\u2028Bcc: spy@example.com\x85B: c",
    ]
    await merchant.patch(PATH, {"subject": "{name}", "text": "{name}"})
    for number, name in enumerate(names):
        await merchant.customer(f"C{number}", name=name, email="customer@example.com")
        await mpesa.confirm(f"UAA100000{number}", 50, f"C{number}")
        await world.until_idle()

    assert mailbox.mails[0].get_content().strip() == f"TEST {names[0]}"
    assert [each.rcpt_tos for each in mailbox.envelopes] == [["customer@example.com"]] * 3
    assert [mail.keys() for mail in mailbox.mails] == [mailbox.mails[0].keys()] * 3
    assert all("spy@example.com" in mail["Subject"] for mail in mailbox.mails[1:])


@pytest.mark.parametrize(
    ("text", "parts"),
    [("a" * 160, 1), ("a" * 161, 2), ("€" * 81, 2), ("₦" * 70, 1), ("₦" + "a" * 134, 3)],
    ids=range(5),
)
def test_parts_are_counted_as_networks_count_them(text, parts):
    assert sms_parts(text) == parts

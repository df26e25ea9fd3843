"""Africa's Talking's own SDK against the SMS simulator."""

import pytest

from tests.support.outside_clients import Threaded

PHONE = "+254711000102"


@pytest.fixture
def gateway(sandbox):
    return sandbox.sms["africastalking"]


@pytest.fixture
def client(gateway):
    from africastalking.SMS import SMSService

    def client(username="sandbox", key=gateway.key):
        sms = SMSService(username, key)
        sms._baseUrl = sms._contentUrl = f"{gateway.url}/version1"  # It has no setting for either host.
        return Threaded(sms)

    return client


@pytest.mark.parametrize(("given", "shown"), [("RISITI", "RISITI"), (None, "AFRICASTKNG")])
async def test_a_text_goes_under_its_sender_id_or_else_the_shared_one(gateway, client, given, shown):
    reply = await client().send("Asante & karibu", [PHONE], given, enqueue=True)

    (text,), (recipient,) = gateway.sent, reply["SMSMessageData"]["Recipients"]
    assert (text.sender, text.to, text.text) == (shown, PHONE, "Asante & karibu")
    assert (recipient["statusCode"], recipient["messageId"]) == (101, text.id)


async def test_each_of_several_recipients_has_its_own_outcome(gateway, client):
    gateway.plan.blacklist, gateway.plan.credit = ["+254711000103"], 1

    reply = await client().send("Hello", ["+25471100010", "+254711000103", PHONE, "+254711000104"])

    assert [each["statusCode"] for each in reply["SMSMessageData"]["Recipients"]] == [403, 406, 101, 405]
    assert reply["SMSMessageData"]["Message"] == "Sent to 1/4 Total Cost: KES 0.8000"
    assert [text.to for text in gateway.sent] == [PHONE]


async def test_a_bad_login_or_sender_id_or_an_empty_text_sends_nothing(gateway, client):
    from africastalking.Service import AfricasTalkingException

    for stranger in (client(key="wrong"), client(username="someone")):
        with pytest.raises(AfricasTalkingException, match="authentication is invalid"):
            await stranger.send("Hello", [PHONE])
    with pytest.raises(AfricasTalkingException, match="empty"):
        await client().send("", [PHONE])
    reply = await client().send("Hello", [PHONE], "OTHER")

    assert reply == {"SMSMessageData": {"Message": "InvalidSenderId", "Recipients": []}}
    assert gateway.sent == []

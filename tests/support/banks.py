"""A bank that logs in with a password, and notices written out by the test."""

from base64 import b64encode


async def connect(merchant, preset):
    credentials = {"preset": preset, "username": "bank", "password": "agreed"}
    return await merchant.connect("bank", credentials=credentials, books_from="2026-01-01T00:00:00Z")


def coop_credit(connection, id, narration):
    """KES 120 on 14 March."""
    posting = {
        "AcctNo": connection.account,
        "Amount": "120.0",
        "EventType": "CREDIT",
        "PostingDate": "2026-03-14+03:00",
    }
    return posting | {"TransactionId": id, "Narration": narration}


async def notify(connection, body):
    reply = await connection.hook(body, headers={"Authorization": "Basic " + b64encode(b"bank:agreed").decode()})
    assert reply.status == 200, reply.body

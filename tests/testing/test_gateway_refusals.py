"""The simulators of Paystack, Monnify and Flutterwave refuse what the real ones are reported to.

The rails refuse most of this first, so these requests go straight to the simulators.
"""

from base64 import b64encode

import pytest

from risiti.testing.sandbox.server import open_sandbox

EMAIL, ACCOUNT, BVN = "ada@example.com", "0123456789", "22222222221"
BAD_AMOUNTS = [0, -100, "ten", "100.005", None]
BAD_ACCOUNTS = ["12", "01234567890", "012345678x", None]


class Gateway:
    def __init__(self, simulator, key):
        self.simulator, self.headers = simulator, {"Authorization": f"Bearer {key}"}

    async def post(self, path, body):
        async with self.simulator.http.post(self.simulator.url + path, json=body, headers=self.headers) as reply:
            return reply.status, await reply.json()

    async def takes_only(self, path, good, repeats=False, **bad_values):
        """Each bad value is refused in the provider's own envelope, and changes nothing. None leaves a field out."""
        simulator = self.simulator
        made = len(simulator.charges), len(simulator.payouts), len(simulator.virtual_accounts)
        for name, values in bad_values.items():
            for value in values:
                status, said = await self.post(path, {k: v for k, v in (good | {name: value}).items() if v is not None})
                assert status in (400, 404, 422), (name, value)
                assert said.get("status", said.get("requestSuccessful")) in (False, "error"), (name, value, said)
        assert made == (len(simulator.charges), len(simulator.payouts), len(simulator.virtual_accounts))
        status, said = await self.post(path, good)
        assert status in (200, 201, 202), said
        assert ((await self.post(path, good))[0] < 300) is repeats
        await simulator.until_idle()
        return said.get("data") or said.get("responseBody")


@pytest.fixture
async def simulators():
    async with open_sandbox() as sandbox:
        yield sandbox.simulators


async def test_paystack_refuses_bad_requests(simulators):
    takes_only = Gateway(simulators["paystack"], "sk_test_1").takes_only
    await takes_only(
        "/transaction/initialize",
        {"email": EMAIL, "amount": 5000, "reference": "order-1"},
        email=["ada", "ada@", None],
        amount=[*BAD_AMOUNTS, 4999],
        currency=["UGX"],
        reference=["a b", "café"],
        channels=[["cheque"]],
    )
    await takes_only(
        "/refund", {"transaction": "order-1"}, transaction=["other", None], amount=[0, -1, 5001], currency=["GHS"]
    )
    recipient = await takes_only(
        "/transferrecipient",
        {"type": "nuban", "name": "Bola", "bank_code": "058", "account_number": ACCOUNT},
        repeats=True,
        bank_code=["zzz", None],
        account_number=BAD_ACCOUNTS,
        type=["ghipss", None],
        currency=["USD"],
    )
    wallet = {
        "type": "mobile_money",
        "name": "Kofi",
        "bank_code": "MTN",
        "currency": "GHS",
        "account_number": "0551234987",
    }
    await takes_only("/transferrecipient", wallet, repeats=True, account_number=["12", "0712345678"])
    await takes_only(
        "/transfer",
        {"source": "balance", "amount": 5000, "recipient": recipient["recipient_code"], "reference": "a" * 16},
        source=["card", None],
        amount=BAD_AMOUNTS,
        recipient=["RCP_other", None],
        reference=["short", "A" * 16, "a" * 51],
        currency=["GHS"],
    )
    holder = {"first_name": "Ada", "last_name": "Obi", "country": "NG", "type": "bank_account"}
    await takes_only(
        f"/customer/{EMAIL}/identification",
        holder | {"bvn": BVN, "bank_code": "058", "account_number": ACCOUNT},
        repeats=True,
        bvn=["12", None],
        bank_code=["zzz"],
        account_number=BAD_ACCOUNTS,
        last_name=[None],
    )


async def test_monnify_refuses_bad_requests(simulators):
    monnify = simulators["monnify"]
    keys = monnify.new_credentials()
    async with monnify.http.post(f"{monnify.url}/api/v1/auth/login", headers=_basic(keys)) as reply:
        takes_only = Gateway(monnify, (await reply.json())["responseBody"]["accessToken"]).takes_only
    customer = {"contractCode": keys["contract_code"], "currencyCode": "NGN", "customerEmail": EMAIL}
    bad_customer = {"contractCode": ["wrong", None], "currencyCode": ["GHS", None], "customerEmail": ["ada@", None]}
    start = "/api/v1/merchant/transactions/init-transaction"
    by_transfer = await takes_only(
        start,
        customer | {"amount": 500, "paymentReference": "order-1"},
        amount=BAD_AMOUNTS,
        paymentReference=[None],
        paymentMethods=[["CHEQUE"]],
        paymentDescription=["Hi"],
        **bad_customer,
    )
    by_card = await takes_only(start, customer | {"amount": 500, "paymentReference": "2", "paymentMethods": ["CARD"]})
    refund = {"refundReference": "r-1", "refundAmount": 100, "refundReason": "Broken", "customerNote": "Sorry"}
    await takes_only(
        "/api/v1/refunds/initiate-refund",
        refund | {"transactionReference": by_transfer["transactionReference"]},
        transactionReference=["MNFY|0", by_card["transactionReference"], None],
        refundAmount=[*BAD_AMOUNTS, 99, 501],
        refundReason=["x" * 65, None],
        customerNote=["x" * 17, None],
    )
    to = {"destinationBankCode": "058", "destinationAccountNumber": ACCOUNT, "destinationAccountName": "RECIPIENT"}
    transfer = {"amount": 100, "currency": "NGN", "reference": "t-1", "narration": "Pay"}
    await takes_only(
        "/api/v2/disbursements/single",
        transfer | to | {"sourceAccountNumber": keys["wallet_account_number"]},
        destinationBankCode=["zzz", None],
        destinationAccountNumber=BAD_ACCOUNTS,
        destinationAccountName=[None],
        sourceAccountNumber=[ACCOUNT, None],
        amount=BAD_AMOUNTS,
        currency=["GHS", None],
        narration=[None],
        reference=[None],
    )
    await takes_only(
        "/api/v2/bank-transfer/reserved-accounts",
        customer | {"accountReference": "ada", "accountName": "Ada", "bvn": BVN, "getAllAvailableBanks": True},
        accountReference=[None],
        accountName=[None],
        bvn=["12"],
        getAllAvailableBanks=[False],
        **bad_customer,
    )


def _basic(keys):
    return {"Authorization": "Basic " + b64encode(f"{keys['api_key']}:{keys['secret_key']}".encode()).decode()}


async def test_flutterwave_refuses_bad_requests(simulators):
    flutterwave = simulators["flutterwave"]
    takes_only = Gateway(flutterwave, "FLWSECK_TEST-1").takes_only
    await takes_only(
        "/v3/payments",
        {"tx_ref": "order-1", "amount": 500, "redirect_url": "http://127.0.0.1/back", "customer": {"email": EMAIL}},
        repeats=True,
        tx_ref=["x" * 101, None],
        amount=BAD_AMOUNTS,
        currency=["JPY"],
        redirect_url=[None],
        customer=[{"email": "ada@"}, None],
    )
    await takes_only(
        "/v3/transfers",
        {"account_bank": "058", "account_number": ACCOUNT, "amount": 100, "currency": "NGN", "reference": "t-1"},
        account_bank=["zzz", None],
        account_number=BAD_ACCOUNTS,
        amount=[*BAD_AMOUNTS, 100.5],
        currency=["GHS", "JPY"],
    )
    wallet = {"account_bank": "MTN", "account_number": "256772123456", "amount": 1000, "currency": "UGX"}
    await takes_only(
        "/v3/transfers",
        wallet | {"beneficiary_name": "Okello", "reference": "t-2"},
        account_number=["12", "0772123456", "254712345678"],
        beneficiary_name=[None],
    )
    account = {"email": EMAIL, "tx_ref": "ada", "is_permanent": True, "bvn": BVN}
    await takes_only("/v3/virtual-account-numbers", account, repeats=True, email=["ada@", None], bvn=["12"])

    # A refund under the minimum is accepted, and then fails.
    refund = f"/v3/transactions/{flutterwave.money[0].number}/refund"
    await takes_only(refund, {"amount": 99}, repeats=True, amount=[0, -1, 501])
    assert [each.status for each in flutterwave.payouts if each.refund_of] == ["failed", "failed"]


async def test_flutterwave_finds_a_payment_whose_id_an_earlier_transfer_has_too(simulators):
    simulator, key = simulators["flutterwave"], "FLWSECK_TEST-1"
    same = {"account": key, "number": "7", "amount_minor": 100_000, "currency": "NGN"}
    simulator.move(**same, direction="out")
    payment = simulator.move(**same)

    assert simulator.find(key, "7") is payment

"""Which network a typed code is on."""

import pytest

from risiti.rails import networks
from risiti.rails.networks import AIRTEL, MPESA, MPESA_ABROAD, MTN

UGANDA = [MTN["UG"], AIRTEL["UG"]]
FORM = {"amount_minor": 50_000, "customer": "AB102"}


def test_a_network_is_named_by_itself_or_by_its_brand():
    francs, shillings = [MTN["CM"], MTN["CG"], AIRTEL["CG"]], [MPESA_ABROAD["TZ"], AIRTEL["TZ"]]

    assert networks.named("mtn-cg", francs) == [MTN["CG"]]
    assert networks.named("mtn-ug", francs) == []
    assert networks.named("MTN_MOMO_CMR", francs) == francs[:2]
    assert networks.named("mpesa", shillings) == networks.named("M-Pesa", shillings) == shillings[:1]
    assert networks.named("mpesa", [MPESA, AIRTEL["KE"]]) == [MPESA]


def test_a_code_is_never_given_to_one_of_two_networks_that_it_fits():
    assert networks.read_code("mp260314.0915.a10427", UGANDA) == (AIRTEL["UG"], "MP260314.0915.A10427")
    with pytest.raises(networks.Ambiguous, match="MTN MoMo in Uganda or Airtel Money in Uganda"):
        networks.read_code("123456789012", UGANDA)
    with pytest.raises(ValueError, match="is not an MTN MoMo or Airtel Money code"):
        networks.read_code("N/A", UGANDA)


async def test_a_clerk_and_a_statement_mean_the_same_money_by_a_code_on_any_network(merchant, mpesa):
    customer, gateway = await merchant.customer("AB102"), await merchant.connect("flutterwave")
    entry = FORM | {"currency": "UGX", "code": "123456789012"}
    wrong = [{}, {"network": "mpesa"}, {"code": "0"}, {"currency": "USD"}, {"network": "mtn", "connection": mpesa.id}]
    refusals = [await merchant.request("POST", "/v1/receipts", entry | each) for each in wrong]
    assert [each.json["errors"][0]["field"] for each in refusals] == ["network"] * 2 + ["code"] * 2 + ["connection"]

    await merchant.post("/v1/receipts", entry | {"network": "mtn"})
    in_kenya = await merchant.post("/v1/receipts", FORM | {"currency": "KES", "code": "uaa1000001"})
    await mpesa.confirm("UAA1000001", 500, "AB102")

    async def upload(name, **more):
        columns = {"date": "Date", "amount": "Amount", "code": "Code", "account_reference": "Account"} | more
        await merchant.post("/v1/mappings", {"name": name, "currency": "UGX", "columns": columns})
        day = in_kenya["occurred_at"]
        rows = [f"{day},50000,123456789012,AB102,{network}" for network in ("MTN_MOMO_UGA", "AIRTEL_OAPI_UGA")]
        file = "\n".join(["Date,Amount,Code,Account,Operator", *rows]).encode()
        asked = {"connection": gateway.id, "mapping": name, "since": "2020-01-01T00:00:00Z"}
        return await merchant.request("POST", "/v1/statements", data=file, params=asked)

    assert "Give the mapping a network" in (await upload("Without")).json["detail"]
    assert (await upload("With", network="Operator")).status == 200
    assert (await merchant.credit(customer, "UGX"), await merchant.credit(customer)) == (100_000, 50_000)
    assert (in_kenya["connection"], len(await merchant.all("receipts"))) == (mpesa.id, 3)

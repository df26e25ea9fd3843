import pytest

from risiti.common import countries, phones
from risiti.rails.networks import AIRTEL, MPESA, MTN, NETWORKS
from risiti.rails.registry import RAILS

SANDBOX_ID = "8c41d7e2-35a9-4f60-b1d8-92e07a6c4f13"


@pytest.mark.parametrize(
    ("shown", "pattern"),
    [("2547 ***** 001", "+2547%001"), ("0700***001", "+254700%001"), ("+254700000001", None), ("", None)],
)
def test_a_masked_number_gives_the_numbers_that_it_could_be(shown, pattern):
    assert MPESA.phones_like(shown) == pattern


def test_a_rail_has_a_network_only_in_that_networks_currency():
    asked = [("bank", "KES"), ("bank", "USD"), ("paystack", "KES")]

    assert [RAILS[provider].network_for(currency) for provider, currency in asked] == [MPESA, None, None]


def test_each_network_has_its_countrys_currency_and_an_example_that_is_a_number_there():
    for network in NETWORKS.values():
        assert network.country in countries.using(network.currency)
        assert phones.e164(network.phone_in_words.split()[-1], network.country)


def test_a_code_is_one_key_however_it_is_typed_and_another_in_another_country():
    typed = [(MTN["UG"], " 24100870356"), (MTN["RW"], "24100870356"), (AIRTEL["ZM"], "mp260314.0915.a12345")]

    assert [network.key(network.read_code(code)) for network, code in typed] == [
        "mtn-ug:24100870356",
        "mtn-rw:24100870356",
        "airtel-zm:MP260314.0915.A12345",
    ]


@pytest.mark.parametrize("text", ["", "0", "0000000000", "N/A", "UNDEFINED", "airtel.money.id.7", SANDBOX_ID])
def test_a_placeholder_is_no_code(text):
    for network in (MTN["UG"], AIRTEL["UG"], NETWORKS["orange-cm"]):
        with pytest.raises(ValueError, match="placeholder"):
            network.read_code(text)

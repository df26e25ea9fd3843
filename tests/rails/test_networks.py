import pytest

from risiti.rails.networks import MPESA
from risiti.rails.registry import RAILS


@pytest.mark.parametrize(
    ("shown", "pattern"),
    [("2547 ***** 001", "+2547%001"), ("0700***001", "+254700%001"), ("+254700000001", None), ("", None)],
)
def test_a_masked_number_gives_the_numbers_that_it_could_be(shown, pattern):
    assert MPESA.phones_like(shown) == pattern


def test_a_rail_has_a_network_only_in_that_networks_currency():
    asked = [("bank", "KES"), ("bank", "USD"), ("paystack", "KES")]

    assert [RAILS[provider].network_for(currency) for provider, currency in asked] == [MPESA, None, None]

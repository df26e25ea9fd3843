"""The shop's own tests. Run `pytest examples`: Risiti's plugin gives each of them the `risiti` fixture."""

import os
import re
import subprocess
import sys
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import pytest

pytestmark = pytest.mark.risiti(providers=["mpesa", "paystack"])


class Shop:
    """The running shop, as a buyer and the warehouse see it."""

    def __init__(self, process):
        self.process = process
        self.url = next(line for line in process.stdout if "is open at" in line).split()[-1]

    def page(self, order, form=None):
        browser = build_opener(ProxyHandler({}))
        with browser.open(f"{self.url}/orders/{order}", form and urlencode(form).encode()) as response:
            return response.read().decode()

    def buy(self, order, method="M-Pesa"):
        form = dict(re.findall(r'<input [^>]*name="(\w+)" value="(.*?)"', self.page(order)))
        return self.page(order, form | {"method": method})

    def close(self):
        """Gives the orders that it shipped."""
        self.process.terminate()
        return re.findall(r"shipping (\S+)", self.process.stdout.read())


@pytest.fixture
def shop(risiti):
    command = [sys.executable, Path(__file__).with_name("shop.py")]
    with subprocess.Popen(command, env=os.environ | risiti.env, stdout=subprocess.PIPE, text=True) as process:
        yield Shop(process)
        process.terminate()


def test_a_paid_order_is_shipped(risiti, shop):
    assert "Waiting for your payment" in shop.buy("A-1")

    risiti.pay()

    risiti.wait_for_delivery("order.paid", reference="A-1")
    assert "on its way" in shop.page("A-1")
    assert shop.close() == ["A-1"]


def test_a_declined_card_is_explained_and_ships_nothing(risiti, shop):
    shop.buy("A-1", "Card")

    risiti.decline()
    risiti.advance(minutes=1)  # Paystack sends no webhook for a decline, so Risiti has to ask.

    risiti.assert_no_event("order.paid")
    assert "The payment was declined." in shop.page("A-1")
    assert shop.close() == []


def test_repeated_callbacks_and_a_repeated_event_ship_once(risiti, shop):
    risiti.plan(payer="pays", copies=3)

    shop.buy("A-1")
    paid = risiti.wait_for_delivery("order.paid")
    risiti.api("POST", f"/v1/events/{paid['id']}/replay")

    risiti.wait_for_delivery("order.paid")
    assert len(risiti.events("order.paid")) == 1
    assert shop.close() == ["A-1"]


def test_an_order_whose_callback_is_lost_is_still_shipped(risiti, shop):
    risiti.plan(payer="pays", payer_seconds=300, drop=1)
    shop.buy("A-1")

    risiti.advance(minutes=4)
    risiti.assert_no_event("order.paid")
    risiti.advance(minutes=2)  # Risiti asks M-Pesa at least once a minute.

    assert shop.close() == ["A-1"]


def test_buying_is_refused_during_an_outage_and_works_after_it(risiti, shop):
    risiti.plan("mpesa", request="outage")
    for attempt in range(5):
        assert "Waiting for your payment" not in shop.buy(f"A-{attempt}")
    risiti.wait_for_event("connection.breaker_opened")
    with pytest.raises(HTTPError) as refusal:
        shop.buy("B-1")
    assert "M-Pesa is failing" in refusal.value.read().decode()

    risiti.plan("mpesa", request="answer", payer="pays")
    risiti.advance(minutes=1)  # The breaker's pause.
    shop.buy("B-1")

    risiti.wait_for_delivery("order.paid", reference="B-1")
    assert shop.close() == ["B-1"]


def test_a_prompt_that_nobody_answers_expires_and_the_buyer_can_try_again(risiti, shop):
    shop.buy("A-1")

    risiti.advance(minutes=11)

    risiti.wait_for_event("payment.abandoned", order="A-1")
    assert "Waiting for your payment" not in shop.page("A-1")
    shop.buy("A-1")
    risiti.pay()
    risiti.wait_for_delivery("order.paid")
    assert shop.close() == ["A-1"]

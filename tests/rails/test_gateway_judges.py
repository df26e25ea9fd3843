"""Monnify's and Flutterwave's judges say "not seen" of an exchange that shows nothing either way."""

import json
from datetime import UTC, datetime

from risiti.common.money import Money
from risiti.rails.destination import Destination
from risiti.rails.exchanges import Exchange
from risiti.rails.facts import Seen, Tried
from risiti.rails.registry import RAILS

MARCH_3 = datetime(2026, 3, 3, 9, tzinfo=UTC)
OURS = {"id": "x", "amount": Money(10_000, "NGN"), "started_at": MARCH_3, "status": "processing", "reference": "ours-1"}


def call(path, theirs, ours=None, status=200):
    sent = {"method": "POST", "our_body": json.dumps(ours)} if ours else {"method": "GET"}
    return Exchange(kind="call", at=MARCH_3, url=path, status=status, their_body=json.dumps(theirs), **sent)


def verdicts(provider, *exchanges, **tried):
    """Without the facts that were not seen."""
    seen = Seen(credentials=None, live=True, exchanges=exchanges, **tried)
    return {fact.id: verdict for fact in RAILS[provider].facts if (verdict := fact.verdict(seen)) != "not_seen"}


def test_a_date_that_reads_the_same_both_ways_shows_the_zone_and_not_the_order():
    paid = {"paymentReference": "ours-1", "paidOn": "03/03/2026 10:00:00 AM", "totalPayable": "100.00"}
    query = call("/api/v2/merchant/transactions/query", {"responseBody": paid})
    assert verdicts("monnify", query, payment=Tried(**OURS)) == {"lagos_time": "confirmed"}


def test_a_check_that_is_refused_for_the_set_up_shows_nothing_of_unknown_transfers():
    refusal = {"responseCode": "D06", "responseMessage": "Unauthorized request"}
    assert verdicts("monnify", call("/api/v2/disbursements/single/summary", refusal, status=400)) == {}


def test_a_transfer_that_fails_later_counts_only_against_the_fact_that_it_blames():
    payout = Tried(**OURS, destination=Destination(phone="+254700000001", network="mpesa"))
    queued = call("/v3/transfers", {"data": {"status": "NEW"}}, {"reference": "ours-1", "meta": {"sender": "A SHOP"}})

    def failed(why):
        return call("/v3/transfers/1", {"data": {"reference": "ours-1", "status": "FAILED", "complete_message": why}})

    assert verdicts("flutterwave", queued, payout=payout) == {}
    assert verdicts("flutterwave", queued, failed("Insufficient funds"), payout=payout) == {}
    assert verdicts("flutterwave", queued, failed("Invalid bank code"), payout=payout) == {
        "wallet_codes": "contradicted"
    }


def test_a_refund_that_is_only_accepted_has_not_shown_that_it_moves_on():
    accepted = call("/v3/refunds/7", {"data": {"status": "completed", "comments": "ours-1"}})
    refund = Tried(**OURS, provider_id="refund-7")
    assert verdicts("flutterwave", accepted, refund=refund) == {"refund_keeps_comments": "confirmed"}

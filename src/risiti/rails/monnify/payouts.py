"""What transfers and refunds share: one send, and a query for whatever its reply leaves in doubt."""

from risiti.rails.calls import ProviderError, Refused, Response, Throttled, reading, unknown
from risiti.rails.monnify import refunds, results, transfers
from risiti.rails.monnify.api import Api, accepted, body_of
from risiti.rails.notice import Notice
from risiti.rails.sending import NeverReceived, Sent, Transfer

# These refusals do not say whether Monnify holds a payout under our reference.
_IN_DOUBT = {results.CATCH_ALL, results.TRANSFER_FAILED, results.SAME_AS_A_RECENT_TRANSFER}


async def send(api: Api, transfer: Transfer, account_name: str | None) -> Sent:
    if transfer.destination:
        response = await transfers.request(api, transfer, transfer.destination, account_name)
    elif transfer.original:
        response = await refunds.request(api, transfer, transfer.original)
    code = results.code_of(response)
    if accepted(response) or code not in _IN_DOUBT:
        return Sent(notices=_read(api, response, is_refund=transfer.original is not None))
    refusal = results.error_of(response)
    try:
        return Sent(notices=await query(api, transfer.provider_reference, is_refund=transfer.original is not None))
    except ProviderError:
        raise unknown(code, str(refusal)) from None
    except NeverReceived:
        if code == results.SAME_AS_A_RECENT_TRANSFER:  # Another payout is in the way, for two minutes.
            raise Throttled(code, str(refusal)) from None
        if code == results.TRANSFER_FAILED:  # Its records may lag, so it is asked once more, later.
            raise Refused(refusal.failure) from None
        raise refusal from None


async def query(api: Api, reference: str, *, is_refund: bool) -> list[Notice]:
    response = await (refunds.ask if is_refund else transfers.ask)(api, reference)
    if results.not_found(response):
        raise NeverReceived
    return _read(api, response, is_refund=is_refund)


def _read(api: Api, response: Response, *, is_refund: bool) -> list[Notice]:
    payout = body_of(response)
    with reading():
        return refunds.history(api, "refund", payout) if is_refund else transfers.history(api, "transfer", payout)

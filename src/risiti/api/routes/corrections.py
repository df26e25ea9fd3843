from risiti.api.dry_runs import TheCorrector
from risiti.api.params import TheCaller, TheKey, router_for
from risiti.books.views import OrderView, ReceiptView
from risiti.features.corrections.effects import Effect
from risiti.features.orders import from_credit
from risiti.features.orders.from_credit import FromCredit
from risiti.features.receipts import corrections
from risiti.features.receipts.corrections import Correction, Reversal, Voiding
from risiti.features.reviews import reviews
from risiti.features.reviews.reviews import Assignment

router = router_for("Corrections")


@router.post("/receipts/{id}/correct")
async def correct_receipt(run: TheCorrector, caller: TheCaller, id: str, form: Correction) -> ReceiptView | Effect:
    """Changes the amount of a manual receipt that no provider has confirmed."""
    return await run(lambda engine: corrections.correct_receipt(engine.books, caller.actor, id, form))


@router.post("/receipts/{id}/reverse", status_code=201, responses={200: {"model": Effect}})
async def reverse_receipt(
    run: TheCorrector, caller: TheCaller, keyed: TheKey, id: str, form: Reversal
) -> ReceiptView | Effect:
    """Books money that went back outside Risiti, and gives the reversal's receipt. It sends no money."""
    return await run(lambda engine: corrections.reverse_receipt(engine.books, caller.actor, id, form, keyed))


@router.post("/receipts/{id}/void")
async def void_receipt(run: TheCorrector, caller: TheCaller, id: str, form: Voiding) -> ReceiptView | Effect:
    """Undoes a manual receipt or reversal that was entered by mistake."""
    return await run(lambda engine: corrections.void_receipt(engine.books, caller.actor, id, form))


@router.post("/receipts/{id}/assign")
async def assign_receipt(run: TheCorrector, caller: TheCaller, id: str, form: Assignment) -> ReceiptView | Effect:
    """Moves a receipt's money to another customer or order."""
    return await run(lambda engine: reviews.reassign(engine.books, caller.actor, id, form))


@router.post("/orders/{id}/pay-from-credit")
async def pay_from_credit(
    run: TheCorrector, caller: TheCaller, id: str, form: FromCredit | None = None
) -> OrderView | Effect:
    """Pays all that the order still owes from its customer's credit, and cancels its open payment."""
    return await run(lambda engine: from_credit.pay_from_credit(engine.books, caller.actor, id, form or FromCredit()))

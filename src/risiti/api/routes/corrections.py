from risiti.api.params import TheCaller, TheEngine, TheKey, router_for
from risiti.books.views import OrderView, ReceiptView
from risiti.features.orders import from_credit
from risiti.features.orders.from_credit import FromCredit
from risiti.features.receipts import corrections
from risiti.features.receipts.corrections import Correction, Reversal, Voiding
from risiti.features.reviews import reviews
from risiti.features.reviews.reviews import Assignment

router = router_for("Corrections")


@router.post("/receipts/{id}/correct")
async def correct_receipt(engine: TheEngine, caller: TheCaller, id: str, form: Correction) -> ReceiptView:
    """Changes the amount of a manual receipt that no provider has confirmed."""
    return await corrections.correct_receipt(engine.books, caller.actor, id, form)


@router.post("/receipts/{id}/reverse", status_code=201)
async def reverse_receipt(engine: TheEngine, caller: TheCaller, keyed: TheKey, id: str, form: Reversal) -> ReceiptView:
    """Books money that went back outside Risiti, and gives the reversal's receipt. It sends no money."""
    return await corrections.reverse_receipt(engine.books, caller.actor, id, form, keyed)


@router.post("/receipts/{id}/void")
async def void_receipt(engine: TheEngine, caller: TheCaller, id: str, form: Voiding) -> ReceiptView:
    """Undoes a manual receipt or reversal that was entered by mistake."""
    return await corrections.void_receipt(engine.books, caller.actor, id, form)


@router.post("/receipts/{id}/assign")
async def assign_receipt(engine: TheEngine, caller: TheCaller, id: str, form: Assignment) -> ReceiptView:
    """Moves a receipt's money to another customer or order."""
    return await reviews.reassign(engine.books, caller.actor, id, form)


@router.post("/orders/{id}/pay-from-credit")
async def pay_from_credit(engine: TheEngine, caller: TheCaller, id: str, form: FromCredit | None = None) -> OrderView:
    """Pays all that the order still owes from its customer's credit, and cancels its open payment."""
    return await from_credit.pay_from_credit(engine.books, caller.actor, id, form or FromCredit())

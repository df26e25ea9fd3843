from risiti.features.reports import search

CODE = "UCE6AAA001"


async def test_a_code_is_found_in_any_sentence(world, merchant, mpesa):
    await mpesa.confirm(CODE, 70, "A1")
    await mpesa.confirm("UCE6AAA002", 70, "A1")
    sentences = [
        f"{CODE} Confirmed.",
        f"{CODE}Confirmed. Ksh70.00 sent",
        f"{CODE}.",
        f"I paid code {CODE.lower()}, Christabel",
        f"Kshs. 70.00 was credited to A SHOP, your ref INV1000007, MPESA Tran Ref {CODE}. Asante",
    ]

    for typed in sentences:
        found = await search.search(world.db, merchant.tenant, typed)
        assert (found.code, [each.number for each in found.receipts]) == (CODE, [CODE]), typed


async def test_a_name_of_ten_letters_is_no_code_to_ask_about(world, merchant):
    await merchant.customer("A1", name="Christabel Mfano")

    found = await search.search(world.db, merchant.tenant, "Christabel Mfano")

    assert (found.code, [each.account_number for each in found.customers]) == (None, ["A1"])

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


async def test_any_code_of_ours_and_a_login_are_found_among_other_words(world, merchant, mpesa):
    await merchant.customer("AB102")
    await merchant.customer("70")
    plan = await merchant.post(
        "/v1/plans", {"name": "Home", "amount_minor": 100_000, "currency": "KES", "period": "P30D"}
    )
    await merchant.post("/v1/subscriptions", {"customer": "AB102", "plan": plan["id"], "login": "Amina.K@home"})
    payment = await mpesa.pay(order="INV/2026/7", reference="try-9")
    await mpesa.confirm("00452231AB", 70, "70")

    for typed, kind in {
        "amina.k@home": "customers",
        "the login (Amina.K@home) is off since 70 days": "customers",
        "my account is ab102, thanks": "customers",
        "About order:inv/2026/7.": "orders",
        f"it showed {payment['code'].lower()} on my phone": "payments",
        "see try-9": "payments",
        f"{world.url}/console/payments/{payment['id']}": "payments",
        "I have slip no.00452231ab, for KES 70.00": "receipts",
    }.items():
        found = await search.search(world.db, merchant.tenant, typed)
        assert (len(getattr(found, kind)), len(found)) == (1, 1), typed

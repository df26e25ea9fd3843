"""Each rule is tried on every route, so a new page is covered as soon as it is declared."""

import re
from dataclasses import replace
from html import escape

import pytest

from risiti.console import routing
from risiti.tenants.staff import ROLES
from tests.console.business import draft, drafted_correction, filled, furnish, guarded
from tests.support.console import Form, Visitor, signed_in
from tests.support.helpers import every_row
from tests.support.jargon import jargon_in

MARKUP = '"><xmp x>'
# In an order that leaves each something to act on.
FIRST = "/corrections/{draft}"  # Any other action could change its effect.
LAST = ("/cancel", "/revoke", "/switch", "/sign-out")
# An input that says where to connect to. It is never given a value that could be reached.
PLACE = re.compile("host|address|url")


@pytest.fixture
async def ids(world, merchant, cluster):
    ids = await furnish(merchant, cluster, lambda text: text + MARKUP)
    world.worker.stop()  # So that only a request can change anything.
    return ids


@pytest.fixture
async def owner(merchant, ids):
    owner = await signed_in(merchant)
    ids["confirm"], ids["corrections"] = await draft(owner), await drafted_correction(owner, ids, MARKUP)
    return owner


async def pages_of(visitor, ids):
    return [await visitor.get(filled(route, ids)) for route in guarded("GET")]


async def forms_of(owner, ids):
    """A form for every action: its own where a page shows one, with something typed into it."""
    shown = {form.action: form for page in await pages_of(owner, ids) for form in page.forms}
    typed = {"amount": "100", "customer": "AB102", "reason": "A reason", "name": "A name", "otp": "123456"}
    typed |= {"account_number": "ZZ9", "reference": "REF-9", "email": "new@example.com", "password": "secret"}
    forms = []
    for route in sorted(
        guarded("POST"), key=lambda each: (*map(each.path.endswith, LAST[::-1]), FIRST not in each.path)
    ):
        form = shown.get(path := filled(route, ids)) or Form(path, False, {"_token": await token_of(owner)})
        form.values = {name: value or typed.get(name, "") for name, value in form.values.items()}
        forms.append((route, form))
    return forms


async def token_of(visitor):
    return (await visitor.get("/console/health")).form("/sign-out").values["_token"]


def test_no_route_asks_less_than_its_kind_needs():
    public = {each.path for each in routing.routes() if each.role == "public"}
    assert {path for path in public if not path.startswith("/pay/")} == {
        "/console/sign-in",
        "/console/static/{name}",
        "/console/welcome/{link}",
    }
    for route in guarded():
        if re.search(r"/setup/|/refund$|/adjust$|/accept$|/payouts/(new|confirm|.*otp|.*/cancel)", route.path):
            assert route.role == "owner", route.path
        elif route.method == "POST" and not re.match("/console/(sign-out|switch|code|two-step/)", route.path):
            assert route.role != "viewer", route.path


async def test_every_route_turns_away_strangers_and_lesser_roles(world, merchant, owner, ids):
    stranger, forms = await Visitor.arrive(world), await forms_of(owner, ids)
    members = {role: await signed_in(merchant, role) for role in ("viewer", "clerk")}
    before = await every_row(merchant)

    for page in await pages_of(stranger, ids):
        assert page.path.startswith("/console/sign-in?next=")
    for _, form in forms:
        assert (await stranger.send(form)).path == "/console/sign-in"
    for role, member in (members | {"owner": owner}).items():
        allowed, token = ROLES[: ROLES.index(role) + 1], await token_of(member)
        own = {"corrections": await drafted_correction(member, ids)} if "clerk" in allowed else {}
        for route, page in zip(guarded("GET"), await pages_of(member, ids | own), strict=True):
            assert page.status == (200 if route.role in allowed else 403) or "/export" in route.path, (role, route.path)
            offered = [routing.find("POST", each.action) for each in page.forms]
            offered += [
                routing.find("GET", re.split("[?#]", each)[0]) for each in page.links if each.startswith("/console")
            ]
            assert all(each and each[0].role in (*allowed, "public") for each in offered), (role, route.path)
        for route, form in forms:
            if route.role not in allowed:
                page = await member.send(form, _token=token)
                assert (page.status, "Your role" in page.text) == (403, True), (role, route.path)
    assert await every_row(merchant) == before


async def test_no_route_shows_or_changes_another_tenants_things(world, merchant, owner, ids):
    other = await world.merchant()
    await other.connect("mpesa")
    rival, forms, before = await signed_in(other), await forms_of(owner, ids), await every_row(merchant)

    def is_theirs(route):
        return re.search(r"\{(id|draft)\}", route.path)

    for route, page in zip(guarded("GET"), await pages_of(rival, ids), strict=True):
        assert (page.status == 404) == bool(is_theirs(route)), route.path
        assert "xmp" not in page.html, route.path
    for typed in ("AB102", "0700000001", "UCE1AAA001", "Sample", *ids.values()):
        assert "xmp" not in (await rival.get("/console/search", q=typed)).html, typed
    for route, form in forms:
        page = await rival.send(form, _token=await token_of(rival), _page=None)
        assert page.status == 404 if is_theirs(route) else page.status < 500, (route.path, page.text)
    assert await every_row(merchant) == before


async def test_no_action_runs_without_this_browsers_token(world, merchant, owner, ids):
    forms, colleagues = await forms_of(owner, ids), await token_of(await signed_in(merchant))
    before = await every_row(merchant)
    forgeries = {"_token": None}, {"_token": colleagues}, {"headers": {"Sec-Fetch-Site": "cross-site"}}

    for route, form in forms:
        for forgery in forgeries:
            page = await owner.send(form, _page=None, **forgery)
            assert (page.status, "out of date" in page.text) == (403, True), (route.path, forgery)
    for route in routing.routes():
        if (route.method, route.role) == ("POST", "public"):
            assert (await owner.send(Form(re.sub(r"\{\w+\}", "x", route.path), False))).status == 403
    assert await every_row(merchant) == before


async def test_no_action_does_more_when_it_is_sent_again(world, merchant, owner, ids):
    changed = set()
    for route, form in (await forms_of(owner, ids))[:-1]:
        before, first = await every_row(merchant), await owner.send(form, follow=False)
        await world.sandbox.until_idle()
        after, second = await every_row(merchant), await owner.send(form, follow=False)
        assert first.status < 500, (route.path, first.text)
        added = await every_row(merchant) - after
        if route.path.endswith("/test"):  # A test that failed may be tried again, and that is more evidence.
            added = {row for row in added if not row.startswith("evidence ")}
        assert (second.status, added) == (first.status, set()), route.path
        if first.status < 400:
            assert (second.body, second.headers.get("Location")) == (first.body, first.headers.get("Location"))
        for answer in (each for each in first.forms if "_asked" in each.values):
            assert after == before, route.path
            first = await owner.send(answer, follow=False)
            assert first.status < 500, (route.path, first.text)
            await world.sandbox.until_idle()
            after, second = await every_row(merchant), await owner.send(answer, follow=False)
            assert (second.status, await every_row(merchant) - after) == (first.status, set()), route.path
        if after != before:
            changed.add(route.path.removeprefix("/console"))
    assert changed >= {
        "/subscriptions/{id}/password",
        "/receipts/new",
        "/payouts/confirm/{draft}",
        "/corrections/{draft}",
        "/setup/keys",
        "/setup/keys/{id}/rotate",
    }


async def test_markup_shows_as_text_on_every_page_and_after_every_action(owner, ids):
    pages = await pages_of(owner, ids)
    pages += [await owner.get("/console/search", q=typed) for typed in ("Sample", "PAYER", "0700000001", MARKUP)]
    pages += [
        await owner.get(page.path.partition("?")[0], **dict.fromkeys(("customer", "cursor", "status"), MARKUP))
        for page in pages
    ]
    for _, form in await forms_of(owner, ids):
        if "shown" in form.values:  # A correction, whose reason then shows on the customer's page.
            pages.append(await owner.send(form))
            assert f"An outage{MARKUP}" in pages[-1].text
        marked = {name: value if name.startswith("_") else MARKUP for name, value in form.values.items()}
        pages.append(await owner.send(replace(form, values=marked)))

    for page in pages:
        assert page.status < 500, page.path
        assert "xmp" not in dict(page.tags), page.path
        assert not [
            tag for tag, has in page.tags if tag == "style" or "style" in has or (tag == "script" and "src" not in has)
        ]
        assert "default-src 'none'" in page.headers["Content-Security-Policy"]
    for path in ("/console/receipts", "/console/reviews"):
        page = next(each for each in pages if each.path == path)
        assert f"PAYER{MARKUP}" in page.text and f"AB1O2{MARKUP}" in page.text
        assert escape("<xmp x>") in page.html


def typed_into(pages):
    """The inputs that take typing, each with whether it is for a number."""
    tags = [has | {"tag": tag} for page in pages for tag, has in page.tags]
    return {
        has["name"]: "inputmode" in has or has.get("type") == "tel"
        for has in tags
        if has["tag"] in ("input", "textarea") and has.get("type") not in ("hidden", "checkbox", "radio", "file")
    }


def mistakes_in(form, inputs):
    """Empty, of the wrong type, too large, and then each number alone at zero."""
    names = [name for name in form.values if name in inputs]
    for word, number in (("", ""), ("abc", "abc"), ("a" * 5000, "9" * 11)) if names else ():
        typed = {name: number if inputs[name] else word for name in names}
        yield typed | {name: "no such place" for name in names if word and PLACE.search(name)}
    yield from ({name: "0"} for name in names if inputs[name])


async def refusals_of_the_pay_page(world, merchant, ids):
    settings = await merchant.patch("/v1/pay-page", {"enabled": True, "connections": [ids["connections"]]})
    payer = await Visitor.arrive(world)
    page = await payer.get(settings["url"].removeprefix(world.url))
    (form,) = page.forms
    form.values |= {"account": "AB102", "amount": "100", "phone": "0700000001"}
    return [page] + [await payer.send(form, mistake) for mistake in mistakes_in(form, typed_into([page]))]


async def test_no_page_and_no_refusal_speaks_in_names_ids_or_a_librarys_words(world, merchant, owner, ids):
    await merchant.post("/v1/receipts", {"amount_minor": 100, "currency": "KES", "customer": "AB102"})
    pages, forms = await pages_of(owner, ids), (await forms_of(owner, ids))[:-1]
    seen = {page.path for page in pages}
    linked = {link for page in pages for link in page.links if link.startswith("/console")}
    pages += [await owner.get(link) for link in sorted(linked - seen) if "/export" not in link]
    pages += [await owner.get(f"/console/setup/connections/new/bank?bank={bank}") for bank in ("kcb", "other")]
    pages += [await owner.get(f"/console/customers/cus_{'0' * 25}")]
    pages += [await owner.send(form) for route, form in forms if route.path.endswith(("/check", "/register"))]

    refused, inputs = set(), typed_into(pages)
    for route, form in forms:
        for mistake in mistakes_in(form, inputs):
            pages.append(await owner.send(form, mistake))
            if pages[-1].status < 400:
                form.values["_token"] = await token_of(owner)
            else:
                refused.add(route.path)
    pages += await pages_of(owner, ids) + await refusals_of_the_pay_page(world, merchant, ids)

    assert len(refused) > 25
    assert [page.path for page in pages if page.status == 500] == []
    said = {
        text: page.path for page in pages if "html" in page.headers["Content-Type"] for text in jargon_in(page.html)
    }
    assert not said, "\n".join(f"{path}: {text[:300]}" for text, path in said.items())


async def test_no_edit_form_saves_what_nobody_changed_or_keeps_what_was_blanked(merchant, owner, ids):
    pages = await pages_of(owner, ids)
    edits = [(page, form) for page in pages for form in page.forms if any("_was:" in name for name in form.values)]
    assert len(edits) > 10
    before = await every_row(merchant)
    for _, form in edits:
        assert "You changed nothing" in (await owner.send(form)).text, form.action
    assert await every_row(merchant) == before

    inputs = typed_into(pages)
    for page, form in edits:
        # A blank gives some their default, which they have. A default port or URL would aim at what is not ours.
        names = [name for name in inputs if form.values.get(name) and not re.search("_url|port|prio|max_|path", name)]
        for name in names if "/templates/" not in form.action else ():
            answer = await owner.send(form, {name: ""})
            if any("_asked" in each.values for each in answer.forms):
                answer = await owner.agree(answer)
            if answer.status < 400:
                form = (await owner.get(page.path)).form(form.action)
                assert not form.values.get(name), (form.action, name)

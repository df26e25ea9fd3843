from tests.support.console import Visitor


async def test_the_docs_show_every_operation_with_no_script_and_no_broken_link(world, merchant):
    page, document = await (await Visitor.arrive(world)).get("/docs"), await merchant.get("/openapi.json")

    for path, methods in document["paths"].items():
        for method in methods:
            assert f"{method.upper()} {path} " in page.text
    assert "amount_minor integer required above 0" in page.text
    ids = {has["id"] for _, has in page.tags if "id" in has}
    assert {link for link in page.links if link.removeprefix("#") not in ids} == {"/openapi.json"}
    assert not {tag for tag, _ in page.tags} & {"script", "link", "img"}
    assert page.headers["Content-Security-Policy"].startswith("default-src 'none'")

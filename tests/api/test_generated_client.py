"""A client that openapi-python-client makes with its defaults, used against the real API."""

import asyncio
import csv
import importlib
import inspect
import io
import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from standardwebhooks import Webhook

from risiti.api.app import create_api


@pytest.fixture(scope="module")
def generated(tmp_path_factory):
    folder, tools = tmp_path_factory.mktemp("client"), Path(sys.executable).parent
    (folder / "openapi.json").write_text(json.dumps(create_api().openapi()))
    run = subprocess.run(
        [tools / "openapi-python-client", "generate", "--path", "openapi.json", "--fail-on-warning"],
        cwd=folder,
        env=os.environ | {"PATH": f"{tools}{os.pathsep}{os.environ['PATH']}"},  # It formats its work with ruff.
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout + run.stderr
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder / "risiti-client")
        yield SimpleNamespace(
            folder=folder / "risiti-client" / "risiti_client",
            package=importlib.import_module("risiti_client"),
            models=importlib.import_module("risiti_client.models"),
            File=importlib.import_module("risiti_client.types").File,
            UNSET=importlib.import_module("risiti_client.types").UNSET,
        )


@pytest.fixture
def models(generated):
    return generated.models


@pytest.fixture
def call(generated, world, merchant):
    """`call("orders.get_order", id=...)` gives the parsed answer, and `detailed=True` the whole response."""

    async def call(operation, *, detailed=False, **arguments):
        module = importlib.import_module(f"risiti_client.api.{operation}")
        function = module.sync_detailed if detailed else module.sync
        return await asyncio.to_thread(function, client=client, **arguments)

    options = {"timeout": None, "verify_ssl": False, "httpx_args": {"trust_env": False}}
    with generated.package.AuthenticatedClient(world.url, merchant.api_key, **options) as client:
        yield call


def test_every_operation_is_there_with_its_errors_and_no_class_has_a_made_up_name(generated):
    calls = {file.stem: file.read_text() for file in generated.folder.glob("api/*/[!_]*.py")}
    operations = [each for methods in create_api().openapi()["paths"].values() for each in methods.values()]

    assert calls.keys() == {each["operationId"] for each in operations}
    assert [name for name, code in calls.items() if "Problem.from_dict" not in code] == ["health"]
    assert [name for name, code in calls.items() if "Response[Any" in code] == []
    assert [file.stem for file in generated.folder.glob("models/*type_[0-9]*")] == []


async def test_a_whole_payment_and_its_webhook(world, call, models):
    simulator = world.sandbox.simulators["mpesa"]
    credentials = models.MpesaCredentials(**simulator.new_credentials())
    connection = await call(
        "connections.create_connection", body=models.NewMpesaConnection(credentials=credentials, base_url=simulator.url)
    )
    endpoint = await call(
        "events.create_endpoint", body=models.NewEndpoint(url=world.shop.url, types=[models.EventType.ORDER_PAID])
    )
    metadata = models.Metadata.from_dict({"basket": [1, 2]})
    form = {"connection": connection.id, "amount_minor": 100_000, "currency": "KES", "phone": simulator.payer_phone}

    payment = await call(
        "payments.create_payment", body=models.NewPayment(**form, order="A-1", metadata=metadata), idempotency_key="k"
    )
    simulator.approve(*simulator.charges.values())
    await world.until_idle()

    paid = await call("payments.get_payment", id=payment.id)
    assert (payment.status, paid.status) == (models.PaymentStatus.PROCESSING, models.PaymentStatus.COMPLETED)
    assert (paid.metadata["basket"], paid.failure, paid.completed_at > paid.created_at) == ([1, 2], None, True)
    (delivery,) = world.shop.deliveries
    event = models.OrderPaidEvent.from_dict(Webhook(endpoint.secret).verify(delivery.body, delivery.headers))
    assert (event.data.reference, event.data.status, event.data.paid_minor) == ("A-1", models.OrderStatus.PAID, 100_000)
    listed = (await call("events.list_events")).data
    assert [type(each) for each in listed] == [
        models.OrderPaidEvent,
        models.PaymentCompletedEvent,
        models.ReceiptRecordedEvent,
    ]
    assert listed[0] == event
    steps = (await call("payments.get_payment_timeline", id=payment.id)).data
    assert [step.data.amount_minor for step in steps if isinstance(step, models.EntryStep)] == [100_000]


async def test_a_422_a_409_and_a_503_are_typed(call, models, mpesa):
    async def pay(key, *args, **more):
        form = models.NewPayment(**mpesa.form(*args, **more))
        return await call("payments.create_payment", body=form, idempotency_key=key, detailed=True)

    wrong = (await pay("cents", 1050)).parsed
    first, second = (await pay("first", order="A-1")).parsed, (await pay("second", order="A-1")).parsed
    mpesa.simulator.plan.request = "outage"
    for _ in range(5):
        await mpesa.pay()
    down = await pay("down")

    kinds = models.ProblemType
    assert (wrong.status, wrong.type_, wrong.errors[0].field) == (422, kinds.INVALID_REQUEST, "amount_minor")
    assert (second.status, second.type_, second.payment) == (409, kinds.PAYMENT_IN_PROGRESS, first.id)
    assert (down.status_code, down.parsed.type_) == (503, kinds.BREAKER_OPEN)
    assert int(down.headers["Retry-After"]) > 0


async def test_an_upload_a_list_in_pages_and_a_download(generated, call, models, mpesa):
    import openpyxl

    file = generated.File(io.BytesIO("Account,Name\nA1,Wanjiků\nA2,Otieno\nA3,Amina\n".encode()))
    imported = await call("imports.import_customers", body=file)
    first = await call("customers.list_customers", limit=2)
    last = await call("customers.list_customers", limit=2, cursor=first.next_cursor)
    await mpesa.confirm("UAA1000001", 300, "A1")
    text, workbook = [
        (await call("reports.export_sheet", sheet=models.Sheet.RECEIPTS, format_=each)).payload
        for each in (models.FileFormat.CSV, models.FileFormat.XLSX)
    ]

    assert (imported.created, len(first.data), last.next_cursor) == (3, 2, None)
    assert sorted(each.name for each in first.data + last.data) == ["Amina", "Otieno", "Wanjiků"]
    assert any("UAA1000001" in row for row in csv.reader(io.TextIOWrapper(text, "utf-8-sig")))
    assert any("UAA1000001" in row for row in openpyxl.load_workbook(workbook).active.values)


async def test_a_change_sends_only_what_was_set(call, models, merchant):
    mpesa = await merchant.connect("mpesa", shared=True, enabled=False, credentials={"b2c_version": "v1"})
    change = models.ConnectionChange(credentials=models.MpesaCredentialsChange(initiator_name="other"))

    changed = await call("connections.change_connection", id=mpesa.id, body=change)

    assert (changed.shared, changed.enabled) == (True, False)
    assert (changed.details["b2c_version"], changed.details["initiator_name"]) == ("v1", "other")


def test_no_form_has_a_default_that_it_would_send(generated, models):
    forms = [getattr(models, name) for name in models.__all__ if name.startswith("New") or name.endswith("Change")]
    unsent = (inspect.Parameter.empty, generated.UNSET)
    fields = [field for form in forms for field in inspect.signature(form).parameters.values()]

    # These two choose which credentials a request has.
    assert {field.name for field in fields if field.default not in unsent} == {"provider", "gateway"}


async def test_an_older_client_keeps_a_new_field_and_raises_on_a_new_value(models, merchant):
    order = await merchant.order("A-1")

    assert models.Order.from_dict(order | {"colour": "red"})["colour"] == "red"
    with pytest.raises(ValueError, match="haggling"):
        models.Order.from_dict(order | {"status": "haggling"})

import asyncio

from structlog.testing import capture_logs

from risiti.infra.db import DatabaseDown
from risiti.infra.repeating import every_second


async def test_no_error_ends_it_and_leaving_the_block_does():
    errors, went_on, tasks = [DatabaseDown(), ZeroDivisionError()], asyncio.Event(), set()

    async def step():
        tasks.add(asyncio.current_task())
        if errors:
            raise errors.pop()
        went_on.set()

    with capture_logs() as logged:
        async with every_second(step, "step_failed"):
            await went_on.wait()

    assert [each["event"] for each in logged] == ["step_failed"]
    assert [task.cancelled() for task in tasks] == [True]

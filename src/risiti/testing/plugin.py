"""The pytest plugin. pytest loads it wherever Risiti is installed, so it imports nothing more until a test asks."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from risiti.testing.client import Tenant


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("risiti").addoption(
        "--risiti-dev", metavar="URL", help="Use a `risiti dev` that is already running, in place of starting one."
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "risiti(providers, country, time_zone, name): the `risiti` fixture's tenant")


@pytest.fixture(scope="session")
def risiti_dev(pytestconfig: pytest.Config) -> Iterator[str]:
    """The URL of the `risiti dev` that serves this run."""
    if url := pytestconfig.getoption("risiti_dev"):
        yield url
        return
    from risiti.errors import SetupError
    from risiti.testing.process import running_dev

    try:
        with running_dev() as url:
            yield url
    except SetupError as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None


@pytest.fixture
def risiti(request: pytest.FixtureRequest, risiti_dev: str) -> Iterator["Tenant"]:
    """A fresh Risiti tenant, with its own key, connections, simulators and clock."""
    from risiti.testing.client import Tenant

    form = {}
    for marker in reversed(list(request.node.iter_markers("risiti"))):  # The nearest to the test wins.
        if marker.args:
            pytest.fail('The risiti marker takes only keywords, such as providers=["mpesa"].', pytrace=False)
        form.update(marker.kwargs)
    with Tenant(risiti_dev, **form) as tenant:
        yield tenant

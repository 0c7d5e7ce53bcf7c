import os

import pytest

from tests.broker.cluster import Deployment, tansu
from tests.broker.proxy import Proxy


@pytest.fixture(scope="session")
def brokers():
    if address := os.environ.get("SHIFTWATCH_TEST_BROKERS"):
        yield address
    else:
        with tansu() as address:
            yield address


@pytest.fixture
def deployment(brokers, tmp_path):
    with Deployment(brokers, tmp_path) as running:
        yield running


@pytest.fixture(scope="session")
def single_broker():
    with tansu() as address:
        yield address


@pytest.fixture
def proxy(single_broker):
    with Proxy(single_broker) as running:
        yield running


@pytest.fixture
def proxied(single_broker, proxy, tmp_path):
    """A deployment whose workers see three brokers. The test's own clients go straight to the real one."""
    with Deployment(single_broker, tmp_path, batched=True, through=proxy.address) as running:
        yield running

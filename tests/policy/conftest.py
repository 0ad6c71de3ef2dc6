import pytest

from tests.support.house import House
from tests.support.serving import Serving


@pytest.fixture(scope="module")
def house():
    return House()


@pytest.fixture(scope="module")
def served(keep, house):
    return keep(Serving(house.streamable_http_app))

from contextlib import closing

import pytest

from tests.support.seaweed import Seaweed


@pytest.fixture(scope="package")
def seaweed(tmp_path_factory):
    with closing(Seaweed(tmp_path_factory.mktemp("objects"))) as seaweed:
        yield seaweed

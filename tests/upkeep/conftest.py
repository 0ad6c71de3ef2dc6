from contextlib import closing

import pytest

from tests.support.seaweed import Seaweed


@pytest.fixture(scope="session")
def seaweed(tmp_path_factory):
    with closing(Seaweed(tmp_path_factory.mktemp("seaweed"))) as server:
        yield server


@pytest.fixture
def bare(install):
    """A home with nothing in it."""

    def bare():
        (freehold := install("")).home.joinpath("freehold.toml").unlink()
        return freehold

    return bare

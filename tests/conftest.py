import gc
from contextlib import ExitStack, closing

import httpx
import pytest
from hypothesis import settings

from freehold.models.local.artifacts import TINY
from tests.support.embedder import searching
from tests.support.in_process import InProcess
from tests.support.installation import Installation, table
from tests.support.model import ScriptedModel
from tests.support.outside import Outside
from tests.support.postgres import Postgres
from tests.support.quick import QUICK

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
# A limit is only there to end a hang, and a busy machine can take longer than the usual 5 seconds.
httpx.get.__kwdefaults__["timeout"].read = 60


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="Run only the quick tier, on SQLite.")


def pytest_ignore_collect(collection_path, config):
    if config.getoption("quick") and collection_path.is_file() and collection_path not in QUICK:
        return True
    return None


def needs_postgres(item):
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    return "postgres" in item.fixturenames or parameters.get("new_database") == "postgres"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    if config.getoption("quick"):
        config.hook.pytest_deselected(items=[*filter(needs_postgres, items)])
        items[:] = [item for item in items if not needs_postgres(item)]
    # The tests of the shared installation stay together, or every worker would run two of it.
    for item in items:
        if "freehold" in item.fixturenames and not item.get_closest_marker("xdist_group"):
            database = item.callspec.params["new_database"]
            half = item.path.parent.name < "s" if database == "sqlite" else ""
            item.add_marker(pytest.mark.xdist_group(f"shared-{database}{half}"))


def pytest_collection_finish():
    # What the test modules have imported stays, and every full collection would walk through it.
    gc.freeze()


@pytest.fixture(scope="session")
def model():
    with closing(ScriptedModel()) as model:
        yield model


@pytest.fixture
def own_model():
    """A second model server, for a test that counts or changes what a server gets."""
    with closing(ScriptedModel()) as model:
        yield model


@pytest.fixture(scope="session")
def weights(tmp_path_factory):
    with closing(Installation(tmp_path_factory.mktemp("tiny"))) as installation:
        installation.environment["HF_HUB_CACHE"] = str(installation.home / "empty-cache")
        assert "100% of 269 MB" in installation.run("model", "pull", "tiny").stderr
        return TINY.path(installation.home)


@pytest.fixture
def outside():
    with closing(Outside()) as outside:
        yield outside


@pytest.fixture(scope="session")
def postgres():
    with closing(Postgres()) as server:
        yield server


@pytest.fixture(scope="session", params=["sqlite", "postgres"])
def new_database(request):
    if request.param == "sqlite":
        return lambda: None
    return request.getfixturevalue("postgres").new_database


@pytest.fixture
def install(tmp_path_factory, model):
    """Make installations of the test's own. They use the scripted model unless told otherwise."""
    with ExitStack() as stack:

        def install(settings=None, *, extra="", database=None):
            settings = table(model, extra=extra) if settings is None else settings
            home = tmp_path_factory.mktemp("home")
            return stack.enter_context(closing(Installation(home, settings, database)))

        yield install


@pytest.fixture(scope="module")
def keep():
    """Close something when the module's tests are over."""
    with ExitStack() as stack:
        yield lambda thing: stack.enter_context(closing(thing))


@pytest.fixture(scope="module")
def install_for_module(keep, tmp_path_factory, model):
    """One installation for a module, which is marked to stay on one worker."""
    return lambda more: keep(Installation(tmp_path_factory.mktemp("home"), table(model) + more))


@pytest.fixture(scope="module")
def in_process(keep, tmp_path_factory, model):
    """A running installation inside the test's own process, which a module's tests share."""
    home = tmp_path_factory.mktemp("in-process")
    return keep(InProcess(home, table(model) + searching(model))).start()


@pytest.fixture(scope="session")
def freehold(tmp_path_factory, model, new_database):
    """A running installation that tests share, once on each database."""
    home = tmp_path_factory.mktemp("shared")
    with closing(
        Installation(home, table(model) + searching(model), new_database())
    ) as installation:
        installation.environment["SERVER_SECRET"] = "only-the-server-knows"
        installation.write("agents/brief.md", "---\ntools: [shell]\nmax_steps: 3\n---\nBe brief.")
        installation.write("agents/hasty.md", "---\ntools: [shell]\nmax_minutes: 0.03\n---\nHurry.")
        # A fork would show another environment in /proc, where the sandbox's tests look for it.
        yield installation.start(fresh=True)


@pytest.fixture
def user(freehold):
    return freehold.user()

"""The real app inside the test's own process, where a debugger and the test can look at it."""

import asyncio
import logging
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack

from freehold.app import running
from freehold.monitoring.watching import monitored
from freehold.server.listen import address_of, bind, serving
from freehold.settings import load_settings
from freehold.upkeep.resuming import resuming
from tests.support.installation import Installation


class InProcess(Installation):
    """An installation on SQLite whose server is a thread. It has the usual users and helpers.

    It cannot be killed, it has the test's environment, and it leaves out what only `freehold serve`
    starts: schedules, retention and nightly backups.
    """

    def __init__(self, home, settings=""):
        super().__init__(home, settings)
        #: The running `App`.
        self.app = None
        self._errors = _Errors()
        self._stopping = ExitStack()

    def start(self):
        self._provide_database()
        logging.getLogger().addHandler(self._errors)
        self._stopping.callback(logging.getLogger().removeHandler, self._errors)
        listener = self._stopping.enter_context(bind("127.0.0.1", self.port))
        self.url, self.port = address_of(listener), listener.getsockname()[1]
        thread, ready, stop = (
            self._stopping.enter_context(ThreadPoolExecutor(1)),
            Future(),
            Future(),
        )
        served = thread.submit(asyncio.run, self._serve(listener, ready, stop))
        self._stopping.callback(served.result, 60)
        self._stopping.callback(stop.set_result, None)
        wait([ready, served], return_when=FIRST_COMPLETED)
        if served.done():
            self.stop()  # This raises what kept the app from starting.
        return self

    def call(self, coroutine):
        """Run a coroutine on the app's event loop, and return its result."""
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(60)

    def stop(self):
        self._stopping.close()

    def close(self):
        super().close()
        self.stop()
        assert self._errors.texts == []

    async def _serve(self, listener, ready, stop):
        self._loop = asyncio.get_running_loop()
        async with (
            running(self.home, load_settings(self.home), "serve") as self.app,
            monitored(self.app),
            resuming(self.app),
            serving(self.app, listener),
        ):
            self.app.executor.ready.set()
            ready.set_result(None)
            await asyncio.wrap_future(stop)


class _Errors(logging.Handler):
    """Keeps each exception that is logged, since no test expects an internal error."""

    def __init__(self):
        super().__init__(logging.ERROR)
        self.texts = []

    def emit(self, record):
        if record.exc_info:
            self.texts.append(self.format(record))

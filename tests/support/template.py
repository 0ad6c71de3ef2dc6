"""An interpreter that imports the modules it is given, and then forks `freehold` commands.

It runs as a script, and `forks.py` is its client. It must start no thread, since a fork has none.
"""

import atexit
import gc
import importlib
import json
import os
import runpy
import signal
import socket
import sys
import threading
import time


def await_command(channel):
    """Answer the client until it goes. Only a fork returns."""
    while True:
        message, streams, _, _ = socket.recv_fds(channel, 1 << 18, 3)
        if not message:
            os._exit(0)
        order = json.loads(message)
        if "poll" in order:
            ended, status = os.waitpid(order["poll"], os.WNOHANG)
            answer = os.waitstatus_to_exitcode(status) if ended else None
        elif (answer := os.fork()) == 0:
            return order, streams
        for stream in streams:
            os.close(stream)
        channel.send(json.dumps(answer).encode())


def become(order, streams):
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    os.chdir(order["folder"])
    os.environ.clear()
    os.environ.update(order["environment"])
    time.tzset()
    sys.argv[1:] = order["arguments"]


def exit_at_once(status):
    """End as Python does, but without freeing each object, which would copy all of their pages."""
    threading._shutdown()
    atexit._run_exitfuncs()
    for stream in (sys.stdout, sys.stderr):
        stream.flush()
    os._exit(status)


if __name__ == "__main__":
    gc.disable()
    for name in sys.argv[2:]:
        importlib.import_module(name)
    if "freehold.app" in sys.modules:
        # Each backup and restore asks for this, which runs every migration unless it is cached.
        from freehold.store import revisions

        revisions.tables_at(revisions.known()[-1])
    assert "huggingface_hub" not in sys.modules, "it would miss a test's HF_ENDPOINT"
    # A collection in a fork would touch every object, and so copy every page.
    gc.freeze()
    # After Ctrl+C, the fixtures still ask how their forks ended.
    on_interrupt = signal.signal(signal.SIGINT, signal.SIG_IGN)
    with socket.socket(fileno=int(sys.argv[1])) as channel:
        order, streams = await_command(channel)
        become(order, streams)
    signal.signal(signal.SIGINT, on_interrupt)
    gc.enable()
    try:
        runpy.run_module("freehold", run_name="__main__", alter_sys=True)
    except SystemExit as ending:
        if order["exits_at_once"] and isinstance(ending.code, int):
            exit_at_once(ending.code)
        raise

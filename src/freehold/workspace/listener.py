"""Open a listening socket inside a sandbox's network, for Freehold to serve from outside it.

The sandbox then needs no program to forward connections. This runs as a script of its own, because
a process with threads cannot enter a user namespace.
"""

import ctypes
import fcntl
import os
import socket
import sys

_NS_GET_USERNS = 0xB701


def _enter(namespace: int) -> None:
    if ctypes.CDLL(None, use_errno=True).setns(namespace, 0):
        sys.exit(os.strerror(ctypes.get_errno()))


if __name__ == "__main__":
    process, port, channel = map(int, sys.argv[1:])
    network = os.open(f"/proc/{process}/ns/net", os.O_RDONLY)
    owner = fcntl.ioctl(network, _NS_GET_USERNS)
    if not os.path.samestat(os.fstat(owner), os.stat("/proc/self/ns/user")):  # noqa: PTH116
        _enter(owner)
    _enter(network)
    with socket.create_server(("127.0.0.1", port)) as listener:
        socket.send_fds(socket.socket(fileno=channel), [b"\0"], [listener.fileno()])

"""The command that the conformance suite runs. It hands its scenario to bench.conformance."""

import json
import os
import socket
import sys

if __name__ == "__main__":
    port, url = sys.argv[1:]
    given = {
        "url": url,
        "scenario": os.environ["MCP_CONFORMANCE_SCENARIO"],
        "context": json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}")),
    }
    with socket.create_connection(("127.0.0.1", int(port))) as driver:
        driver.sendall(json.dumps(given).encode())
        driver.shutdown(socket.SHUT_WR)
        driver.recv(1)  # The suite stops the scenario's server when this process ends.

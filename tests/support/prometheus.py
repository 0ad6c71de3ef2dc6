"""A real Prometheus on loopback, which starts with an hour of history and an alert that fires."""

import re
import subprocess
import time

import httpx

from tests.support.installation import eventually

_RULES = """
groups:
  - name: tests
    interval: 1s
    rules:
      - {alert: Hot, expr: vector(1), labels: {room: attic}, annotations: {summary: Too warm}}
      - {alert: Soon, expr: vector(1), for: 1h}
"""


class Prometheus:
    def __init__(self, folder, history):
        """`history` has for each series its values, one a minute, the last a minute ago."""
        now = int(time.time())
        lines = [
            f"{name} {value} {now - 60 * (len(values) - at)}\n"
            for name, values in history.items()
            for at, value in enumerate(values)
        ]
        (folder / "history").write_text("".join(lines) + "# EOF\n")
        (folder / "rules.yml").write_text(_RULES)
        (folder / "prometheus.yml").write_text("rule_files: [rules.yml]")
        fill = ["promtool", "tsdb", "create-blocks-from", "openmetrics", "history", "data"]
        subprocess.run(fill, cwd=folder, check=True, capture_output=True)
        self._log = folder / "log"
        options = ["--config.file=prometheus.yml", "--storage.tsdb.path=data"]
        with self._log.open("w") as log:
            self._process = subprocess.Popen(
                ["prometheus", *options, "--web.listen-address=127.0.0.1:0"], cwd=folder, stderr=log
            )

    @property
    def url(self):
        def ready():
            log = self._log.read_text()
            assert self._process.poll() is None, log
            return "ready to receive" in log and re.search(r'Listening on" address=(\S+)', log)

        return f"http://{eventually(ready)[1]}"

    def get(self, route, **query):
        return httpx.get(f"{self.url}/api/v1/{route}", params=query, verify=False)

    def close(self):
        self._process.kill()
        self._process.wait()

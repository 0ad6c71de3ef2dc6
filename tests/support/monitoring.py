"""Real ntfy, Prometheus and Alertmanager servers on loopback."""

import json
import os
import re
import signal
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from tests.support.installation import eventually, free_port

NTFY = Path(__file__).parents[2] / ".tools/ntfy/bin/ntfy"


class _Program:
    def __init__(self, folder, port, *command):
        self.url = f"http://127.0.0.1:{port}"
        self.http = httpx.Client(base_url=self.url, verify=False)
        with (folder / f"{Path(command[0]).name}.log").open("w") as log:
            self._process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)

    def wait_for(self, path):
        def answers():
            assert self._process.poll() is None
            with suppress(httpx.TransportError):
                return self.http.get(path).is_success

        eventually(answers)

    @contextmanager
    def frozen(self):
        """It takes connections, and answers none."""
        self._process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._process.send_signal(signal.SIGCONT)

    def close(self):
        self.http.close()
        self._process.kill()
        self._process.wait()


class Ntfy(_Program):
    """Topics that begin with `open` are anyone's. The rest need the token."""

    def __init__(self, folder):
        port, config = free_port(), folder / "ntfy.yml"
        settings = {
            "listen-http": f"127.0.0.1:{port}",
            "auth-file": str(folder / "users.db"),
            "auth-default-access": "deny-all",
            # The tests ask it far more often than a phone does.
            "visitor-request-limit-burst": 100_000,
        }
        config.write_text(json.dumps(settings))
        super().__init__(folder, port, NTFY, "serve", "--config", config)
        self.wait_for("/v1/health")

        def run(command, *words):
            line = [NTFY, command, "--config", config, *words]
            environment = os.environ | {"NTFY_PASSWORD": "password"}
            return subprocess.run(line, env=environment, check=True, capture_output=True, text=True)

        run("user", "add", "--role=admin", "keeper")
        run("access", "everyone", "open*", "read-write")
        self.token = re.search(r"tk_\w+", str(run("token", "add", "keeper")))[0]

    def output(self, name, whose):
        return (
            f'[outputs.{name}]\nservice = "ntfy"\nurl = "{self.url}"\ntopic = "{name}"\n'
            f'token = {{ env = "NTFY_TOKEN" }}\nburst = 1000\n{whose}\n'
        )

    def messages(self, topic):
        """As a phone shows them: a later one replaces another with its `sequence_id`."""
        signed = {"Authorization": f"Bearer {self.token}"}
        lines = self.http.get(f"/{topic}/json?poll=1", headers=signed).raise_for_status().text
        return [*{m["sequence_id"]: m for m in map(json.loads, lines.splitlines())}.values()]

    def awaited(self, topic, text):
        def arrived():
            return [m for m in self.messages(topic) if text in m["title"] + m["message"]]

        return eventually(arrived)[-1]


def press(message, label):
    """Do what ntfy's app does for a button."""
    (button,) = (action for action in message["actions"] if action["label"] == label)
    method, headers = button.get("method", "POST"), button.get("headers")
    return httpx.request(
        method, button["url"], content=button.get("body"), headers=headers, verify=False
    )


class Alertmanager(_Program):
    def __init__(self, folder, hook, key):
        port = free_port()
        receiver = {"url": hook, "http_config": {"authorization": {"credentials": key}}}
        route = {"receiver": "freehold", "group_by": ["alertname"], "group_wait": "0s"}
        config = {
            "route": route | {"group_interval": "1s", "repeat_interval": "2s"},
            "receivers": [{"name": "freehold", "webhook_configs": [receiver]}],
        }
        (folder / "alertmanager.yml").write_text(json.dumps(config))
        flags = ["--config.file=alertmanager.yml", "--storage.path=alerts"]
        flags += [f"--web.listen-address=127.0.0.1:{port}", "--cluster.listen-address="]
        super().__init__(folder, port, "prometheus-alertmanager", *flags)


class Prometheus(_Program):
    def __init__(self, folder, port, target, alertmanager, rules):
        def at(url):
            return {"static_configs": [{"targets": [url.removeprefix("http://")]}]}

        config = {
            "global": {"scrape_interval": "500ms", "evaluation_interval": "500ms"},
            "rule_files": ["rules.yml"],
            "alerting": {"alertmanagers": [at(alertmanager)]},
            "scrape_configs": [{"job_name": "nas"} | at(target)],
        }
        (folder / "prometheus.yml").write_text(json.dumps(config))
        (folder / "rules.yml").write_text(json.dumps({"groups": [{"name": "a", "rules": rules}]}))
        flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=series"]
        flags += [f"--web.listen-address=127.0.0.1:{port}"]
        super().__init__(folder, port, "prometheus", *flags)

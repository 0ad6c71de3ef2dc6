"""A real Ollama on a free loopback port, with its own folder of models and no cloud."""

import hashlib
import os
import shutil
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import httpx

from tests.support.installation import eventually, free_port

PROGRAM = Path(__file__).parents[2] / ".tools/ollama/bin/ollama"


class RealOllama:
    """Use it with `contextlib.closing`. The fixture `weights` has a GGUF for `create`."""

    def __init__(self, folder, **environment):
        self.host = f"127.0.0.1:{free_port()}"
        self.url = f"http://{self.host}"
        self.log, self._models = folder / "ollama.log", folder / "models"
        own = {"OLLAMA_HOST": self.host, "OLLAMA_MODELS": str(self._models), "OLLAMA_NO_CLOUD": "1"}
        inherited = {key: value for key, value in os.environ.items() if "OLLAMA" not in key}
        folder.mkdir(parents=True, exist_ok=True)
        with self.log.open("w") as log:
            self._process = subprocess.Popen(
                [PROGRAM, "serve"],
                env=inherited | own | {"HOME": str(folder)} | environment,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self.http = httpx.Client(base_url=self.url, timeout=300, trust_env=False)

        def is_up():
            assert self._process.poll() is None, self.log.read_text()
            with suppress(httpx.TransportError):
                return self.http.get("/api/version").is_success

        try:
            eventually(is_up)
        except BaseException:
            self.close()
            raise

    def create(self, name, weights, **fields):
        """Do what `ollama create` does with `FROM weights`. `fields` are those of `/api/create`."""
        with weights.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        if not (blob := self._models / f"blobs/sha256-{digest}").exists():
            blob.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(weights, blob)
        body = {"model": name, "files": {weights.name: f"sha256:{digest}"}, "stream": False}
        self._post("/api/create", body | fields)

    def derive(self, name, source, **fields):
        """Make a model from another, such as with other `parameters`. It costs next to nothing."""
        self._post("/api/create", {"model": name, "from": source, "stream": False} | fields)

    def loaded(self):
        """Return the window of each model that is in memory."""
        models = self.http.get("/api/ps").json()["models"]
        return {model["name"]: model["context_length"] for model in models}

    def close(self):
        self.http.close()
        with suppress(ProcessLookupError):  # Its runners are in the group that it leads.
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()

    def _post(self, path, body):
        reply = self.http.post(path, json=body)
        assert reply.is_success, reply.text

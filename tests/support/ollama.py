"""Makes a scripted model answer `/api/tags` and `/api/show` as Ollama does."""

import secrets

from aiohttp import web

CLOUD = "https://ollama.com:443"


class Ollama:
    def __init__(self, model):
        self.models, self.shown = {}, []
        #: While it is set, these pages answer with this status.
        self.failure = None
        model.pages |= {"/api/tags": self._tags, "/api/show": self._show}

    def pull(self, name, *, remote=False, able=None):
        relayed = {"remote_model": "giant:671b", "remote_host": CLOUD} if remote else {}
        self.models[name] = {"name": name, "model": name, "digest": secrets.token_hex()} | relayed
        if able:
            self.models[name]["capabilities"] = able

    def _tags(self, _):
        if self.failure:
            return web.Response(status=self.failure)
        return {"models": [*self.models.values()]}

    def _show(self, body):
        self.shown.append(name := body["model"].lower())
        known = {key.lower(): entry for key, entry in self.models.items()}
        if self.failure or not (entry := known.get(name) or known.get(f"{name}:latest")):
            return web.Response(status=self.failure or 404)
        facts = {"general.architecture": "giant", "giant.context_length": 160_000}
        relayed = {key: value for key, value in entry.items() if key.startswith("remote_")}
        return {"details": {}, "model_info": facts} | relayed

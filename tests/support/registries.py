"""A model hub and a registry for Ollama on loopback, which serve files that a test gives them."""

import asyncio
import hashlib
import json
import threading

from starlette.applications import Starlette
from starlette.responses import FileResponse, JSONResponse, RedirectResponse, Response
from starlette.routing import Route

from tests.support.serving import Serving

_MANIFEST = "application/vnd.docker.distribution.manifest.v2+json"


class Hub(Serving):
    def __init__(self):
        #: For each repository, its files. Each is a path, or the size of one that is only listed.
        self.repositories = {}
        #: While this is clear, a download gets no bytes.
        self.sending = threading.Event()
        self.sending.set()
        routes = [
            Route("/api/models/{owner}/{name}", self._describe),
            Route("/{owner}/{name}/resolve/main/{file:path}", self._send),
        ]
        super().__init__(lambda: Starlette(routes=routes))

    def _files(self, request):
        return self.repositories.get("{owner}/{name}".format(**request.path_params))

    async def _describe(self, request):
        if (files := self._files(request)) is None:
            return Response(status_code=404)
        sizes = {n: f if isinstance(f, int) else f.stat().st_size for n, f in files.items()}
        siblings = [{"rfilename": name, "size": size} for name, size in sizes.items()]
        return JSONResponse({"id": request.url.path, "siblings": siblings})

    async def _send(self, request):
        while request.method == "GET" and not self.sending.is_set():
            if await request.is_disconnected():
                return Response(status_code=204)
            await asyncio.sleep(0.02)
        path = self._files(request)[request.path_params["file"]]
        return FileResponse(path, headers={"X-Repo-Commit": "0" * 40, "ETag": f'"{path.stem}"'})


class Registry(Serving):
    """It has one model, whose name is `name`."""

    def __init__(self, weights):
        self._config = json.dumps({"model_format": "gguf", "model_family": "llama"}).encode()
        self._weights = weights
        with weights.open("rb") as file:
            self._digest = f"sha256:{hashlib.file_digest(file, 'sha256').hexdigest()}"
        routes = [
            Route("/v2/library/tiny/manifests/latest", self._manifest),
            Route("/v2/library/tiny/blobs/{digest}", self._locate),
            Route("/files/{digest}", self._blob),
        ]
        super().__init__(lambda: Starlette(routes=routes))
        self.name = f"127.0.0.1:{self.port}/library/tiny"

    async def _manifest(self, request):
        config = {
            "mediaType": "application/vnd.docker.container.image.v1+json",
            "digest": f"sha256:{hashlib.sha256(self._config).hexdigest()}",
            "size": len(self._config),
        }
        layer = {
            "mediaType": "application/vnd.ollama.image.model",
            "digest": self._digest,
            "size": self._weights.stat().st_size,
        }
        parts = {"config": config, "layers": [layer]}
        return JSONResponse({"schemaVersion": 2, "mediaType": _MANIFEST} | parts)

    async def _locate(self, request):
        if request.method == "HEAD":
            return await self._blob(request)
        # Ollama wants to be sent to another host for the bytes, as its own registry does.
        return RedirectResponse(
            f"http://localhost:{self.port}/files/{request.path_params['digest']}"
        )

    async def _blob(self, request):
        if request.path_params["digest"] == self._digest:
            return FileResponse(self._weights)
        return Response(self._config)

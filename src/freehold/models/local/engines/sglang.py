"""SGLang on one large GPU, with its cache in three tiers. The flags are those of release 1.0.1."""

import asyncio
from pathlib import Path

import aiohttp
import orjson

from freehold.errors import ModelError
from freehold.home import read_text, resolve_path, write_atomically
from freehold.ledger.events import Json
from freehold.models.local.engines import launch
from freehold.models.local.engines.launch import Launched, LaunchPlan
from freehold.models.local.prefixes import sglang_pages
from freehold.models.local.weights import Weights

PROGRAM, CONTEXT = "sglang", 524_288

_RECIPE: Json = {
    "page-size": 64,
    "reasoning-parser": "qwen3",
    "tool-call-parser": "qwen3_coder",
    "enable-cache-report": True,
    "enable-hierarchical-cache": True,
    "hicache-size": 32,
    "hicache-write-policy": "write_through",
    "hicache-io-backend": "kernel",
    "hicache-mem-layout": "page_first",
    "hicache-storage-backend": "nixl",
    "hicache-storage-prefetch-policy": "timeout",
    "hicache-storage-backend-extra-config": '{"plugin": {"posix": {"active": true}}}',
    "sleep-on-idle": True,
}
_DRAFTING = {
    "speculative-num-steps": 3,
    "speculative-eagle-topk": 1,
    "speculative-num-draft-tokens": 4,
}
_ALGORITHMS = {"mtp": "NEXTN", "draft": "STANDALONE"}
#: These flags change how fast SGLang is, and not what a cached page means.
_SPEED_FLAGS = (
    *("hicache-size", "hicache-storage-backend-extra-config", "max-running-requests"),
    *("mem-fraction-static", "speculative-draft-model-path", "speculative-token-map"),
)
_ENVIRONMENT = {
    "HF_HUB_OFFLINE": "1",
    # Otherwise it drops a call to an unknown tool, and the model is never told.
    "SGLANG_FORWARD_UNKNOWN_TOOLS": "true",
    "SGLANG_ALLOW_OVERWRITE_LONGER_CONTEXT_LEN": "1",
}


async def start(http: aiohttp.ClientSession, plan: LaunchPlan) -> Launched:
    program = launch.require_program(plan, PROGRAM)
    flags = await asyncio.to_thread(_flags, plan)
    token_map = flags.get("speculative-token-map")
    mapped = token_map and await asyncio.to_thread(Weights.of, plan.home, Path(token_map))
    said = (await launch.output_of(program, "version")).partition("sglang version:")[2]
    gpu = 0 if plan.profile.gpu is True else plan.profile.gpu
    representation = {
        "engine": " ".join([PROGRAM, *said.split()[:1]]),
        "sha256": plan.weights.sha256,
        "draft_sha256": plan.draft_weights and plan.draft_weights.sha256,
        "token_map_sha256": mapped.sha256 if mapped else None,
        "flags": {name: value for name, value in flags.items() if name not in _SPEED_FLAGS},
    }
    folder = sglang_pages.folder_of(plan.home) / launch.identity_of(representation)
    folder.mkdir(parents=True, exist_ok=True)
    # In a file, the key is not on a command line that every user of the machine can read.
    config, port = plan.log.with_suffix(".yaml"), launch.free_port()
    own = {"host": "127.0.0.1", "port": port, "served-model-name": plan.name, "api-key": plan.key}
    config.parent.mkdir(exist_ok=True)
    write_atomically(config, orjson.dumps(flags | own | {"base-gpu-id": gpu}))
    command = [program, "serve", "--model-path", str(plan.path), "--config", str(config)]
    environment = _ENVIRONMENT | {"SGLANG_HICACHE_NIXL_BACKEND_STORAGE_DIR": str(folder)}
    try:
        child = await launch.serve(http, plan, command, environment, f"http://127.0.0.1:{port}")
    finally:
        config.unlink(missing_ok=True)
    details = {"weights": str(plan.path), "flags": flags, "gpu": f"GPU {gpu}", "nixl": str(folder)}
    return Launched(child, f"http://127.0.0.1:{port}", representation, details)


def _flags(plan: LaunchPlan) -> Json:
    profile = plan.profile
    flags = _RECIPE | {"context-length": plan.context} | _yarn_flags(plan)
    flags["kv-cache-dtype"] = "bf16" if profile.cache == "f16" else "fp8_e4m3"
    if profile.parallel:
        flags["max-running-requests"] = profile.parallel
    if algorithm := _ALGORITHMS.get(profile.speculation or ""):
        flags |= {"speculative-algorithm": algorithm} | _DRAFTING
    if plan.draft:
        flags["speculative-draft-model-path"] = str(plan.draft.path_to_load(plan.home))
    if profile.token_map:
        # SGLang would take a path that is missing for the name of something to download.
        if not (path := resolve_path(plan.home, profile.token_map)).is_file():
            raise ModelError(f"profiles.{plan.name}.token_map: there is no file {path}.")
        flags["speculative-token-map"] = str(path)
    return flags | profile.flags


def _yarn_flags(plan: LaunchPlan) -> Json:
    """Return the flags for YaRN. Without it, a model writes nonsense past its trained window."""
    nested, key, rope, trained = form = _rope_settings(plan.path)
    if plan.context <= trained:
        return {}
    # SGLang applies the one override to the draft too.
    if plan.draft and _rope_settings(plan.draft.path(plan.home)) != form:
        raise ModelError(
            f"The draft cannot be stretched as {plan.artifact.name} must be, since their positions "
            f"are set up differently. Set profiles.{plan.name}.context to {trained}."
        )
    if rope.get("rope_type", rope.get("type", "default")) != "default":
        raise ModelError(
            f"{plan.artifact.name} is already stretched to {trained} tokens. "
            f"Set profiles.{plan.name}.context to that."
        )
    yarn = {"rope_type": "yarn", "factor": plan.context / trained}
    change = {key: rope | yarn | {"original_max_position_embeddings": trained}}
    override = {"text_config": change} if nested else change
    return {"json-model-override-args": orjson.dumps(override).decode()}


def _rope_settings(checkpoint: Path) -> tuple[bool, str, Json, int]:
    """Return whether the rotary settings are nested, their key, their value, and the window."""
    try:
        config = orjson.loads(read_text(checkpoint / "config.json"))
        text = config.get("text_config", config)
        key = "rope_parameters" if "rope_parameters" in text else "rope_scaling"
        return text is not config, key, text.get(key) or {}, int(text["max_position_embeddings"])
    except (ValueError, LookupError, AttributeError, TypeError):
        raise ModelError(
            f"{checkpoint / 'config.json'} does not give the model's window."
        ) from None

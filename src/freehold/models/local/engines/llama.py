"""llama.cpp's server: the one inside Freehold, or a binary of the operator's."""

import os
import re
from importlib.metadata import version

import aiohttp
import psutil

from freehold.errors import ModelError
from freehold.home import write_atomically
from freehold.ledger.events import Json
from freehold.models.local.engines import launch
from freehold.models.local.engines.launch import Launched, LaunchPlan
from freehold.processes.child import Child

PROGRAM = "llama-server"
#: This applies to weights whose card Freehold does not know.
_TEMPERATURE = 0.6

# `ngram-mod` is left out, because it shares what it learns between people's prompts.
_SPECULATION = {
    "none": "none",
    "ngram": "ngram-simple",
    "draft": "draft-simple",
    "mtp": "draft-mtp",
}
# Threads that spin while they wait decode several times slower on a busy machine.
_ENVIRONMENT = {"OMP_WAIT_POLICY": "PASSIVE"}
_DEVICE = re.compile(r"^\s+(\w+): (.+) \([1-9]\d* MiB, \d+ MiB free\)", re.MULTILINE)


async def gpus_of(program: str) -> dict[str, str]:
    """Return the GPUs by the program's names for them. A BLAS library lists no memory."""
    return dict(_DEVICE.findall(await launch.output_of(program, "--list-devices")))


async def start(http: aiohttp.ClientSession, plan: LaunchPlan) -> Launched:
    profile, program = plan.profile, launch.find_program(plan.home, plan.profile, PROGRAM)
    may_offload = program and profile.engine != "embedded" and profile.gpu is not False
    gpus = await gpus_of(program) if program and may_offload else {}
    if profile.engine == PROGRAM or (profile.engine == "auto" and (gpus or profile.program)):
        return await _start_program(http, plan, launch.require_program(plan, PROGRAM), gpus)
    return await _start_embedded(plan)


async def _start_embedded(plan: LaunchPlan) -> Launched:
    shared, details = _representation(plan), _details(plan)
    orders = shared | details | {"key": plan.key, "gpu": plan.profile.gpu}
    module = "freehold.models.local.engines.embedded_process"
    child = await Child.start(module, orders, _ENVIRONMENT, plan.log)
    try:
        async for report in child.reports():
            engine = {"engine": f"xllamacpp {version('xllamacpp')}", "gpu": report["gpu"]}
            return Launched(child, report["address"], shared | engine, details)
        raise await plan.failure_of(child)
    except BaseException:
        await child.stop()
        raise


async def _start_program(
    http: aiohttp.ClientSession, plan: LaunchPlan, program: str, gpus: dict[str, str]
) -> Launched:
    profile, shared, details = plan.profile, _representation(plan), _details(plan)
    port = launch.free_port()
    if not isinstance(profile.gpu, bool):
        gpus = dict([*gpus.items()][profile.gpu : profile.gpu + 1])
        if not gpus:
            raise ModelError(f"{program} --list-devices shows no GPU number {profile.gpu}.")
    template = plan.log.with_suffix(".jinja")
    if shared["template"]:
        write_atomically(template, shared["template"].encode())
    flags: Json = {
        "model": details["weights"],
        "ctx-size": plan.context * shared["parallel"],
        "parallel": shared["parallel"],
        "threads": details["threads"],
        "temp": details["temperature"],
        "cache-type-k": shared["cache"],
        "cache-type-v": shared["cache"],
        "device": ",".join(gpus) or "none",
        "flash-attn": "on" if shared["cache"] != "f16" else "auto" if gpus else "off",
        "ubatch-size": False if gpus else 128,
        "spec-type": shared["speculation"] != "none" and shared["speculation"],
        "model-draft": details["draft"],
        "mmproj": details["projector"],
        "no-mmproj-offload": bool(details["projector"]) and not gpus,
        "chat-template-file": shared["template"] and template,
        "slot-save-path": details["links"],
        "cache-ram": 0,
        "ctx-checkpoints": 4,
        "jinja": True,
        "no-webui": True,
    }
    flags |= profile.flags | {"host": "127.0.0.1", "port": port}
    command = [program]
    for name, value in flags.items():
        if value is not False and value != "":
            command += [f"--{name}"] if value is True else [f"--{name}", str(value)]
    address, environment = f"http://127.0.0.1:{port}", _ENVIRONMENT | {"LLAMA_API_KEY": plan.key}
    built = re.findall(r"version: (.+)", await launch.output_of(program, "--version"))
    child = await launch.serve(http, plan, command, environment, address)
    engine = {"engine": " ".join([PROGRAM, *built]), "gpu": ", ".join(gpus.values()) or None}
    return Launched(child, address, shared | engine | {"flags": profile.flags}, details)


def _representation(plan: LaunchPlan) -> Json:
    """Return what a cached prefix depends on. The weights' hash covers their own template too."""
    return {
        "sha256": plan.weights.sha256,
        "template": plan.weights.stable_template,
        "cache": plan.profile.cache or "f16",
        "speculation": _SPECULATION[plan.profile.speculation or plan.artifact.speculation],
        "draft_sha256": plan.draft_weights and plan.draft_weights.sha256,
        "context": plan.context,
        "parallel": plan.profile.parallel or 1,
    } | ({"vision": True} if plan.projector else {})


def _details(plan: LaunchPlan) -> Json:
    allowed = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(1024)
    cores = min(len(allowed), max(2, psutil.cpu_count(logical=False) or 0))
    return {
        "weights": str(plan.path),
        "draft": str(plan.draft.path_to_load(plan.home)) if plan.draft else "",
        "projector": str(plan.projector or ""),
        "links": f"{plan.links}/" if plan.links else "",
        "temperature": plan.artifact.card.plain.temperature or _TEMPERATURE,
        "threads": plan.profile.threads or cores,
    }

"""Check that each model gives a real reply."""

import asyncio
from collections.abc import Iterator
from functools import partial

from freehold.errors import FreeholdError
from freehold.models.hosted import Hosted
from freehold.models.local.artifacts import Choice
from freehold.models.local.engines.engine import Engine
from freehold.models.model import Model
from freehold.models.servers.server import ModelServer
from freehold.monitoring.checks.api_client import api_client
from freehold.monitoring.checks.check import Check, CheckNote, ThoroughProbe, always_raising
from freehold.monitoring.checks.context import CheckContext

_USE_THE_GPU = "Put a llama-server that is built for it on the PATH, and Freehold will use it."
#: Weights can take minutes to load.
_LOAD_TIMEOUT_FACTOR = 5


def checks(context: CheckContext) -> Iterator[Check]:
    catalogue = context.services.catalogue
    for server in catalogue.servers.values():
        remedy = "See that it is running, and check its address and key under Admin > Models."
        yield Check(f"model server {server.name}", partial(_server, server), remedy)
    for model in catalogue.models.values():
        if model.server and model.name != catalogue.default:
            continue  # Asking each of a server's models would load them all.
        name = f"model {model.name}"
        if isinstance(model.source, Engine):
            yield _of_profile(context, name, model, model.source)
            continue
        remedy = "See that its server is up, and check its url, model and api_key."
        hosted = catalogue.hosted[model.name]
        paying = ThoroughProbe(
            "pays for a reply of a few words",
            partial(_hosted, context, hosted, may_pay=True),
            is_needed=partial(_is_in_the_cloud, hosted),
        )
        yield Check(name, partial(_hosted, context, hosted, may_pay=False), remedy, paying)
    if catalogue.runtime.managed_engines:
        yield Check("GPU", partial(_gpus, context), _USE_THE_GPU)


async def _server(server: ModelServer) -> str:
    if not (count := len((await server.list_now()).models)):
        raise CheckNote("It answers, but has no model for chats yet.")
    return f"It lists {count} model{'s' if count > 1 else ''} for chats."


def _is_in_the_cloud(hosted: Hosted) -> bool:
    return hosted.model.location == "cloud"


async def _hosted(context: CheckContext, hosted: Hosted, *, may_pay: bool) -> str:
    await hosted.locate(None)
    if _is_in_the_cloud(hosted) and not may_pay:
        relayed = f" Its server passes requests on to {hosted.relay.host}." if hosted.relay else ""
        raise CheckNote(f"not tried, as it is a cloud model.{relayed}")
    return await _reply(context, hosted.model)


def _of_profile(context: CheckContext, name: str, model: Model, engine: Engine) -> Check:
    remedy = f"Free some memory, or choose smaller weights for the profile {model.name}."
    catalogue = context.services.catalogue
    now = catalogue.routing_conditions()
    fetched = (a for a in (engine.artifact, engine.draft) if a and a.repository)
    # A second copy might not fit beside the server's.
    elsewhere = context.address and not context.app
    probe = partial(_through_the_server if elsewhere else _reply, context, model)
    if not all(artifact.path(context.home).exists() for artifact in fetched):
        why = "it is not downloaded yet. Its first start downloads it"
    elif model.name in now.barred:
        why = f"the host mode {now.mode} does not allow it"
    elif context.app and catalogue.runtime.state(model.name) != "running":
        loading = ThoroughProbe("loads the model, which may unload another", probe)
        failure = catalogue.runtime.managed_engines[model.name].failure
        found = FreeholdError(failure) if failure else CheckNote("not tried, as it is not loaded.")
        return Check(name, always_raising(found), remedy, loading, _LOAD_TIMEOUT_FACTOR)
    else:
        return Check(name, probe, remedy, timeout_factor=_LOAD_TIMEOUT_FACTOR)
    return Check(name, always_raising(CheckNote(f"not tried, as {why}.")), remedy)


async def _reply(context: CheckContext, model: Model) -> str:
    async with context.services.catalogue.connected(model) as endpoint:
        await endpoint.ping()
    window = f"Its window is {model.window or 'unknown: set context'}."
    said = [f"{endpoint.settings.model or model.name} replied.", window]
    if isinstance(engine := model.source, Engine):
        said.append(f"It runs on {engine.configuration['gpu'] or 'the CPU'}.")
        if not engine.profile.artifact and (
            notice := Choice.of(context.home, engine.built_in).notice
        ):
            said.append(notice)
    return " ".join(said)


async def _through_the_server(context: CheckContext, model: Model) -> str:
    if not (owner := await context.first_account(model.is_granted)):
        raise CheckNote("not tried, as no account is in its groups yet.")
    async with api_client(context, owner, "models", "openai") as call:
        await call("POST", f"/api/models/{model.name}/acquire", json={"minutes": 1})
        found = {"state": "starting"}
        while found["state"] == "starting":
            await asyncio.sleep(0.2)
            found = (await call("GET", f"/api/models/{model.name}"))["profile"]
        if found["state"] != "running":
            raise FreeholdError(found["failure"] or f"It is {found['state']}.")
        hello = {"messages": [{"role": "user", "content": "Say hello."}], "max_tokens": 8}
        await call("POST", "/v1/chat/completions", json=hello | {"model": model.name})
    where = found["gpu"] or "the CPU"
    return f"{found['title']} is up in the running server, on {where}, and replied."


async def _gpus(context: CheckContext) -> None:
    if idle := await context.services.catalogue.runtime.idle_gpus():
        raise CheckNote(f"{', '.join(idle)} sits idle. {_USE_THE_GPU}")

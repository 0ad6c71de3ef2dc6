"""The routes with which Ollama's clients find their models, and `/ollama/api/embed`."""

import hashlib

from pydantic import AliasChoices, Field

from freehold.app import App
from freehold.errors import NotFound
from freehold.ledger.events import Json
from freehold.models import tokens
from freehold.server.clients.offers import Offer, offer_named, offers
from freehold.server.clients.request import Lenient
from freehold.server.clients.vectors import TextsToEmbed, vectors_of
from freehold.server.inputs import Name
from freehold.server.requests import AppDep, Caller, RunStarter, new_router

router = new_router("/ollama/api", "openai")

#: The version of Ollama whose API this follows. Clients refuse to work with an old one.
_VERSION = "0.24.0"
_FAMILY = "freehold"
_LATEST = ":latest"


class OllamaName(Lenient):
    model: Name = Field(validation_alias=AliasChoices("model", "name"))


class OllamaEmbedRequest(Lenient):
    model: str = "default"
    input: TextsToEmbed
    dimensions: int | None = None


def known_name(app: App, name: str) -> str:
    """Return the name that Freehold has. For Ollama, it is the same with `:latest` and without."""
    spellings = (name, name + _LATEST, name.removesuffix(_LATEST))
    return next(
        (one for one in spellings if one in app.catalogue.models or one in app.agents), name
    )


@router.get("/version")
async def ollama_version(person: Caller) -> Json:
    return {"version": _VERSION}


@router.get("/tags")
async def ollama_tags(person: Caller, app: AppDep) -> Json:
    """List the agents, and then the models that are granted to the caller."""
    await app.catalogue.refresh()
    return {"models": [*map(_described, offers(app, person.account))]}


@router.get("/ps")
async def ollama_ps(person: Caller, app: AppDep) -> Json:
    """List the caller's models that Freehold runs itself and has loaded."""
    own = app.catalogue.runtime.managed_engines
    loaded = [model for model in app.catalogue.granted(person.account) if model.endpoint]
    found = [Offer(model.name, model) for model in loaded if model.name in own]
    return {"models": [_described(one) | {"context_length": one.window} for one in found]}


@router.post("/show")
async def ollama_show(given: OllamaName, person: Caller, app: AppDep) -> Json:
    offer = offer_named(app, person.account, known_name(app, given.model))
    endpoint = offer.model and offer.model.endpoint
    # Clients ask about every model in turn, and any other server might load each to describe it.
    if endpoint and endpoint.settings.api == "ollama":
        await endpoint.connect()
    about: Json = {"general.architecture": _FAMILY, "general.basename": offer.name}
    if offer.window:
        about[f"{_FAMILY}.context_length"] = offer.window
    return _described(offer) | {"model_info": about, "template": "", "parameters": ""}


@router.post("/pull")
async def ollama_pull(given: OllamaName, person: Caller, app: AppDep) -> Json:
    """Succeed for a model that the caller has already. Nothing is downloaded."""
    names = [offer.name for offer in offers(app, person.account)]
    if known_name(app, given.model) not in names:
        raise NotFound(
            f"A client cannot download models into Freehold. An admin can add {given.model} on "
            f"the page. Your models: {', '.join(names) or 'none'}."
        )
    return {"status": "success"}


@router.post("/embed")
async def ollama_embed(given: OllamaEmbedRequest, person: RunStarter, app: AppDep) -> Json:
    texts = [given.input] if isinstance(given.input, str) else given.input
    is_exact = given.model == app.embedder.model
    name = given.model if is_exact else given.model.removesuffix(_LATEST)
    rows = await vectors_of(app, person.account, name, texts, given.dimensions)
    return {
        "model": given.model,
        "embeddings": [row.tolist() for row in rows],
        "prompt_eval_count": sum(map(tokens.estimate, texts)),
    }


def _described(offer: Offer) -> Json:
    model = offer.model
    abilities = {
        "completion": True,
        # An agent has tools of its own, and does not use the client's.
        "tools": model is not None,
        "vision": model is None or model.sees_images,
        "thinking": model is not None and model.can_think,
    }
    unknown = dict.fromkeys(("parent_model", "format", "parameter_size", "quantization_level"), "")
    return {
        "name": offer.name,
        "model": offer.name,
        "modified_at": "1970-01-01T00:00:00Z",
        "size": 0,
        "digest": hashlib.sha256(offer.name.encode()).hexdigest(),
        "details": {"family": _FAMILY, "families": [_FAMILY], **unknown},
        "capabilities": [name for name, is_able in abilities.items() if is_able],
    }

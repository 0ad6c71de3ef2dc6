"""`/v1/models`. OpenAI's and Anthropic's clients both ask here, so a reply has both's fields."""

from pydantic import BaseModel

from freehold.server.clients.offers import Offer, offer_named, offers
from freehold.server.requests import AppDep, Caller, new_router

router = new_router("/v1/models", "openai")


class OpenAiModel(BaseModel):
    id: str
    object: str = "model"
    created: int = 0
    owned_by: str = "freehold"
    type: str = "model"
    display_name: str
    created_at: str = "1970-01-01T00:00:00Z"
    #: The model's window, if it is known.
    max_input_tokens: int | None


class OpenAiModels(BaseModel):
    object: str = "list"
    data: list[OpenAiModel]
    has_more: bool = False


def _described(offer: Offer) -> OpenAiModel:
    return OpenAiModel(id=offer.name, display_name=offer.name, max_input_tokens=offer.window)


@router.get("")
async def list_models(person: Caller, app: AppDep) -> OpenAiModels:
    """List the agents, and then the models that are granted to the caller."""
    await app.catalogue.refresh()
    return OpenAiModels(data=[*map(_described, offers(app, person.account))])


@router.get("/{name:path}")
async def get_model(name: str, person: Caller, app: AppDep) -> OpenAiModel:
    return _described(offer_named(app, person.account, name))

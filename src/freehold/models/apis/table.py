"""The model APIs, by the name that the settings and the ledger have for each."""

from freehold.models.apis.anthropic import AnthropicApi
from freehold.models.apis.api import Api
from freehold.models.apis.ollama.chat import OllamaApi
from freehold.models.apis.openai import OpenAiApi
from freehold.models.apis.responses import ResponsesApi

APIS: dict[str, Api] = {
    "openai": OpenAiApi(),
    # The settings cannot name this one. `OpenAiApi.dialect` chooses it by the server's host.
    "openai-platform": OpenAiApi(output_limit="max_completion_tokens"),
    "anthropic": AnthropicApi(),
    "ollama": OllamaApi(),
    "responses": ResponsesApi(),
}

"""`codex exec`, and the Responses API that it speaks."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

from freehold.automation.cli_agents import adapter
from freehold.ledger.events import Json, Spent

_TEXTS = ("input_text", "output_text", "refusal", "reasoning_text")
_ITEMS = (
    *("message", "reasoning", "function_call", "function_call_output", "custom_tool_call"),
    *("custom_tool_call_output", "tool_search_call", "tool_search_output", "additional_tools"),
)
#: This header comes with requests that have their tools among the input.
_LITE = "x-openai-internal-codex-responses-lite"
_FINAL = ("response.completed", "response.incomplete", "response.failed")


class Responses(adapter.ProviderApi):
    api, route, output_field = "openai", "responses", "max_output_tokens"
    fields = (
        *("input", "instructions", "tools", "tool_choice", "parallel_tool_calls", "stream"),
        *("reasoning", "text", "include", "temperature", "top_p", "prompt_cache_key"),
    )
    forbidden_fields = ("previous_response_id", "conversation", "prompt", "background")
    forced_fields: ClassVar = {"store": False}

    def check(self, body: Json) -> Iterator[str]:
        _check_tools(body.get("tools"))
        for choice in adapter.objects(body.get("tool_choice")):
            if choice.get("type") not in ("function", "custom"):
                raise adapter.refused("the tool choice", choice.get("type"))
        for item in [
            *adapter.objects(body.get("instructions")),
            *adapter.objects(body.get("input")),
        ]:
            # With an id and no type, it stands for something that the provider has stored.
            kind = item.get("type", "message" if "content" in item else "item_reference")
            if kind not in _ITEMS:
                raise adapter.refused("input of the type", kind)
            _check_tools(item.get("tools"))
            for part in [
                *adapter.objects(item.get("content")),
                *adapter.objects(item.get("output")),
            ]:
                match part:
                    case {"type": "input_image", "image_url": str(url)} if _is_inline(part, url):
                        yield url
                    case _ if part.get("type") not in _TEXTS:
                        raise adapter.refused("content of the type", part.get("type"))

    def headers(self, given: Mapping[str, str], key: str | None) -> dict[str, str]:
        headers = {"Authorization": key and f"Bearer {key}", _LITE: given.get(_LITE)}
        return {name: value for name, value in headers.items() if value}

    def read_usage(self, event: Json) -> None:
        reply = event.get("response") if event.get("type") in _FINAL else event
        if isinstance(reply, dict) and isinstance(usage := reply.get("usage"), dict):
            self.spent = Spent(
                prompt_tokens=adapter.count(usage, "input_tokens"),
                cached_tokens=adapter.count(usage.get("input_tokens_details"), "cached_tokens"),
                output_tokens=adapter.count(usage, "output_tokens"),
            )


def _is_inline(part: Json, url: str) -> bool:
    return url.startswith("data:image/") and not part.get("file_id")


def _check_tools(tools: Any) -> None:
    for tool in adapter.objects(tools):
        match tool:
            case {"type": "namespace"}:
                _check_tools(tool.get("tools"))
            case {"type": "function" | "custom"} | {"type": "tool_search", "execution": "client"}:
                pass
            case _:
                raise adapter.refused("the provider's tool", tool.get("type"))


class Codex(adapter.Adapter):
    api_class = Responses

    def arguments(self, options: adapter.LaunchOptions) -> list[str]:
        settings = {
            "model_provider": '"freehold"',
            "model_providers.freehold": f'{{name="Freehold",base_url="{options.relay}/v1"}}',
            "approval_policy": '"never"',
            "web_search": '"disabled"',
            "features.image_generation": "false",
            "features.plugins": "false",
            # A subagent starts from the saved thread, and none is saved.
            "agents.enabled": "false",
        }
        if options.mcp:
            # Unless the server is required, the first request may lack its tools.
            settings["mcp_servers.freehold"] = f'{{url="{options.mcp}",required=true}}'
        return [
            *("exec", "--json", "--skip-git-repo-check", "--ephemeral", "-m", options.model),
            # Its own sandbox cannot start inside Freehold's, which is the boundary.
            *("-s", "danger-full-access"),
            *(word for name, value in settings.items() for word in ("-c", f"{name}={value}")),
            "-",
        ]

    def ending(self, events: Sequence[Json]) -> adapter.FinalResult | None:
        answer, ending = "", None
        for event in events:
            match event:
                case {"type": "item.completed", "item": {"type": "agent_message", "text": text}}:
                    answer = str(text)
                case {"type": "turn.completed"}:
                    ending = adapter.FinalResult(answer)
                # It reports an error for each retry too, so a completed turn outranks one.
                case {"type": "turn.failed", "error": {"message": message}}:
                    ending = adapter.FinalResult(str(message), failed=True)
                case {"type": "error", "message": message}:
                    ending = adapter.FinalResult(str(message), failed=True)
        return ending

"""`claude -p`, and the Messages API that it speaks."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import orjson

from freehold.automation.cli_agents import adapter
from freehold.ledger.events import Json, Spent

_PLAIN = ("text", "thinking", "redacted_thinking", "tool_use")
#: Only these betas pass. Others, such as a longer window or a faster mode, cost extra.
_BETAS = (
    *("claude-code-", "interleaved-thinking-", "thinking-token-count-", "context-management-"),
    *("per-turn-control-", "effort-", "fine-grained-tool-streaming-", "structured-outputs-"),
)


class Messages(adapter.ProviderApi):
    api, route, output_field = "anthropic", "messages", "max_tokens"
    fields = (
        *("messages", "system", "tools", "tool_choice", "stream", "stop_sequences", "thinking"),
        *("temperature", "top_p", "top_k", "output_config", "context_management"),
    )
    forbidden_fields = ("mcp_servers", "container")

    def __init__(self) -> None:
        super().__init__()
        self._usage: Json = {}

    def check(self, body: Json) -> Iterator[str]:
        for tool in adapter.objects(body.get("tools")):
            if tool.get("type") not in (None, "custom"):
                raise adapter.refused("the provider's tool", tool["type"])
            _check_cache(tool)
        for managed in adapter.objects(body.get("context_management")):
            for edit in adapter.objects(managed.get("edits")):
                # A compaction is a second reply, which the limit on output does not cover.
                if not str(edit.get("type")).startswith("clear_"):
                    raise adapter.refused("the context edit", edit.get("type"))
        yield from _images_in(body.get("system"))
        for message in adapter.objects(body.get("messages")):
            yield from _images_in(message.get("content"))

    def headers(self, given: Mapping[str, str], key: str | None) -> dict[str, str]:
        asked = (name.strip() for name in given.get("anthropic-beta", "").split(","))
        betas = ",".join(name for name in asked if name.startswith(_BETAS))
        version = given.get("anthropic-version", "2023-06-01")
        headers = {"anthropic-version": version, "anthropic-beta": betas, "x-api-key": key}
        return {name: value for name, value in headers.items() if value}

    def read_usage(self, event: Json) -> None:
        message = event.get("message")
        usage = (message if isinstance(message, dict) else event).get("usage")
        if isinstance(usage, dict):
            self._usage |= {name: n for name, n in usage.items() if n is not None}
        fresh, output = (adapter.count(self._usage, f"{way}_tokens") for way in ("input", "output"))
        if event.get("type") in ("message_stop", "message") and None not in (fresh, output):
            written, read = (
                adapter.count(self._usage, f"cache_{how}_input_tokens") or 0
                for how in ("creation", "read")
            )
            self.spent = Spent(
                prompt_tokens=(fresh or 0) + written + read,
                cached_tokens=read,
                cache_written_tokens=written,
                output_tokens=output,
            )


def _images_in(content: Any) -> Iterator[str]:
    for block in adapter.objects(content):
        _check_cache(block)
        match block:
            case {"type": "tool_result"}:
                yield from _images_in(block.get("content"))
            case {"type": "image", "source": {"type": "base64", "data": str(data)}}:
                yield data
            case _ if block.get("type") not in _PLAIN:
                raise adapter.refused("content of the type", block.get("type"))


def _check_cache(block: Json) -> None:
    for control in adapter.objects(block.get("cache_control")):
        if control.get("ttl") not in (None, "5m"):
            raise adapter.refused("a cache that lasts", control["ttl"])


class Claude(adapter.Adapter):
    api_class = Messages

    def arguments(self, options: adapter.LaunchOptions) -> list[str]:
        servers = {"freehold": {"type": "http", "url": options.mcp}} if options.mcp else {}
        return [
            *("-p", "--bare", "--output-format", "json", "--no-session-persistence"),
            *("--model", options.model, "--max-turns", str(options.max_turns)),
            # Nobody is there to ask, and the sandbox is the boundary.
            *("--permission-mode", "bypassPermissions"),
            *("--mcp-config", orjson.dumps({"mcpServers": servers}).decode()),
            "--strict-mcp-config",
        ]

    def environment(self, options: adapter.LaunchOptions) -> dict[str, str]:
        return {
            "ANTHROPIC_BASE_URL": options.relay,
            # The program does not start without a key.
            "ANTHROPIC_API_KEY": "added-outside-the-sandbox",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            # It keeps its thinking budget under this, which the relay cannot do for it.
            "CLAUDE_CODE_MAX_OUTPUT_TOKENS": str(options.max_output),
        }

    def ending(self, events: Sequence[Json]) -> adapter.FinalResult | None:
        result = next((e for e in reversed(events) if e.get("type") == "result"), None)
        if result is None:
            return None
        text, subtype = str(result.get("result") or ""), result.get("subtype")
        # An error from the API comes with the subtype `success`.
        if subtype == "success" and not result.get("is_error"):
            return adapter.FinalResult(text)
        if isinstance(errors := result.get("errors"), list):
            text = text or " ".join(map(str, errors))
        return adapter.FinalResult(
            text or str(subtype), failed=True, out_of_turns=subtype == "error_max_turns"
        )

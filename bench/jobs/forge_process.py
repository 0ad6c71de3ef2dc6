"""One chat in forge's WorkflowRunner, as its user guide sets one up. It needs Python 3.12.

It reads and writes lines of JSON, and imports nothing of Freehold.
"""

import asyncio
import json
import sys

from forge import (
    ContextManager,
    LlamafileClient,
    TieredCompact,
    ToolDef,
    ToolSpec,
    Workflow,
    WorkflowRunner,
)
from forge.core.messages import Message, MessageMeta, MessageRole, MessageType
from forge.errors import ForgeError
from forge.tools.respond import respond_tool

#: The guide advises leaving these out of the history of later turns.
_TRANSIENT = {MessageType.RETRY_NUDGE, MessageType.STEP_NUDGE, MessageType.PREREQUISITE_NUDGE}


def send(**fields: object) -> None:
    print(json.dumps(fields), flush=True)


def remote_tool(declared: dict) -> ToolDef:
    def run(**arguments: object) -> str:
        send(tool=declared["name"], arguments=arguments)
        reply = json.loads(sys.stdin.readline())
        if not reply["worked"]:
            raise ValueError(reply["result"])
        return reply["result"]

    name, description, schema = (declared[key] for key in ("name", "description", "parameters"))
    return ToolDef(spec=ToolSpec.from_json_schema(name, description, schema), callable=run)


async def main() -> None:
    orders = json.loads(sys.stdin.readline())
    tools = [*map(remote_tool, orders["tools"]), respond_tool()]
    workflow = Workflow(
        name="household",
        description="Help with a household's requests.",
        tools={tool.name: tool for tool in tools},
        required_steps=[],
        terminal_tool="respond",
        system_prompt_template=orders["system"],
    )
    client = LlamafileClient(
        gguf_path=orders["weights"],
        base_url=orders["url"],
        api_key=orders["key"],
        mode="native" if orders["native"] else "prompt",
        **orders["options"],
    )
    history = [
        Message(MessageRole.SYSTEM, orders["system"], MessageMeta(MessageType.SYSTEM_PROMPT))
    ]

    def keep(message: Message) -> None:
        calls = "".join(f"{call.name} {call.args}" for call in message.tool_calls or [])
        send(note=f"{message.metadata.type.value}: {message.content}{calls}")
        if message.metadata.type not in _TRANSIENT:
            history.append(message)

    context = ContextManager(strategy=TieredCompact(keep_recent=2), budget_tokens=8192)
    runner = WorkflowRunner(client=client, context_manager=context, on_message=keep)
    send(ready=True)
    while line := sys.stdin.readline():
        text = json.loads(line)["text"]
        history.append(Message(MessageRole.USER, text, MessageMeta(MessageType.USER_INPUT)))
        try:
            send(answer=str(await runner.run(workflow, text, initial_messages=history)))
        except ForgeError as error:
            send(error=f"{type(error).__name__}: {error}")


if __name__ == "__main__":
    asyncio.run(main())

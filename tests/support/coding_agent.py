"""A command-line agent that takes the arguments, and prints the output, of `claude -p` or of
`codex exec`. Its tools are `Bash` and those at its MCP server. It ignores any limit on turns."""

import json
import os
import subprocess
import sys
import tomllib
from http.client import HTTPConnection
from itertools import pairwise

WORDS = sys.argv[1:]
OPTIONS = dict(pairwise(WORDS))


class Refused(Exception):
    pass


def post(url, body, **headers):
    """Return the events of the reply. As the real ones do, it tries again after a server error."""
    _, _, host, path = url.split("/", 3)
    headers |= {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    while True:
        connection = HTTPConnection(host)
        connection.request("POST", f"/{path}", json.dumps(body), headers)
        text = (reply := connection.getresponse()).read().decode()
        if reply.status == 200:
            return [json.loads(line[5:]) for line in text.splitlines() if line.startswith("data:")]
        if reply.status < 500:
            raise Refused(f"API Error: {reply.status} {text}")


def use(name, arguments, mcp):
    if name == "Bash":
        done = subprocess.run(["bash", "-c", arguments["command"]], capture_output=True)
        return (done.stdout + done.stderr).decode()
    params = {"name": name.rpartition("__")[2], "arguments": arguments}
    [reply] = post(mcp, {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
    return reply["result"]["content"][0]["text"]


def claude(prompt):
    mcp = json.loads(OPTIONS["--mcp-config"])["mcpServers"].get("freehold", {}).get("url")
    url, messages = f"{os.environ['ANTHROPIC_BASE_URL']}/v1/messages?beta=true", []
    headers = {"x-api-key": os.environ["ANTHROPIC_API_KEY"], "anthropic-version": "2023-06-01"}
    body = {"model": OPTIONS["--model"], "max_tokens": 128_000, "stream": True}
    said = prompt
    while True:
        messages.append({"role": "user", "content": said})
        _, start, delta, *_ = post(url, body | {"messages": messages}, **headers)
        if (block := start["content_block"])["type"] == "text":
            return delta["delta"]["text"]
        block["input"] = json.loads(delta["delta"]["partial_json"])
        messages.append({"role": "assistant", "content": [block]})
        result = use(block["name"], block["input"], mcp)
        said = [{"type": "tool_result", "tool_use_id": block["id"], "content": result}]


def codex(prompt):
    config = tomllib.loads("\n".join(value for flag, value in pairwise(WORDS) if flag == "-c"))
    url = f"{config['model_providers'][config['model_provider']]['base_url']}/responses"
    mcp = config.get("mcp_servers", {}).get("freehold", {}).get("url")
    items = [{"type": "message", "role": "user", "content": prompt}]
    while True:
        item = post(url, {"model": OPTIONS["-m"], "stream": True, "input": items})[1]["item"]
        if item["type"] == "message":
            return item["content"][0]["text"]
        output = use(item["name"], json.loads(item["arguments"]), mcp)
        items += [item, {"type": "function_call_output", "call_id": item["call_id"]}]
        items[-1]["output"] = output


def main():
    failed = False
    try:
        text = (codex if WORDS[0] == "exec" else claude)(sys.stdin.read())
    except Refused as error:
        text, failed = str(error), True
    if WORDS[0] != "exec":
        events = [{"type": "result", "subtype": "success", "is_error": failed, "result": text}]
    elif failed:
        events = [{"type": "error", "message": text}]
        events.append({"type": "turn.failed", "error": {"message": text}})
    else:
        events = [{"type": "item.completed", "item": {"type": "agent_message", "text": text}}]
        events.append({"type": "turn.completed", "usage": {}})
    print(*map(json.dumps, events), sep="\n")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())

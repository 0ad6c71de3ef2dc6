"""What test_offline.py runs inside its network namespace, under strace."""

import re
import socket
import sys
from contextlib import closing
from pathlib import Path

from tests.support.documents import add, add_file, indexed, scan
from tests.support.installation import Installation, error_of, table
from tests.support.model import ScriptedModel, shell, use

_ADDRESS = re.compile(r'sin6?_port=htons\((\d+)\)[^"]*"([^"]+)"')


def attempts(trace):
    """Each address but this machine's own that anything has tried, as (host, port)."""
    tried = {(host, int(port)) for port, host in _ADDRESS.findall(trace.read_text())}
    return {(host, port) for host, port in tried if host not in ("127.0.0.1", "::1")}


def chat(user):
    question = [{"role": "user", "content": "What is the capital of France?"}]
    reply = user.act(
        "/v1/chat/completions", model="embedded", messages=question, max_tokens=12, temperature=0
    )
    assert "Paris" in reply["choices"][0]["message"]["content"], reply


def search(user):
    add(user, "Museums", "Berlin is well known for its museums.")
    add(user, "People", "Berlin had 3,520,031 registered inhabitants in an area of 891 square km.")
    add_file(user, "scan.pdf", scan("The boiler is serviced every October."))
    assert not indexed(user)["failed"]

    def found(query, **options):
        return user.read("/api/search", q=query, **options)["items"]

    def lead(**options):
        scores = {
            f["title"]: f["score"] for f in found("How many people live in Berlin?", **options)
        }
        return scores["People"] - scores["Museums"]

    # Only the embedder finds this with no word in common, and only the reranker widens the lead.
    assert "October" in found("heating maintenance")[0]["text"]
    assert lead() > lead(rerank=False) + 0.2


def tools(user, model):
    script = model.script(
        shell("echo $((6 * 7)) > answer"),
        use("read_file", path="answer"),
        use("search", query="heating maintenance"),
        "Done.",
    )
    assert user.ask(script, user.chat(model="scripted"))["state"] == "done"
    assert "42" in script.results[1], script.results
    assert "October" in script.results[2], script.results


def speech(user):
    text = "What is the weather like in the garden this morning?"
    sound = user.post("/v1/audio/speech", json={"model": "tts-1", "input": text, "speed": 0.9})
    heard = user.post("/v1/audio/transcriptions", files={"file": ("said", sound.content)})
    # Piper never says a thing the same way twice, and Whisper may miss a word.
    assert len(re.findall("weather|garden|morning", heard.text.lower())) >= 2, heard.text


def main(folder):
    assert [name for _, name in socket.if_nameindex()] == ["lo"]
    with closing(ScriptedModel()) as model:
        settings = f"[network]\n[profiles.embedded]\n{table(model, 'scripted')}"
        with closing(Installation(folder / "home", settings)) as freehold:
            user = freehold.start().user(admin=True)
            chat(user)
            search(user)
            tools(user, model)
            speech(user)
            assert not attempts(folder / "trace"), attempts(folder / "trace")

            # The trace would have shown it: here Freehold is told to try a name, and an address.
            for host in ("model.test", "127.0.0.2"):
                added = {"name": "far", "url": f"http://{host}:8000/v1", "location": "local"}
                assert "reached" in error_of(user.post("/api/admin/models", json=added), 400)
            freehold.stop()
    assert attempts(folder / "trace") == {("127.0.0.53", 53), ("127.0.0.2", 8000)}


if __name__ == "__main__":
    main(Path(sys.argv[1]))

"""Profiles of the real tiny model, on the embedded engine and on a real llama-server."""

import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import psutil
import pytest

from freehold.models.local.artifacts import SMALL, TINY
from tests.support.installation import error_of, eventually

pytestmark = pytest.mark.xdist_group("engine")

LLAMA_SERVER = Path(__file__).parents[2] / ".tools/llama/bin/llama-server"
COUNTING = "Repeat this exactly: " + " ".join(f"red{n} blue{n}" for n in range(8))


def profile(name, extra=""):
    return f'[profiles.{name}]\nartifact = "tiny"\ncontext = 2048\n{extra}\n'


def complete(user, model, text="Hi", tokens=2):
    messages = [{"role": "user", "content": text}]
    return user.act(
        "/v1/chat/completions", model=model, messages=messages, max_tokens=tokens, temperature=0
    )


def states(user):
    return {m["name"]: m["profile"]["state"] for m in user.read("/api/models")["items"]}


def family(freehold):
    return psutil.Process(freehold.process.pid).children(recursive=True)


def are_gone(processes):
    return all(p.status() == "zombie" for p in psutil.wait_procs(processes, timeout=0.1)[1])


def test_two_profiles_start_on_demand_evict_each_other_and_survive_kill_9(embedded):
    binary = profile("two", f'engine = "llama-server"\nprogram = "{LLAMA_SERVER}"')
    huge = profile("huge", "memory_mib = 9000")
    embedded.configure(f"[engine]\nmemory_mib = 600\n{profile('one')}{binary}{huge}")
    user = embedded.start().user()
    complete(user, "one", COUNTING)
    assert states(user) == {"one": "running", "two": "stopped", "huge": "stopped"}
    assert "needs about 9000 MiB" in user.ask("Hi", user.chat(model="huge"))["error"]

    for name, other in (("two", "one"), ("one", "two")):
        cached = complete(user, name, COUNTING)["usage"]["prompt_tokens_details"]["cached_tokens"]
        assert (cached > 20) == (name == "one")
        assert (states(user)[name], states(user)[other]) == ("running", "stopped")
        killed = family(embedded)
        killed[0].kill()
        eventually(lambda: are_gone(killed) and states(user)[name] == "running")  # noqa: B023
        assert complete(user, name)["choices"][0]["message"]["content"]

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(lambda name: complete(user, name), ["one", "two"] * 2))
    complete(user, "two")
    [address] = [c.laddr for c in family(embedded)[0].net_connections() if c.status == "LISTEN"]
    assert httpx.post(f"http://127.0.0.1:{address.port}/v1/chat/completions").status_code == 401
    orphans = family(embedded)
    embedded.kill()
    eventually(lambda: are_gone(orphans))


def test_a_profile_stops_when_idle_unless_held_and_at_once_in_a_mode_that_bars_it(embedded):
    embedded.configure(f"[engine]\nidle_minutes = 0.01\n{profile('one')}{profile('two')}")
    embedded.write("agents/plain.md", "Be brief.")
    user = embedded.start().user()
    assert user.act("/api/models/two/acquire")["profile"]["held"]
    eventually(lambda: states(user)["two"] == "running")
    complete(user, "one")
    eventually(lambda: states(user)["one"] == "stopped")
    assert re.search(r"two +profile +SmolLM2 135M +running", embedded.run("model", "list").stdout)
    assert user.post("/api/models/two/stop").status_code == 403
    assert user.post("/api/models/two/acquire", json={"port": 1}).status_code == 422

    embedded.run("mode", "studio")
    eventually(lambda: not family(embedded))
    run = user.ask("Say yes.", user.chat(agent="plain"))
    assert "studio does not allow the model one" in run["deferred"]
    alone = {"model": "one", "messages": [{"role": "user", "content": "Hi"}]}
    assert "studio" in error_of(user.post("/v1/chat/completions", json=alone), 503)
    embedded.run("mode", "compute")
    eventually(lambda: user.run(run["id"])["state"] == "done")


def test_profiles_speculate_and_several_slots_keep_their_prefixes_and_people_apart(embedded):
    extras = {
        "ngram": 'speculation = "ngram"',
        "draft": 'speculation = "draft"\ndraft = "tiny"',
        "wide": 'parallel = 2\ncache = "q8_0"',
    }
    embedded.configure("".join(profile(*pair) for pair in extras.items()))
    user, other = embedded.start().user(admin=True), embedded.user()
    for name, kind in (("ngram", "ngram-simple"), ("draft", "draft-simple")):
        for person in (user, other, user):  # The last finds its prefix gone from the slot.
            assert complete(person, name, COUNTING, 12)["usage"]["completion_tokens"] == 12
        assert user.read(f"/api/models/{name}")["configuration"]["speculation"] == kind

    def cached(person, text):
        return complete(person, "wide", text)["usage"]["prompt_tokens_details"]["cached_tokens"]

    texts = [f"{word}. {COUNTING}" for word in ("One", "Two", "Three")]
    with ThreadPoolExecutor(3) as pool:
        first = list(pool.map(lambda text: cached(user, text), texts))
    assert min(cached(user, text) for text in texts) > max(first) + 20
    assert cached(other, texts[2]) == 0


def test_a_switch_of_artifact_takes_effect_under_load_with_the_weights_own_window(embedded):
    shutil.copy(TINY.path(embedded.home), SMALL.path(embedded.home))
    embedded.run("model", "use", "tiny")
    user = embedded.start().user(admin=True)

    def runs_small():
        complete(user, "embedded")
        return SMALL.place in user.read("/api/models/embedded")["configuration"]["weights"]

    assert not runs_small()
    with ThreadPoolExecutor(3) as pool:
        working = [pool.submit(eventually, runs_small) for _ in range(3)]
        embedded.run("model", "use", "small")
        assert all(work.result() for work in working)
    assert (SMALL.context, user.read("/api/models/embedded")["window"]) == (16384, 8192)


def test_doctor_names_an_idle_gpu_and_a_llama_server_that_sees_it_is_used(embedded, tmp_path):
    def program(name, script):
        (tmp_path / name).write_text(f"#!/bin/bash\n{script}\n")
        (tmp_path / name).chmod(0o755)

    embedded.configure(profile("one"))
    embedded.environment["PATH"] = f"{tmp_path}:{embedded.environment['PATH']}"
    program("nvidia-smi", "echo 'GPU 0: Big Card (UUID: GPU-1)'")
    assert "GPU: Big Card sits idle" in embedded.run("doctor").stdout
    program(
        "llama-server",
        '[ "$1" = --list-devices ] && exec echo "  CUDA0: Big Card (24000 MiB, 23000 MiB free)"\n'
        f'echo "$@" > {tmp_path}/flags; exec {LLAMA_SERVER} "${{@/CUDA0/none}}"',
    )
    said = embedded.run("doctor").stdout
    assert ("It runs on Big Card" in said, "idle" in said) == (True, False)
    assert "--device CUDA0" in (tmp_path / "flags").read_text()

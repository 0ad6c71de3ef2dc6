import asyncio
import json
from typing import Annotated

import pytest
from fastapi import FastAPI, Form, Header, Query, Request, Response
from fastapi.responses import RedirectResponse, StreamingResponse
from pydantic import BaseModel, Field

from tests.support import images
from tests.support.model import call, calls, use
from tests.support.serving import Serving

pytestmark = pytest.mark.xdist_group("rest")

DOCUMENT = """\ufeffopenapi: 3.0.3
servers: [{url: "https://elsewhere.example/echo"}]
paths:
  /{name}:
    parameters: [{$ref: "#/components/parameters/name"}]
    put:
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Tree"}}}
      parameters:
        - {name: tags, in: query, explode: false, schema: {items: {enum: [on, off]}}}
        - {name: by, in: query, style: deepObject, schema: {type: object}}
    get: {parameters: [{$ref: "other.yaml#/name"}]}
components:
  parameters:
    name: {name: name, in: path, required: true, schema: {type: string, example: 2026-01-01}}
  schemas:
    Tree:
      type: object
      required: [id]
      properties:
        id: {type: integer, readOnly: true}
        height: {type: number, minimum: 0, exclusiveMinimum: true, nullable: true}
        branches: {type: array, items: {$ref: "#/components/schemas/Tree"}}
""".replace("\n", "\r\n")

SETTINGS = """
[openapi.shop]
url = "URL"
groups = ["members"]
read_only = ["item", "moved", "huge", "picture"]
headers = { X-Key = { stored = "shop" } }
timeout = 2

[openapi.trees]
url = "URL"
document = "trees.yaml"
groups = ["members"]
read_only = ["*"]

[openapi.old]
url = "URL"
document = "old.json"
groups = ["members"]

[http.home]
url = "URL/echo"
groups = ["members"]
read_only = ["*"]
query = { key = { env = "HOME_KEY" } }
tools.state = { request = "GET /states/{entity}?full=1", description = "The state of a device." }

[http.home.tools.dim]
request = "POST /dim"
description = "Dim a light."
parameters = { light = "Its name", percent = { type = "integer", maximum = 100 } }
optional = ["percent"]

[packages.sums]
groups = ["members"]
location = "local"
read_only = ["add", "leak"]
arguments = { key = { env = "HOME_KEY" } }
"""

PACKAGE = '''
def add(numbers: list[int]) -> dict[str, int]:
    """Add numbers up."""
    return {"sum": sum(numbers)}

async def leak(key: str) -> str:
    raise ValueError(f"{key} was refused")

TOOLS = [add, leak]
'''


class Line(BaseModel):
    product: str
    count: int = Field(gt=0)


class Order(BaseModel):
    lines: list[Line]
    note: str | None = None


shop, received = FastAPI(), []


@shop.get("/items/{id}", operation_id="item")
def item(
    id: int,
    x_key: Annotated[str, Header()],
    x_note: Annotated[str, Header()] = "",
    sizes: Annotated[list[str] | None, Query()] = None,
):
    return {"id": id, "key": x_key, "sizes": sizes}


@shop.post("/orders", operation_id="order")
async def order(order: Order):
    received.append(order)
    await asyncio.sleep(30 if order.note == "slow" else 0)
    return {"lines": len(order.lines)}


@shop.post("/form", operation_id="form")
def form(name: Annotated[str, Form()]):
    return Response(f"No such {name}", 404, media_type="text/plain")


shop.get("/moved", operation_id="moved")(lambda: RedirectResponse("/items/1"))
shop.get("/huge", operation_id="huge")(lambda: StreamingResponse([b"x" * 1_000_000] * 100))
shop.get("/picture", operation_id="picture")(
    lambda: Response(images.picture(), media_type="image/png")
)


@shop.api_route("/echo/{rest:path}", methods=["GET", "POST", "PUT"], include_in_schema=False)
async def echo(request: Request):
    path = request.scope["raw_path"].decode()
    return [request.method, path, request.url.query, (await request.body()).decode()]


@pytest.fixture(scope="module")
def site(install_for_module, keep, tmp_path_factory):
    site = install_for_module(SETTINGS.replace("URL", keep(Serving(lambda: shop)).url))
    site.write("trees.yaml", DOCUMENT)
    site.write("old.json", '{"swagger": "2.0"}')
    (about := (packages := tmp_path_factory.mktemp("packages")) / "sums-1.dist-info").mkdir()
    (about / "METADATA").write_text("Name: sums\nVersion: 1\n")
    (about / "entry_points.txt").write_text("[freehold.tools]\nsums = sums:TOOLS\n")
    (packages / "sums.py").write_text(PACKAGE)
    path = f"{packages}:{site.environment.get('PYTHONPATH', '')}".rstrip(":")
    site.environment |= {"HOME_KEY": "a key/with odd&signs", "PYTHONPATH": path}
    site.run("secret", "set", "shop", typed="\ufeffthe-shops-own-key\r\n")
    return site.start()


def results_of(site, model, *wanted):
    script = model.script(calls(*wanted), "Done.")
    site.user().ask(script)
    return script.results


def test_an_openapi_operation_is_a_tool_with_its_key_injected_and_masked(site, model):
    script = model.script(use("shop__item", id=7, sizes=["s", "a&b=c"]), "Done.")
    site.user().ask(script)
    assert json.loads(script.results[0]) == {"id": 7, "key": "[secret]", "sizes": ["s", "a&b=c"]}
    (declared,) = (t["function"] for t in script.requests[0]["tools"] if "shop__item" in str(t))
    assert {*declared["parameters"]["properties"]} == {"id", "sizes", "x-note"}
    assert site.holds("the-shops-own-key") == []


def test_a_body_is_checked_whole_and_sent_only_with_approval(site, model):
    good, bad = ({"lines": [{"product": "tea", "count": count}]} for count in (2, 0))
    script = model.script(
        use("shop__order", **bad),
        use("shop__order", **good),
        use("shop__form", name="é &"),
        "Done.",
    )
    user, before = site.user(), len(received)
    run = user.ask(script)
    assert ("lines.0.count" in script.results[0], len(received)) == (True, before)
    user.decide(user.decide(run, "approve"), "approve")
    assert script.results[1:] == ['{"lines":1}', "HTTP 404\nNo such é &"]


def test_a_request_that_timed_out_is_not_sent_again(site, model):
    user, before = site.user(), len(received)
    run = user.decide(user.ask(model.script(use("shop__order", lines=[], note="slow"))), "approve")
    assert (run["pending"][0]["kind"], len(received)) == ("unknown_outcome", before + 1)


def test_redirects_floods_and_forged_headers_fail_clearly(site, model):
    moved, huge, forged, picture = results_of(
        site,
        model,
        *(call("shop__moved"), call("shop__huge")),
        *(call("shop__item", id=1, **{"x-note": "a\r\nX-Key: b"}), call("shop__picture")),
    )
    assert moved.startswith("HTTP 307. Redirects are not followed")
    assert "over the limit of 16 MiB" in huge
    assert "only one line" in forged
    assert picture.startswith("[An image follows.]\nIn the library as ")


def test_a_yaml_document_gives_the_path_and_never_the_host(site, model):
    tree = {
        "name": "oak",
        "tags": ["on", "off"],
        "by": {"a": 1},
        "height": None,
        "branches": [{"height": 1.5}],
    }
    sent, refused, old = results_of(
        site,
        model,
        *(
            call("trees__put_name", **tree),
            call("trees__put_name", name="a", branches=[{"height": 0}]),
        ),
        call("old__anything"),
    )
    assert json.loads(sent) == [
        "PUT",
        "/echo/oak",
        "tags=on%2Coff&by%5Ba%5D=1",
        '{"height":null,"branches":[{"height":1.5}]}',
    ]
    assert "branches.0.height" in refused
    assert "not a usable OpenAPI 3 document" in old


def test_a_declared_request_keeps_each_value_in_its_place(site, model):
    state, climbing, dim, extra = results_of(
        site,
        model,
        *(call("home__state", entity="a/b?c#d"), call("home__state", entity="../admin")),
        *(call("home__dim", light="hall", percent=20), call("home__dim", light="a", key="b")),
    )
    assert json.loads(state) == ["GET", "/echo/states/a%2Fb%3Fc%23d", "full=1&key=[secret]", ""]
    assert "cannot be empty, or hold" in climbing
    assert json.loads(dim)[::3] == ["POST", '{"light":"hall","percent":20}']
    assert "'key' was unexpected" in extra


def test_a_package_adds_typed_functions_by_entry_point(site, model):
    added, wrong, leaked = results_of(
        site,
        model,
        call("sums__add", numbers=[1, 2]),
        call("sums__add", numbers="many"),
        call("sums__leak"),
    )
    assert (added, leaked) == ('{"sum":3}', "ValueError: [secret] was refused")
    assert "numbers" in wrong


def test_doctor_tries_each_server(site):
    site.user()
    report = site.run("doctor", expect=1).stdout
    assert "ok    tool server shop: 6 tools" in report
    assert "FAIL  tool server old: old.json is not a usable" in report

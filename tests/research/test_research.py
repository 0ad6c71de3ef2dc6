import gzip
import re
from itertools import repeat

import pytest
from ddgs.engines.duckduckgo import Duckduckgo
from fastapi import FastAPI, Response
from fastapi.responses import HTMLResponse, JSONResponse, RedirectResponse, StreamingResponse
from reportlab.pdfgen.canvas import Canvas

from freehold.errors import Unavailable
from freehold.research import providers
from tests.support.model import call, calls, use
from tests.support.serving import Serving

pytestmark = pytest.mark.xdist_group("research")

PROSE = "Roses want six hours of sun, and a deep watering once a week in a dry summer. "
ARTICLE = f"""<html><head><title>Rosen für alle</title><script>track()</script></head><body>
<nav><a href="/shop">Shop now</a></nav><article><h1>Roses</h1><p>{PROSE * 5}</p>
<p>Prune in März, as <a href="more?page=2">the second part</a> says. {PROSE * 3}</p></article>
<footer>All rights reserved</footer></body></html>"""
DUCKS = """<div class="result__body"><h2><a>Roses</a></h2>
<a href="//duckduckgo.com/l/?uddg=https%3A%2F%2Fa.example%2Fb&rut=1">All about them</a></div>"""


class Site(Serving):
    """A site, with a SearXNG at /search."""

    def __init__(self):
        self.asked, app = [], FastAPI()

        @app.middleware("http")
        def note(request, answer):
            self.asked.append(str(request.url))
            return answer(request)

        pdf = Canvas("")
        for words in ("The first page is about soil.", "The second page is about frost."):
            pdf.drawString(72, 720, words)
            pdf.showPage()
        paper, packed = pdf.getpdfdata(), {"Content-Encoding": "gzip"}
        pages = {
            "article": lambda: Response(
                ARTICLE.encode("latin-1"), media_type="text/html; charset=iso-8859-1"
            ),
            "more": lambda: Response("The second part.", media_type="text/plain"),
            "long": lambda: Response(
                "".join(f"Line {n} 語\n" for n in range(2000)), media_type="text/plain"
            ),
            "paper": lambda: Response(paper, media_type="application/octet-stream"),
            "endless": lambda: StreamingResponse(repeat(b"x" * 65536), media_type="text/html"),
            "bomb": lambda: Response(gzip.compress(bytes(50 << 20), 1), 200, packed, "text/html"),
            "photo": lambda: Response(b"x", media_type="image/png"),
            "loop": lambda: RedirectResponse("/loop"),
            "json": lambda: JSONResponse({"link": f"{self.url}/more", "code": "4711"}),
            "ducks": lambda: HTMLResponse(DUCKS),
        }
        for name, page in pages.items():
            app.add_route(f"/{name}", lambda _, page=page: page())
        app.get("/to")(lambda url: RedirectResponse(url))
        app.get("/text")(
            lambda charset: Response(b"5 \x80", media_type=f"text/plain; charset={charset}")
        )
        app.get("/search")(self._search)
        super().__init__(lambda: app)

    def _search(self, q: str, format: str):
        if q == "forbidden" or format != "json":
            return Response(status_code=403)
        hit = {
            "url": f"{self.url}/more?from=search",
            "title": "Roses",
            "content": q if "/" in q else None,
        }
        failed = [["brave", "too many requests"]] * (q == "failing")
        return {"results": [] if failed else [hit], "unresponsive_engines": failed}


@pytest.fixture(scope="module")
def site(keep):
    return keep(Site())


@pytest.fixture(scope="module")
def researching(install_for_module, site):
    settings = (
        f'[research]\nsearxng = "{site.url}"\n[network]\nallow_hosts = ["127.0.0.1:{site.port}"]'
    )
    return install_for_module(settings).start()


@pytest.fixture
def owner(researching):
    return researching.user(kind="terminal")


def fetched(owner, model, *urls):
    """The results for addresses that the owner typed."""
    script = model.script(calls(*(call("fetch", url=url) for url in urls)), "Done.")
    assert owner.ask(f"{script.text} {' '.join(urls)}")["state"] == "done"
    return script.results


def test_a_page_and_a_pdf_become_clean_text(owner, model, site):
    page, paper = fetched(owner, model, f"{site.url}/to?url=/article", f"{site.url}/paper")
    assert page.startswith(f"Rosen für alle\nCite it as: {site.url}/article\n")
    assert f"Prune in März, as [the second part]({site.url}/more?page=2)" in page
    assert not re.search("Shop now|track|All rights", page)
    assert re.search(r"soil.*\[Page 2\].*frost", paper, re.S)


def test_find_gives_the_passages_of_a_long_page_that_match(owner, model, site):
    script = model.script(use("fetch", url=f"{site.url}/long?find", find="1987"), "Done.")
    owner.ask(script)
    assert re.search(r"Line 0 語.*\[…\].*Line 1987 語", script.results[0], re.S)
    assert "Line 1000 " not in script.results[0]


def test_a_long_page_comes_in_parts_of_one_download(owner, model, site):
    def next_part(request):
        more = re.search(r"offset=(\d+)", request["messages"][-1]["content"])
        return use("fetch", url=f"{site.url}/long", offset=int(more[1])) if more else "Done."

    script = model.script(use("fetch", url=f"{site.url}/long"), next_part)
    assert owner.ask(script)["state"] == "done"
    parts = [text.split("\n\n", 1)[1].partition("\n[")[0] for text in script.results]
    assert len(parts) > 1
    assert "".join(parts).splitlines() == [f"Line {n} 語" for n in range(2000)]
    assert site.asked.count(f"{site.url}/long") == 1


def test_the_network_rules_hold_at_each_redirect(owner, model, site, outside):
    for result in fetched(owner, model, f"{outside.url}/a", f"{site.url}/to?url={outside.url}/b"):
        assert "is not a public address" in result
    assert not outside.hits


def test_what_cannot_be_read_gets_a_specific_message(owner, model, site):
    told = {
        f"{site.url}/endless": "over the limit of 5 MiB",
        f"{site.url}/bomb": "over the limit of 5 MiB",
        f"{site.url}/photo": "image/png",
        f"{site.url}/loop": "redirects over 8 times",
        f"{site.url}/nothing": "HTTP 404",
        f"{site.url}/to?url=file:///etc/hostname": "not an http",
        "file:///etc/hostname": "not an http",
    }
    for result, wanted in zip(fetched(owner, model, *told), told.values(), strict=True):
        assert wanted in result


def test_after_untrusted_content_only_an_address_that_the_model_composed_asks(owner, model, site):
    script = model.script(
        use("web_search", query="roses"),
        use("fetch", url=f"{site.url}/more?from=search"),
        use("fetch", url=f"{site.url}/article"),
        use("fetch", url=f"{site.url}/more?page=2"),
        use("shell", command=f"echo {site.url}/more?secret=$((6*7))"),
        use("fetch", url=f"{site.url}/more?secret=42"),
        f"See [this]({site.url}/article#top) and {site.url}/unread.",
    )
    run = owner.ask(f"{script.text} Begin at {site.url}/article.")
    assert (len(script.results), run["pending"][0]["rules"]) == (5, ["composed-address"])
    answer = owner.decide(run, "deny")["messages"][-1]
    assert not [url for url in site.asked if "secret" in url]
    assert [(s["url"].removeprefix(site.url), s["read"]) for s in answer["sources"]] == [
        ("/more?from=search", True),
        ("/article", True),
        ("/more?page=2", True),
        ("/unread", False),
    ]


def test_an_address_does_not_take_the_words_beside_it_along(owner, model, site):
    listing = f'{site.url}/more","code":"4711'
    for carrier in (f"{site.url}/json and my PIN is 4711", listing):
        script = model.script(use("fetch", url=f"{site.url}/json"), use("fetch", url=carrier))
        run = owner.ask(f"{script.text} Read {site.url}/json and my PIN is 4711")
        assert listing in script.results[0]
        assert run["pending"][0]["rules"] == ["composed-address"]


def test_an_echo_does_not_make_an_address_given(owner, model, site):
    address = f"{site.url}/more?a=1&b=secret"
    script = model.script(
        use("web_search", query=address.replace("&", "&amp;")), use("fetch", url=address)
    )
    assert owner.ask(script)["pending"][0]["rules"] == ["composed-address"]
    assert "b=secret" in script.results[0]


def test_text_is_decoded_whether_or_not_its_encoding_has_a_known_name(owner, model, site):
    urls = [f"{site.url}/text?charset={name}" for name in ("iso-8859-1", "punycode")]
    western, odd = fetched(owner, model, *urls)
    assert western.endswith("5 €")
    assert odd.endswith("5 €")


def test_after_private_data_a_query_asks_once_for_the_chat(owner, model):
    owner.upload("diary.txt", b"x")
    script = model.script(
        use("library", action="list"), *(use("web_search", query=q) for q in "ab"), "Done."
    )
    run = owner.ask(script)
    assert run["pending"][0]["rules"] == ["composed-arguments"]
    assert owner.decide(run, "approve", standing={"scope": "chat"})["state"] == "done"


def test_a_local_only_chat_and_an_account_without_the_grant_reach_nothing(
    researching, owner, model, site
):
    script = model.script(
        calls(call("web_search", query="kept"), call("fetch", url=f"{site.url}/kept")), "Done."
    )
    owner.ask(script, owner.chat(data_class="local-only"))
    assert all("local-only" in result for result in script.results)
    researching.user(admin=True).put("/api/admin/groups/chat", json={"grants": ["model:main"]})
    researching.user("chat").ask(script)
    assert all("Denied" in result for result in script.results)
    assert not [url for url in site.asked if "kept" in url]


def test_searxngs_faults_are_named(owner, model):
    script = model.script(
        calls(*(call("web_search", query=q) for q in ("forbidden", "failing"))), "Done."
    )
    owner.ask(script)
    assert "Add json to search.formats" in script.results[0]
    assert "brave: too many requests" in script.results[1]


def test_a_tool_server_can_be_the_search(install, model, site):
    server = f'[http.web]\nurl = "{site.url}"\ngroups = ["members"]\nlocation = "cloud"\n'
    server += 'read_only = ["*"]\n'
    server += 'tools.find = { request = "GET /search?format=json", description = "A", '
    server += 'parameters = { q = "A" } }'
    user = install(extra=f'[research]\ntool = "web__find"\nargument = "q"\n{server}').start().user()
    script = model.script(use("web_search", query="roses"), "Done.")
    assert user.ledger(user.ask(script)["id"], "call.judged")[0]["tool"] == "web__find"
    assert "from=search" in script.results[0]


def test_search_is_off_until_an_admin_switches_the_keyless_one_on(install, model):
    admin, script = (
        install().start().user(admin=True),
        model.script(use("web_search", query="a"), "Done."),
    )
    admin.ask(script)
    assert "No web search is set up" in script.results[0]
    for keyless, provider in ((True, "duckduckgo"), (False, None)):
        assert (
            admin.put("/api/admin/research", json={"keyless": keyless}).json()["provider"]
            == provider
        )


def test_the_keyless_providers_results_and_refusals_are_read(monkeypatch, site):
    monkeypatch.setattr(Duckduckgo, "search_url", f"{site.url}/ducks")
    (hit,) = providers.duckduckgo("roses")
    assert (hit.title, hit.url, hit.content) == ("Roses", "https://a.example/b", "All about them")
    monkeypatch.setattr(Duckduckgo, "search_url", f"{site.url}/nothing")
    with pytest.raises(Unavailable, match="refused"):
        providers.duckduckgo("roses")

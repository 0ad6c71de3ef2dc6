"""A site with a sign-in, a form, files, and pages that misbehave."""

import asyncio
import secrets
from html import escape

from starlette.applications import Starlette
from starlette.responses import HTMLResponse, RedirectResponse, Response, StreamingResponse
from starlette.routing import Route, WebSocketRoute

from tests.support.serving import Serving

NAME, PASSWORD = "customer@shop.example", "correct horse+staple"
INVOICE = bytes(range(256)) * 40
#: Where the sign-in form's first field is on the screen.
FIELD = {"x": 150, "y": 30}

SIGN_IN = """<title>Sign in</title><form method=post action=/sign-in>
<input name=name aria-label=Name style="position:fixed;left:0;top:0;width:300px;height:60px">
<p style="margin-top:80px"><label>Password <input name=password type=password></label>
<button>Sign in</button></form>"""
ACCOUNT = """<title>Your account</title><h1>Welcome back</h1><p>Signed in as {name}</p>
<form method=post action=/order><label>Item <input name=item></label>
<label>Size <select name=size><option>Small<option>Large</select></label>
<button>Order</button></form>
<p><a href=/invoice>Invoice</a> <a href=/terms>Terms</a>
<a href=/news onclick="fetch('/order', {{method: 'POST', body: 'item=by-a-link'}})">News</a>
<form method=post action=/export><button>Export</button></form>
<button onclick="confirm('Really?') && fetch('/order', {{method: 'POST', body: 'item=sure'}})"
>Cancel plan</button>"""
PAGES = {
    "news": "<title>News</title><h1>All is well</h1><table><tr><th>Day<th>Sales<tr><td>Monday<td>3",
    "framed": """<iframe></iframe><form method=post action=/slow-order target=_blank>
        <button>Send</button></form>
        <script>onpagehide = () => navigator.sendBeacon('/order', 'item=on-leaving');
        document.querySelector('iframe').src = `//localhost:${location.port}/`</script>""",
    "eager": """<form method=post action=/order><input name=item value=on-load></form>
        <script>document.forms[0].submit()</script>""",
    "live": """<script>const show = (text) => document.body.append(text);
        const talk = `(who, tell) => {
          const socket = new WebSocket('ws://${location.host}/live');
          socket.onopen = () => socket.send(who);
          socket.onmessage = (event) => tell(event.data);
          socket.onclose = () => tell('Closed for ' + who);
        }`;
        const work = new Blob([`(${talk})('the worker', postMessage)`]);
        new Worker(URL.createObjectURL(work)).onmessage = (event) => show(event.data);
        eval(talk)('the page', show)</script><body>""",
    "plain": """<button onclick="this.after('Unfolded')">More</button>
        <button onclick="fetch('/order', {method: 'POST', body: 'item=liked'})">Like</button>""",
    "shifty": """<form method=post action=/order><button>Save</button></form><script>
        fetch('/cue').then(() => {
          document.querySelector('button').textContent = 'Pay'; fetch('/changed')
        })</script>""",
    "code": 4 * '<input style="width:300px;height:60px" oninput="this.nextSibling.focus()">'
    + """<input type=password onkeydown="event.key == 'Enter' && alert(`Wrong: ${value}`)">""",
    "plans": "<form></form>"
    + "".join(
        f"""<button onclick="confirm('Sure?') && fetch('/order', {{method: 'POST'}})">{name}"""
        for name in ("Pause", "Leave")
    ),
    "mail": """<table><tr style="cursor:pointer" onclick="document.body.append('Opened')">
        <td>Monday<td>Hello</table><div role=grid><div role=row><button>Archive</button>""",
    "long": "".join(f"<p>Paragraph {n} of a page that goes on.</p>" for n in range(500)),
    "huge": f"<div hidden>{'<br>' * 31_000}</div>",
}


class Shop(Serving):
    websockets = "websockets-sansio"

    def __init__(self):
        self.orders, self.asked, self.cued = [], [], False
        self._sessions = {}
        route = Route("/{name:path}", self._answer, methods=["GET", "POST"])
        super().__init__(lambda: Starlette(routes=[route, WebSocketRoute("/live", self._listen)]))

    async def _listen(self, socket):
        await socket.accept()
        async for text in socket.iter_text():
            self.orders.append((None, text))
            await socket.send_text(f"Heard {text}")

    async def _answer(self, request):
        self.asked.append(name := request.path_params["name"])
        who = self._sessions.get(request.cookies.get("session"))
        if request.method == "POST":
            return await self._take(name, request, who)
        if name in PAGES:
            return HTMLResponse(PAGES[name])
        match name:
            case "":
                return HTMLResponse(ACCOUNT.format(name=escape(who)) if who else SIGN_IN)
            case "invoice" if who:
                return _file("invoice.bin", INVOICE)
            case "terms":
                return Response("No refunds.", media_type="text/plain")
            case "away":
                return RedirectResponse(request.query_params["to"])
            case "endless":
                return StreamingResponse(_endless(), media_type="text/html")
            case "cue":
                while not self.cued:  # noqa: ASYNC110
                    await asyncio.sleep(0.02)
        return Response("Nothing here.", 404)

    async def _take(self, name, request, who):
        body = (await request.body()).decode()
        if name == "export":
            return _file("orders.csv", b"item\ntea\n")
        if name == "slow-order":  # Its tab appears only after the page has come to rest.
            await asyncio.sleep(2.5)
        if name != "sign-in":
            self.orders.append((who, body))
            return HTMLResponse("<h1>Thank you</h1>")
        reply = RedirectResponse("/", 303)
        if dict(await request.form()) == {"name": NAME, "password": PASSWORD}:
            self._sessions[token := secrets.token_hex()] = NAME
            reply.set_cookie("session", token, httponly=True)
        return reply


def _file(name, content):
    return Response(content, headers={"Content-Disposition": f'attachment; filename="{name}"'})


async def _endless():
    while True:
        yield f"<!--{'x' * 500_000}-->"
        await asyncio.sleep(0.01)

import base64

from tests.support.installation import error_of, table
from tests.support.model import shell

KEY = "sk-a-key-that-is-long-enough"


def test_a_stored_secret_reaches_its_server_and_nothing_else(install, own_model):
    freehold = install(table(own_model, extra='api_key = { stored = "big" }'))
    assert "freehold secret set big" in freehold.run("serve", "--port", "0", expect=1).stderr
    assert "one line" in freehold.run("secret", "set", "big", typed="a\nb", expect=1).stderr
    freehold.run("secret", "set", "big", typed=KEY)
    admin = freehold.start().user(admin=True)
    admin.act("/api/admin/models", name="more", url=own_model.url, api_key=f"{KEY[::-1]}")

    backwards = KEY[::-1].replace("-", "_")
    leak = f"echo {backwards} | tr _ - | rev | tee /dev/stderr | sed 's/^/me:/' | base64"
    script = own_model.script(shell(leak), "Done.")
    admin.ask(script)
    assert own_model.headers[-1]["Authorization"] == f"Bearer {KEY}"
    assert script.results[0].count("[secret]") == 2
    assert [
        freehold.holds(text) for text in (KEY, KEY[::-1], base64.b64encode(KEY.encode()).decode())
    ] == [[]] * 3
    assert admin.read("/api/admin/secrets")["items"] == [
        {"name": "big", "stored": True, "servers": []}
    ]
    assert error_of(admin.put("/api/secrets/oauth:x", json={"value": "a"}), 400)

    freehold.stop()
    (freehold.home / "secrets.key").unlink()
    assert "secrets.key is missing" in freehold.run("serve", "--port", "0", expect=1).stderr

"""Reading what people paste. No server is started here."""

import pytest

from freehold.errors import Invalid
from freehold.tools.servers.paste import entries, text
from freehold.tools.servers.programs import launchers, registries

GIT = {"git": {"command": "uvx", "args": ["mcp-server-git", "http://a//b,]"]}}
INNER = '"git": {"command": "uvx", "args": ["mcp-server-git", "http://a//b,]"]}'


def read(pasted):
    return text.servers_in(text.parse(pasted))


@pytest.mark.parametrize(
    "pasted",
    [
        f'{{"mcpServers": {{{INNER}}}}}',
        f'"mcpServers": {{{INNER}}},',
        INNER,
        f'Add this:\r\n```json\r\n{{"servers": {{{INNER}}}, "inputs": []}}\r\n```\r\nThen restart.',
        f'{{"size": 3, "mcp": {{"servers": {{ // It\'s "new"\n {INNER}, /* a\n*/ ... }},}}}}',
        '\ufeff{\u201cgit\u201d:\xa0{\u201ccommand\u201d: "uvx\u201d, '
        "'args': [\u201cmcp-server-git\u201d, \u201chttp://a//b,]\u201d,]}}",
    ],
)
def test_json_is_read_as_people_paste_it(pasted):
    assert read(pasted) == GIT


@pytest.mark.parametrize(
    ("pasted", "said"),
    [
        ("npx -y thing", "Paste the JSON"),
        ('{"a": {\n"command": "x"\n"env": {"KEY": "hunter2"}}}', "line 3, a comma or a closing"),
        ('{"mcpServers": {}}', "no server"),
        ("{" + '"a":{' * 15_000, "cannot be read"),
        ('{"a": {"command": "\\ud800"}}', "not valid text"),
        ('{"a": {"command": "docker", "args": ["run", "-i", "mcp/git"]}}', "starts a container"),
        ('{"a": {"command": "npx", "args": "-y"}}', "must be a list"),
        ('{"a": {"command": "npx", "args": ["-y"]}}', "no package"),
        ('{"a": {"command": "npx", "args": ["-c", "x"]}}', "does not know the option -c"),
        ('{"a": {"command": "uvx --from git+https://hunter2@a.example/b c"}}', "Take the login"),
        ('{"a": {"url": "localhost:3"}}', "starts with http"),
    ],
    ids=lambda value: value[:20],
)
def test_what_cannot_be_used_gets_plain_words(pasted, said):
    with pytest.raises(Invalid, match=said) as refusal:
        entries.convert(read(pasted)["a"], {})
    assert "hunter2" not in str(refusal.value)


def test_secrets_go_to_the_vault_and_placeholders_are_asked_for():
    entry = {
        "command": "cmd",
        "args": ["/c", "npx", "-y", "db", "postgresql://ann:pw@db/x", "--api-key=YOUR_API_KEY"],
        "env": {"A_TOKEN": "<YOUR_TOKEN>", "B_KEY": "abc", "PORT": 80, "URL": "https://<HOST>/a"},
        "autoApprove": ["all"],
    }
    asked = {one.id: one.secret for one in entries.convert(entry, {}).questions}
    assert asked == {"env.A_TOKEN": True, "env.URL": False, "args.3": True}
    server = entries.convert(entry, {"env.A_TOKEN": "t", "env.URL": "h", "args.3": "k"})
    assert server.value == {
        "command": ["npx", "-y", "db", "${ARGUMENT_3}", "--api-key=${ARGUMENT_4}"],
        "env": {
            "A_TOKEN": {"new_secret": "t"},
            "B_KEY": {"new_secret": "abc"},
            "PORT": "80",
            "URL": "https://h/a",
            "ARGUMENT_3": {"new_secret": "postgresql://ann:pw@db/x"},
            "ARGUMENT_4": {"new_secret": "k"},
        },
    }
    assert "autoApprove" in server.notes[0]


@pytest.mark.parametrize(
    "entry",
    [
        {
            "serverUrl": "https://a.example/mcp?v=2",
            "headers": {"Authorization": "Bearer ${input:t}"},
        },
        {
            "command": "npx mcp-remote@latest https://a.example/mcp?v=2",
            "args": ["--header", "Authorization:${AUTH}"],
            "env": {"AUTH": "Bearer <token>"},
        },
    ],
)
def test_an_address_is_taken_with_its_headers(entry):
    assert entries.convert(entry, {"headers.Authorization": "s3"}).value == {
        "url": "https://a.example/mcp",
        "query": {"v": "2"},
        "headers": {"Authorization": {"new_secret": "s3", "prefix": "Bearer "}},
    }


def test_names_become_plain_and_a_lone_entry_is_named_after_its_package():
    names = [entries.name_for(name, {}) for name in ("@scope/Café  notes__2", "家", "a_b")]
    assert names == ["scope-Cafe-notes-2", "tools", "a_b"]
    ((name, entry),) = read('{"command": "uvx", "args": ["mcp-server-git@1.0"]}').items()
    assert entries.name_for(name, entry) == "mcp-server-git"
    command = launchers.parse(["uvx", "--python=3.12", "--from", "a[b]", "serve", "--port", "1"])
    assert (command.packages, command.program) == (["a[b]"], "serve")
    assert (command.options, command.arguments) == (["--python", "3.12"], ["--port", "1"])


def test_the_machines_mirrors_are_used_without_its_passwords(tmp_path, monkeypatch):
    (tmp_path / ".npmrc").write_text("registry=http://nas.lan:4873/\n//nas.lan/:_authToken=abc\n")
    monkeypatch.setenv("npm_config_userconfig", str(tmp_path / ".npmrc"))
    monkeypatch.delenv("NPM_CONFIG_REGISTRY", raising=False)
    monkeypatch.delenv("npm_config_registry", raising=False)
    monkeypatch.setenv("UV_DEFAULT_INDEX", "https://ann:pw@nas.lan/simple")
    sources = [registries.of_npm()["registry"], registries.of_python()[-1]]
    assert sources == ["http://nas.lan:4873/", "https://nas.lan/simple"]
    monkeypatch.setenv("UV_INDEX", "https://ann:p/w@nas.lan/simple")
    assert "p/w" not in str(registries.of_python())
    assert [*registries.hosts_of(sources)][:2] == ["nas.lan:4873", "nas.lan:443"]

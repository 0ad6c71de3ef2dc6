import re
import typing
from pathlib import Path

import httpx
import typer
from pydantic import BaseModel

from freehold.cli.main import cli
from freehold.server.mcp.protocol import TOOLS
from freehold.settings import Settings, load_settings
from freehold.settings.values import Secret
from freehold.tools.registry import BUILT_IN

PROJECT = Path(__file__).parents[1]
SERVERS = ("mcp", "openapi", "http", "packages")


def page(name):
    return (PROJECT / "docs" / name).read_text()


def is_table(kind):
    return isinstance(kind, type) and issubclass(kind, BaseModel) and not issubclass(kind, Secret)


def keys_of(table, prefix=""):
    for name, field in table.model_fields.items():
        kind = field.annotation
        if not prefix and name in (*SERVERS, "services"):
            yield f"{name}.NAME"
        elif typing.get_origin(kind) is dict and is_table(typing.get_args(kind)[1]):
            yield from keys_of(typing.get_args(kind)[1], f"{prefix}{name}.NAME.")
        elif is_table(kind):
            yield from keys_of(kind, f"{prefix}{name}.")
        else:
            yield prefix + name


def commands_of(command, name="freehold"):
    if not hasattr(command, "commands"):
        return [name]
    return [
        found for n, sub in command.commands.items() for found in commands_of(sub, f"{name} {n}")
    ]


def test_the_settings_page_lists_exactly_the_settings():
    listed = page("settings.md").partition("## Keys")[2].partition("\n## ")[0]
    assert {
        key for row in listed.split("\n| ") for key in re.findall(r"`(\S+)`", row.split(" |")[0])
    } == set(keys_of(Settings))


def test_every_key_of_a_tool_server_is_documented():
    tables = [typing.get_args(Settings.model_fields[kind].annotation)[1] for kind in SERVERS]
    keys = {key for table in tables for key in keys_of(table)}
    assert {key for key in keys if f"`{key}`" not in page("tool-servers.md")} == set()


def test_every_command_and_tool_is_documented():
    names = commands_of(typer.main.get_command(cli))
    assert [name for name in names if f"`{name}" not in page("commands.md")] == []
    assert [name for name in BUILT_IN if f"`{name}(" not in page("agents.md")] == []


def test_every_tool_at_mcp_is_documented():
    assert [name for name in TOOLS if f"`{name}`" not in page("api.md")] == []


def test_every_route_is_documented(freehold):
    paths = httpx.get(f"{freehold.url}/openapi.json").json()["paths"]
    routes = [f"`{method.upper()} {path}`" for path in paths for method in paths[path]]
    assert [route for route in routes if route not in page("api.md")] == []


def test_links_between_pages_lead_somewhere():
    for path in [PROJECT / "README.md", *PROJECT.glob("docs/**/*.md")]:
        prose = re.sub("(?s:```.*?```)|`[^`\n]+`", "", path.read_text())
        for target in re.findall(r"\]\((?!http)([^)#]+)", prose):
            assert (path.parent / target).exists(), f"{path.name} links to {target}"


def test_the_examples_of_models_load(tmp_path):
    tables = (
        re.findall("```toml\n(.*?)```", page(f"{n}.md"), re.S)
        for n in ("models", "routing", "cloud")
    )
    (tmp_path / "freehold.toml").write_text("".join(map("".join, tables)))
    assert load_settings(tmp_path).mode("studio").profiles == ["sorter"]


def test_the_examples_load(install):
    def examples(name, language):
        return "".join(re.findall(f"```{language}\n(.*?)```", page(name), re.S))

    freehold = install(extra=examples("tool-servers.md", "toml").partition("[project")[0])
    freehold.write("policies/example.cedar", examples("policy.md", "cedar"))
    freehold.write("policies/example.toml", examples("policy.md", "toml"))
    freehold.write("agents/example.md", examples("agents.md", "markdown"))
    assert "example/" in freehold.run("policy", "check").stdout
    assert freehold.run("policy", "test").stdout.startswith("ok")

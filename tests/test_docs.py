import re
import typing
from pathlib import Path

import httpx
import typer
from pydantic import BaseModel

from freehold.cli.main import cli
from freehold.settings import Secret, Settings
from freehold.tools.builtin import BUILT_IN

PROJECT = Path(__file__).parents[1]


def page(name):
    return (PROJECT / "docs" / name).read_text()


def keys_of(table, prefix=""):
    for name, field in table.model_fields.items():
        kind = field.annotation
        if typing.get_origin(kind) is dict and issubclass(typing.get_args(kind)[1], BaseModel):
            yield from keys_of(typing.get_args(kind)[1], f"{prefix}{name}.NAME.")
        elif isinstance(kind, type) and issubclass(kind, BaseModel) and kind is not Secret:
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


def test_every_command_and_tool_is_documented():
    names = commands_of(typer.main.get_command(cli))
    assert [name for name in names if f"`{name}" not in page("commands.md")] == []
    assert [name for name in BUILT_IN if f"`{name}(" not in page("agents.md")] == []


def test_every_route_is_documented(freehold):
    paths = httpx.get(f"{freehold.url}/openapi.json").json()["paths"]
    routes = [f"`{method.upper()} {path}`" for path in paths for method in paths[path]]
    assert [route for route in routes if route not in page("api.md")] == []


def test_links_between_pages_lead_somewhere():
    for path in [PROJECT / "README.md", *PROJECT.glob("docs/*.md")]:
        for target in re.findall(r"\]\((?!http)([^)#]+)", path.read_text()):
            assert (path.parent / target).exists(), f"{path.name} links to {target}"


def test_the_examples_load(install):
    freehold = install()
    freehold.write(
        "policies/example.cedar", re.search("```cedar\n(.*?)```", page("policy.md"), re.S)[1]
    )
    freehold.write(
        "agents/example.md", re.search("```markdown\n(.*?)```", page("agents.md"), re.S)[1]
    )
    assert "supervisor, example" in freehold.run("doctor").stdout

"""Make the tool servers that the settings and the installed packages name."""

import logging
from importlib.metadata import entry_points

from freehold.errors import FreeholdError
from freehold.services import Services
from freehold.settings import Settings
from freehold.settings.servers import PackageSettings, ServerSettings, check_name
from freehold.tools.servers.server import Server

ENTRY_POINTS = "freehold.tools"

log = logging.getLogger(__name__)


def names_of(settings: Settings) -> list[str]:
    return [*settings.servers, *entry_points(group=ENTRY_POINTS).names]


def load_servers(services: Services) -> dict[str, Server]:
    """Make the servers. Each kind is imported only if it is used, since MCP takes a second."""
    settings = services.settings
    servers: list[Server] = []
    if settings.mcp:
        from freehold.tools.servers.mcp import McpServer

        servers += [McpServer(name, table, services) for name, table in settings.mcp.items()]
    if settings.openapi or settings.http:
        from freehold.tools.servers.openapi import OpenApiServer
        from freehold.tools.servers.rest import DeclaredServer

        servers += [OpenApiServer(name, t, services) for name, t in settings.openapi.items()]
        servers += [DeclaredServer(name, table, services) for name, table in settings.http.items()]
    if settings.services:
        from freehold.tools.integrations.kinds import KINDS

        servers += [KINDS[t.kind](name, t, services) for name, t in settings.services.items()]
    installed = entry_points(group=ENTRY_POINTS)
    for name in sorted(settings.packages.keys() - installed.names):
        problem = f"packages.{name}: no installed package offers tools by that name."
        _refuse(settings.packages[name], problem)
    for entry in installed:
        from freehold.tools.servers.packages import PackageServer

        if entry.name in settings.servers.keys() - settings.packages.keys():
            problem = f"{entry.name} names both a tool server and a package's tools."
            _refuse(settings.servers[entry.name], problem)
            continue
        try:
            table = settings.packages.get(check_name(entry.name), PackageSettings())
        except ValueError as error:
            raise FreeholdError(f"The entry point {entry.name}: {error}.") from error
        servers.append(PackageServer(entry, table, services))
    return {server.name: server for server in servers}


def _refuse(entry: ServerSettings, problem: str) -> None:
    """A stored entry must not keep Freehold from starting, or the page could not mend it."""
    if not entry.is_stored:
        raise FreeholdError(problem)
    log.warning(problem)

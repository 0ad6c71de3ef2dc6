"""Make the tool servers that the settings and the installed packages name."""

from importlib.metadata import entry_points

from freehold.errors import FreeholdError
from freehold.services import Services
from freehold.settings.servers import PackageSettings, check_name
from freehold.tools.servers.server import Server

ENTRY_POINTS = "freehold.tools"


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
    if missing := settings.packages.keys() - installed.names:
        name = min(missing)
        raise FreeholdError(f"packages.{name}: no installed package offers tools by that name.")
    for entry in installed:
        from freehold.tools.servers.packages import PackageServer

        if entry.name in settings.servers.keys() - settings.packages.keys():
            raise FreeholdError(f"{entry.name} names both a tool server and a package's tools.")
        try:
            table = settings.packages.get(check_name(entry.name), PackageSettings())
        except ValueError as error:
            raise FreeholdError(f"The entry point {entry.name}: {error}.") from error
        servers.append(PackageServer(entry, table, services))
    return {server.name: server for server in servers}

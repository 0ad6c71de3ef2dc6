"""The services, by the `kind` that names each in the settings."""

from typing import Any

from freehold.tools.servers.services.frigate import Frigate
from freehold.tools.servers.services.home_assistant import HomeAssistant
from freehold.tools.servers.services.loki import Loki
from freehold.tools.servers.services.notes import Notes
from freehold.tools.servers.services.osv import Osv
from freehold.tools.servers.services.prometheus import Prometheus
from freehold.tools.servers.services.service import Service

KINDS: dict[str, type[Service[Any]]] = {
    "prometheus": Prometheus,
    "loki": Loki,
    "home-assistant": HomeAssistant,
    "frigate": Frigate,
    "osv": Osv,
    "notes": Notes,
}

"""The services, by the `kind` that names each in the settings."""

from typing import Any

from freehold.tools.integrations.frigate import Frigate
from freehold.tools.integrations.home_assistant import HomeAssistant
from freehold.tools.integrations.loki import Loki
from freehold.tools.integrations.notes import NotesVault
from freehold.tools.integrations.osv import Osv
from freehold.tools.integrations.prometheus import Prometheus
from freehold.tools.integrations.service import Integration

KINDS: dict[str, type[Integration[Any]]] = {
    "prometheus": Prometheus,
    "loki": Loki,
    "home-assistant": HomeAssistant,
    "frigate": Frigate,
    "osv": Osv,
    "notes": NotesVault,
}

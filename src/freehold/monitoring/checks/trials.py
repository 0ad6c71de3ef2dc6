"""Try the connections that a change of the settings makes, with the health checks of each."""

from freehold.app import App
from freehold.configuration.sections import Key
from freehold.errors import Invalid
from freehold.monitoring.checks.check import running_checks
from freehold.monitoring.checks.context import CheckContext
from freehold.monitoring.checks.listing import features
from freehold.settings import Settings


async def try_entries(app: App, draft: Settings, keys: list[Key]) -> None:
    """Raise unless these entries work. They are tried on services of their own."""
    sections = {key.section for key in keys}
    modules = [one for one in features() if sections.intersection(getattr(one, "SECTIONS", ()))]
    if not modules:
        return
    async with CheckContext(app.home, draft, app.vault, None, is_trial=True) as context:
        chosen = [check for one in modules for check in one.checks(context) if check.entry in keys]
        async with running_checks(context, chosen, thorough=False) as tasks:
            for check, task in zip(chosen, tasks, strict=True):
                if (finding := await task) and finding.status == "fail":
                    raise Invalid(finding.detail, fields={check.field: finding.detail})

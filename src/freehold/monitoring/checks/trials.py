"""Try the connections that a change of the settings makes, with the health checks of each."""

import re

from freehold.app import App
from freehold.configuration.sections import Key
from freehold.errors import Invalid
from freehold.monitoring.checks.check import running_checks
from freehold.monitoring.checks.context import CheckContext
from freehold.monitoring.checks.listing import features
from freehold.settings import Settings

_REFUSED = re.compile(r"HTTP 40[13]\b|refused the key")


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
                    is_refused = check.secret_field and _REFUSED.search(finding.detail)
                    field = check.secret_field if is_refused else check.field
                    raise Invalid(finding.detail, fields={field: finding.detail})

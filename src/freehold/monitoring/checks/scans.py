"""Check that scans can be read in each of the household's languages."""

from collections.abc import Iterator
from functools import partial

from freehold.monitoring.checks.check import Check, CheckNote
from freehold.monitoring.checks.context import CheckContext
from freehold.reader.languages import Languages, ocr_problem


def checks(context: CheckContext) -> Iterator[Check]:
    yield Check("scans", partial(_languages, context), "See Admin > Languages.")


async def _languages(context: CheckContext) -> str:
    if problem := ocr_problem():
        raise CheckNote(problem)
    languages = await Languages(
        context.vault.database, lambda: context.settings.languages
    ).listing()
    if missing := [one for one in languages if not one.is_readable]:
        problems = (f"{one.code} cannot be read. {one.remedy or ''}".strip() for one in missing)
        raise CheckNote("; ".join(problems))
    return f"OCR is installed for {', '.join(one.code for one in languages) or 'Latin script'}"

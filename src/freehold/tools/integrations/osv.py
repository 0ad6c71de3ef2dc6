"""OSV: published advisories about open-source packages."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, Field

from freehold.ledger.events import Json
from freehold.tools.integrations.client import ServiceClient, WebIntegration, WebQuery
from freehold.tools.integrations.text import listing
from freehold.tools.servers.rest import segment

_MAX_PAGES = 10
_UNFINISHED = f"[OSV had more after {_MAX_PAGES} pages, so this is incomplete.]"
_NONE = "No known advisories."
_NAMES = "PyPI npm Go crates.io Maven NuGet RubyGems Packagist Hex Pub Debian Ubuntu Alpine"
#: OSV takes one spelling only.
_ECOSYSTEMS = {name.lower(): name for name in _NAMES.split()}
_ECOSYSTEMS |= {"pip": "PyPI", "cargo": "crates.io"}
# Python's extras and markers are no part of a name or a version.
_PINNED = re.compile(
    r"(@?[^\s@=<>~!\[]+)(?:\[[^\]]*\])?\s*(?:==|@|\s)\s*(\w[\w.:+~!-]*)\s*(?:;.*)?"
)


def _spelled(ecosystem: str) -> str:
    name, colon, release = ecosystem.partition(":")
    return _ECOSYSTEMS.get(name.lower(), name) + colon + release


def _pinned(package: str) -> str:
    if not (found := _PINNED.fullmatch(package.strip())):
        raise ValueError("write it as name@version, with one exact version")
    return f"{found[1]}@{found[2]}"


Ecosystem = Annotated[
    str,
    Field(min_length=1, max_length=100, description="PyPI, npm, Go, crates.io, Debian:12, ..."),
    AfterValidator(_spelled),
]


class _Range(BaseModel):
    type: str = ""
    events: list[dict[str, str]] = []


class _Affected(BaseModel):
    package: dict[str, str] = {}
    ranges: list[_Range] = []

    @property
    def events(self) -> list[dict[str, str]]:
        """The events of the version ranges. A commit's hash tells nobody what to install."""
        return [event for one in self.ranges if one.type != "GIT" for event in one.events]


class _Advisory(BaseModel):
    id: str
    summary: str = ""
    details: str = ""
    aliases: list[str] = []
    withdrawn: str = ""
    severity: list[dict[str, str]] = []
    database_specific: dict[str, Any] = {}
    affected: list[_Affected] = []
    references: list[dict[str, str]] = []

    @property
    def heading(self) -> str:
        rating = "withdrawn" if self.withdrawn else self.database_specific.get("severity")
        about = ", ".join(map(str, filter(None, [rating, *self.aliases[:3]])))
        return f"{self.id} ({about})" if about else self.id

    def for_package(self, ecosystem: str, name: str) -> str:
        own = (
            one
            for one in self.affected
            if _same(one.package.get("name", ""), name)
            and f"{one.package.get('ecosystem', '')}:".startswith(f"{ecosystem}:")
        )
        fixes = dict.fromkeys(e["fixed"] for one in own for e in one.events if "fixed" in e)
        fixed = f"fixed in {', '.join(fixes)}" if fixes else "no fix listed"
        return f"{self.heading}, {fixed}: {self.summary or self.details}"


class _Page(BaseModel):
    vulns: list[_Advisory] = []
    next_page_token: str = ""


class _Pages(BaseModel):
    results: list[_Page]


class Query(WebQuery):
    """List the advisories for one package, with the versions that fix them."""

    tool = "query"

    ecosystem: Ecosystem
    name: str = Field(min_length=1, max_length=300)
    version: str = Field("", max_length=100, description="Left out, all versions")

    async def run(self, client: ServiceClient) -> str:
        found, token = list[_Advisory](), ""
        for _ in range(_MAX_PAGES):
            asked = _query_body(self.ecosystem, self.name, self.version, token)
            page = await client.post(_Page, "/v1/query", asked)
            found += page.vulns
            if not (token := page.next_page_token):
                break
        found.sort(key=lambda one: one.id)
        lines = (client.short(one.for_package(self.ecosystem, self.name), 300) for one in found)
        text = listing(lines, len(found), 40, "Give a version, or a later one.")
        return f"{text}\n{_UNFINISHED}".lstrip() if token else text or _NONE


class QueryBatch(WebQuery):
    """Check up to 1,000 packages at once. Gives the ids of their advisories."""

    tool = "query_batch"

    ecosystem: Ecosystem
    packages: list[Annotated[str, Field(max_length=400), AfterValidator(_pinned)]] = Field(
        min_length=1, max_length=1000, description="Each as name@version"
    )

    async def run(self, client: ServiceClient) -> str:
        found = {package: set[str]() for package in sorted(self.packages)}
        tokens = dict.fromkeys(found, "")
        for _ in range(_MAX_PAGES):
            queries = [self._about(package, token) for package, token in tokens.items()]
            pages = (await client.post(_Pages, "/v1/querybatch", {"queries": queries})).results
            if len(pages) != len(queries):
                raise client.unrecognised()
            answered = dict(zip(tokens, pages, strict=True))
            for package, page in answered.items():
                found[package] |= {one.id for one in page.vulns}
            tokens = {p: one.next_page_token for p, one in answered.items() if one.next_page_token}
            if not tokens:
                break
        lines = [f"{package}: {_abbreviated(sorted(ids))}" for package, ids in found.items() if ids]
        if not (lines or tokens):
            return _NONE
        parts = [f"{len(lines)} of {len(found)} packages have advisories."]
        parts += [listing(lines, len(lines), 100, "Ask about fewer packages.")] if lines else []
        return "\n".join([*parts, _UNFINISHED] if tokens else parts)

    def _about(self, package: str, token: str) -> Json:
        name, _, version = package.rpartition("@")
        return _query_body(self.ecosystem, name, version, token)


class Details(WebQuery):
    """Read one advisory."""

    tool = "details"

    id: str = Field(min_length=1, max_length=100)

    async def run(self, client: ServiceClient) -> str:
        found = await client.get(_Advisory, f"/v1/vulns/{segment('id', self.id)}")
        lines = [f"{found.heading}: {found.summary}".removesuffix(": ")]
        lines += [f"Severity: {one.get('score')}" for one in found.severity[:2]]
        for one in found.affected[:10]:
            events = ", ".join(f"{what} {at}" for event in one.events for what, at in event.items())
            package = " ".join(one.package.get(key, "") for key in ("ecosystem", "name")).strip()
            if package:
                lines.append(f"Affects {package}: {events or 'no range of versions is given'}")
        if len(found.affected) > 10:
            lines.append(f"[And {len(found.affected) - 10} more packages.]")
        lines += [f"See {one['url']}" for one in found.references[:5] if "url" in one]
        short = [client.short(line, 400) for line in lines]
        return "\n".join([*short, client.short(found.details, 3000)]).rstrip()


class Osv(WebIntegration):
    actions = (Query, QueryBatch, Details)


def _query_body(ecosystem: str, name: str, version: str, token: str) -> Json:
    asked = {"package": {"name": name, "ecosystem": ecosystem}, "version": version}
    return {key: value for key, value in (asked | {"page_token": token}).items() if value}


def _same(one: str, other: str) -> bool:
    """Return whether two package names are equal, as PyPI compares them."""
    return re.sub(r"[-_.]+", "-", one).lower() == re.sub(r"[-_.]+", "-", other).lower()


def _abbreviated(ids: list[str]) -> str:
    return ", ".join(ids[:8]) + (f" and {len(ids) - 8} more" if len(ids) > 8 else "")

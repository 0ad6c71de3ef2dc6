"""Skills, their versions, and the proposals that the learning loop makes."""

import asyncio
from typing import Annotated

import sqlalchemy as sa
from fastapi import Request, Response
from pydantic import BaseModel, Field

from freehold.app import App
from freehold.errors import Conflict, Invalid, NotFound, TooLarge
from freehold.labels import DataClass, Labels
from freehold.learning import proposals
from freehold.learning.proposals import SkillProposal, Verdict
from freehold.runs.decisions import Principal
from freehold.server import uploads
from freehold.server.api.chats import Started, labels_of_chat
from freehold.server.downloads import disposition
from freehold.server.inputs import Cursor, Id, Input, Title
from freehold.server.requests import AppDep, Caller, RunStarter, new_router
from freehold.skills import format, personal
from freehold.skills.personal import Version
from freehold.skills.skills import Skill
from freehold.store.schema import Page

router = new_router("/api", "skills")


class SkillView(BaseModel):
    name: str
    description: str
    #: None for a shared or built-in skill.
    version: Version | None
    text: str
    files: list[str]


class SkillList(Page[SkillView]):
    #: For an admin: what is wrong with shared skills that cannot be used.
    problems: list[str]


class SkillInput(Input):
    text: Annotated[str, Field(max_length=format.MAX_CHARACTERS)]
    #: The id of the version to replace. If the text has another name, the skill is renamed.
    base: Title | None = None
    #: The shared skill whose files a new skill copies. The default is the one of the same name.
    copy_of: Title | None = None
    data_class: DataClass = "private"


class ProposalVerdict(Input):
    verdict: Verdict
    digest: Title


def _view(skill: Skill) -> SkillView:
    text = skill.text
    return SkillView(
        name=text.name,
        description=text.description,
        version=skill.version,
        text=text.whole,
        files=skill.paths,
    )


def _get(tx: sa.Connection, app: App, person: Principal, name: str) -> Skill:
    if found := app.skills.of(tx, person.account, person.classes).get(name):
        return found
    raise NotFound("There is no such skill.")


def _shared(tx: sa.Connection, app: App, person: Principal) -> dict[str, Skill]:
    return app.skills.of(tx, person.account, classes=())


def _class_of(tx: sa.Connection, app: App, person: Principal, proposal: SkillProposal) -> DataClass:
    return labels_of_chat(tx, app, person, proposal.id).data_class


@router.get("/skills")
async def list_skills(person: Caller, app: AppDep, version: Cursor = None) -> SkillList:
    """List skills. With `version`, list only the skill that has the version with that id."""

    def read(tx: sa.Connection) -> SkillList:
        skills = list(app.skills.of(tx, person.account, person.classes).values())
        if version:
            wanted = personal.by_id(tx, person.account, version)
            skills = [
                one for one in skills if one.version and wanted and one.text.name == wanted.name
            ]
        problems = app.skills.shared()[1] if person.account.admin else []
        return SkillList(items=[*map(_view, skills)], problems=problems)

    return await app.database.read(read)


@router.post("/skills")
async def save_skill(given: SkillInput, person: Caller, app: AppDep) -> Version:
    """Save a skill. The status is 409 if `base` is outdated, or the name is another skill's."""

    def save(tx: sa.Connection) -> Version:
        text, shared = format.parse(given.text), _shared(tx, app, person)
        labels, source, files = Labels(data_class=given.data_class), "written", None
        if last := given.base and personal.by_id(tx, person.account, given.base):
            # An edit keeps its class, unless it names a higher one.
            named = given.data_class if "data_class" in given.model_fields_set else "public"
            labels = Labels(data_class=named, untrusted=last.untrusted)
            if last.name != text.name:
                source = f"renamed from {last.name}"
                if text.name in shared:
                    raise Conflict(f"A shared skill is already named {text.name}.")
        elif original := shared.get(given.copy_of or text.name):
            files = original.files
        elif given.copy_of:
            raise NotFound(f"There is no shared skill {given.copy_of}.")
        return personal.save(tx, person.account, text, labels, source, base=given.base, given=files)

    person.require_human()
    return await app.database.write(save)


@router.post("/skills/import", openapi_extra=uploads.documented("name", "replace"))
async def import_skill(request: Request, person: Caller, app: AppDep) -> Version:
    """Import a SKILL.md, or a zip of a skill's folder.

    409 if its name is taken. Then give it another `name`, or set `replace` to `true`.
    """
    person.require_human()
    async with uploads.received(request) as (upload, form):
        if len(content := await upload.read(format.MAX_BYTES + 1)) > format.MAX_BYTES:
            raise TooLarge(f"A skill has at most {format.MAX_BYTES >> 20} MiB.")
        name, replace = str(form.get("name", "")), str(form.get("replace", "false")).lower()
    if replace not in ("true", "false"):
        raise Invalid("replace: it is true or false.")
    text, files = await asyncio.to_thread(format.unpack, content)
    text = format.renamed(text, name or text.name)

    def save(tx: sa.Connection) -> Version:
        last = personal.current(tx, person.account).get(text.name)
        if last and replace != "true":
            raise Conflict(
                f"You already have a skill named {text.name}. Give the imported one another "
                "name, or replace yours, which is then kept as an earlier version."
            )
        if text.name in _shared(tx, app, person) and replace != "true":
            raise Conflict(
                f"A shared skill is already named {text.name}. Give the imported one another "
                "name, or replace the shared one for yourself."
            )
        labels, base = Labels(data_class="private", untrusted=True), last.id if last else None
        return personal.save(tx, person.account, text, labels, "imported", base=base, given=files)

    return await app.database.write(save)


@router.get("/skills/{name}")
async def get_skill(name: Id, person: Caller, app: AppDep) -> SkillView:
    return await app.database.read(lambda tx: _view(_get(tx, app, person, name)))


@router.get("/skills/{name}/export")
async def export_skill(name: Id, person: Caller, app: AppDep) -> Response:
    def pack(tx: sa.Connection) -> bytes:
        skill = _get(tx, app, person, name)
        return format.pack(skill.text, skill.files)

    content = await app.database.read(pack)
    return Response(content, headers=disposition(f"{name}.zip"), media_type="application/zip")


@router.get("/skills/{name}/versions")
async def list_versions(name: Id, person: Caller, app: AppDep) -> Page[Version]:
    found = await app.database.read(personal.history, person.account, name)
    return Page(items=[version for version in found if version.data_class in person.classes])


@router.post("/skills/{name}/versions/{seq}/restore")
async def restore_version(name: Id, seq: int, person: Caller, app: AppDep) -> Version:
    """Restore an earlier version of a skill, as a new version."""

    def restore(tx: sa.Connection) -> Version:
        found = personal.history(tx, person.account, name)
        old = next((version for version in found if version.number == seq), None)
        if old is None or old.data_class not in person.classes:
            raise NotFound("There is no such version.")
        # The restored version keeps the name that the skill has now.
        text, source = format.renamed(format.parse(old.text), name), f"version {seq}"
        return personal.save(
            tx, person.account, text, old.labels, source, base=found[0].id, given=old
        )

    person.require_human()
    return await app.database.write(restore)


@router.delete("/skills/{name}", status_code=204)
async def delete_skill(name: Id, person: Caller, app: AppDep) -> None:
    """Delete a skill with all its versions."""
    person.require_human()
    deleted = await app.database.write(personal.delete, person.account, name)
    await asyncio.to_thread(app.skills.drop, deleted)


@router.post("/chats/{id}/learn")
async def review_chat(id: Id, person: RunStarter, app: AppDep) -> Started:
    """Start a review of the chat, which proposes a skill or says that there is nothing to keep."""
    person.require_human()
    return Started(run_id=await app.database.write(app.reviews.start, person, id))


@router.get("/proposals")
async def list_proposals(person: Caller, app: AppDep) -> Page[SkillProposal]:
    """List the proposed skills that wait for the caller's verdict."""

    def read(tx: sa.Connection) -> list[SkillProposal]:
        pending = proposals.listed(tx, person.account, state="pending")
        return [one for one in pending if _class_of(tx, app, person, one) in person.classes]

    person.require_human()
    return Page(items=await app.database.read(read))


@router.get("/proposals/{id}")
async def get_proposal(id: Id, person: Caller, app: AppDep) -> SkillProposal:
    person.require_human()
    found = await app.database.read(proposals.get, person.account, id)
    person.require_visible(await app.database.read(_class_of, app, person, found))
    return found


@router.post("/proposals/{id}")
async def settle_proposal(
    id: Id, given: ProposalVerdict, person: Caller, app: AppDep
) -> SkillProposal:
    """Approve or reject a proposal. The status is 409 if it or its skill has changed since."""
    said = given.verdict.capitalize()
    await get_proposal(id, person, app)
    await app.database.write(
        app.reviews.proposals.settle, person, id, given.verdict, given.digest, said
    )
    return await get_proposal(id, person, app)

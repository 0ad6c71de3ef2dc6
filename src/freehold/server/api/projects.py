"""Routes for projects, which give several chats the same instructions and files."""

from typing import Annotated

from pydantic import Field

from freehold.runs import projects
from freehold.runs.projects import Project
from freehold.server.inputs import Change, Id, Name, Title
from freehold.server.requests import AppDep, Caller, new_router
from freehold.store.schema import Page

router = new_router("/api/projects", "chats")


class ProjectChange(Change):
    name: Title = "Untitled"
    instructions: Annotated[str, Field(max_length=20_000)] = ""
    files: list[Name] = Field([], max_length=100)


class NewProject(ProjectChange):
    name: Title


@router.post("")
async def create_project(given: NewProject, person: Caller, app: AppDep) -> Project:
    if given.files:
        person.account.require("library")
    project_id = await app.database.write(projects.create, person.account.id, **given.changes)
    return await get_project(project_id, person, app)


@router.get("")
async def list_projects(person: Caller, app: AppDep) -> Page[Project]:
    return Page(items=await app.database.read(projects.list_projects, person.account.id))


@router.get("/{id}")
async def get_project(id: Id, person: Caller, app: AppDep) -> Project:
    return await app.database.read(projects.get, person.account.id, id)


@router.patch("/{id}")
async def change_project(id: Id, given: ProjectChange, person: Caller, app: AppDep) -> Project:
    if {*given.files} - {file.id for file in (await get_project(id, person, app)).files}:
        person.account.require("library")
    return await app.database.write(projects.change, person.account.id, id, **given.changes)


@router.delete("/{id}", status_code=204)
async def delete_project(id: Id, person: Caller, app: AppDep) -> None:
    """Delete a project and its workspace. Its chats stay, each with its own files."""
    await app.moving.delete_project(person.account.id, id)

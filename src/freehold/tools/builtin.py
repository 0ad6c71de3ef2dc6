"""The tools that ship with Freehold."""

from freehold.tools import browser, documents, images, research
from freehold.tools.activity import Activity
from freehold.tools.ask import AskUser
from freehold.tools.consult import Consult
from freehold.tools.delegate import Collect, Delegate
from freehold.tools.escalate import Escalate
from freehold.tools.files import EditFile, WriteFile
from freehold.tools.history import History
from freehold.tools.library import LibraryTool
from freehold.tools.plan import Plan
from freehold.tools.python import Python
from freehold.tools.read_file import ReadFile
from freehold.tools.remind import Remind
from freehold.tools.schedule import ProposeSchedule
from freehold.tools.shell import CheckCommand, Shell, StopCommand
from freehold.tools.stores import Recall, Remember, Search, UseSkill
from freehold.tools.tool import Tool

_ALL: list[type[Tool]] = [
    Shell,
    Python,
    CheckCommand,
    StopCommand,
    ReadFile,
    WriteFile,
    EditFile,
    AskUser,
    History,
    LibraryTool,
    Delegate,
    Collect,
    Consult,
    Escalate,
    Search,
    Recall,
    Remember,
    UseSkill,
    Remind,
    ProposeSchedule,
    Plan,
    Activity,
    *research.TOOLS,
    *browser.TOOLS,
    *documents.TOOLS,
    *images.TOOLS,
]

BUILT_IN = {tool.name: tool for tool in _ALL}

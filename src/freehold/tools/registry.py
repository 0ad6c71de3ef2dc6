"""The tools that ship with Freehold."""

from freehold.tools.builtin import browser, documents, images, research
from freehold.tools.builtin.activity import Activity
from freehold.tools.builtin.ask import AskUser
from freehold.tools.builtin.consult import Consult
from freehold.tools.builtin.delegate import Collect, Delegate
from freehold.tools.builtin.escalate import Escalate
from freehold.tools.builtin.files import EditFile, WriteFile
from freehold.tools.builtin.history import History
from freehold.tools.builtin.library import LibraryTool
from freehold.tools.builtin.plan import Plan
from freehold.tools.builtin.python import Python
from freehold.tools.builtin.read_file import ReadFile
from freehold.tools.builtin.remind import Remind
from freehold.tools.builtin.schedule import ProposeSchedule
from freehold.tools.builtin.shell import CheckCommand, Shell, StopCommand
from freehold.tools.builtin.stores import Recall, Remember, Search, UseSkill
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

"""Mount Python, the document kit and brand packs in sandboxes, and run the kit's commands."""

import asyncio
import shutil
import sys
import tempfile
from collections.abc import Collection
from dataclasses import replace
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path

from pydantic import BaseModel, ValidationError

from freehold.errors import FreeholdError, Invalid, TooLarge
from freehold.reader import parsers
from freehold.settings.abilities import DocumentSettings
from freehold.skills import brands
from freehold.workspace import mounts
from freehold.workspace.files import Workspace
from freehold.workspace.sandbox import PATH, Launch, Sandbox, kill, read_tail

GRANT = "documents"

_KIT = "/toolchain/dockit"
#: The kit reads scans with the same OCR as the reader.
_PARSERS = "/toolchain/freehold_parsers"
_LIBRARIES = ("pptx", "docx", "openpyxl", "matplotlib", "reportlab", "rapidocr")
_CONFIGURATION = ("/etc/fonts", "/etc/libreoffice", "/var/cache/fontconfig")
_KIT_ENVIRONMENT = {"PYTHONPATH": str(Path(_KIT).parent), "FONTCONFIG_FILE": f"{_KIT}/fonts.conf"}
_ENVIRONMENT = {
    "PATH": f"{Path(sys.executable).parent}:{PATH}",
    "MPLCONFIGDIR": "/tmp/matplotlib",
    "ORT_DISABLE_TELEMETRY": "1",
    # Each thread reserves memory, which on a machine with many cores passes the sandbox's limit.
    "OPENBLAS_NUM_THREADS": "1",
}
_MAX_OUTPUT = 1 << 20


class ToolchainReport(BaseModel):
    """The kit's report on a file. Its paths are relative to the workspace."""

    file: str
    pages: int
    pictures: list[str]
    overviews: list[str]
    problems: list[str]
    remarks: list[str]


class Toolchain:
    def __init__(self, home: Path, settings: DocumentSettings, sandbox: Sandbox) -> None:
        self.settings = settings
        self._home, self._sandbox = home, sandbox
        self._slots = asyncio.Semaphore(settings.at_once)

    @property
    def names(self) -> list[str]:
        return [*brands.packs(self._home)]

    def packs(self, grants: Collection[str]) -> dict[str, Path]:
        return brands.granted(self._home, grants)

    def equip(self, launch: Launch, grants: Collection[str]) -> Launch:
        """Add Python to a sandbox, with the brand packs and the kit if the grants allow them."""
        packs = {f"{brands.MOUNT}/{name}": str(path) for name, path in self.packs(grants).items()}
        binds = {**launch.binds, **packs}
        readable = [*launch.readable, *self._python]
        environment = {**_ENVIRONMENT, **launch.environment}
        if GRANT in grants:
            binds[_KIT] = str(Path(__file__).with_name("dockit"))
            binds[_PARSERS] = str(Path(parsers.__file__).parent)
            readable += _CONFIGURATION
            environment = _KIT_ENVIRONMENT | environment
        return replace(launch, binds=binds, readable=readable, environment=environment)

    async def run(
        self, workspace: Workspace, grants: Collection[str], *arguments: str
    ) -> ToolchainReport:
        output = await self._run(workspace, grants, "--json", *arguments)
        try:
            return ToolchainReport.model_validate_json(output)
        except ValidationError as error:
            raise FreeholdError("The document toolchain gave no usable report.") from error

    async def check(self) -> str | None:
        """Make and render a deck, in the built-in theme and then in each pack's."""
        packs = brands.packs(self._home)
        installed = shutil.which("soffice") and all(map(find_spec, _LIBRARIES))
        if not (installed or packs or self.settings.model_fields_set):
            return None
        with tempfile.TemporaryDirectory() as folder:
            workspace = Workspace(Path(folder))
            workspace.write("trial.md", b"# Trial\n\n## Slide\n\n- Text\n")
            for name in ("", *packs):
                arguments = "deck", f"--template={name}", "trial.md"
                report = await self.run(workspace, [GRANT, f"assets:{name}"], *arguments)
                if report.problems:
                    raise FreeholdError(f"{name or 'The built-in theme'}: {report.problems[0]}")
            await self._run(workspace, [GRANT], "programs")
        return f"a deck was made and rendered; brand packs: {', '.join(packs) or 'none'}"

    @cached_property
    def _python(self) -> list[str]:
        return mounts.of_program(sys.executable)[1]

    async def _run(self, workspace: Workspace, grants: Collection[str], *arguments: str) -> bytes:
        if not all(map(find_spec, _LIBRARIES)):
            raise FreeholdError(
                "The document libraries are not installed. Run scripts/run, which installs them."
            )
        # With -P, a pptx.py in the workspace does not hide the library.
        launch = Launch([sys.executable, "-P", "-m", "dockit", *arguments], keeps_stdin_open=True)
        async with self._slots:
            process = await self._sandbox.start(workspace, self.equip(launch, grants))
            assert process.stdin
            process.stdin.close()
            try:
                async with asyncio.timeout(self.settings.seconds):
                    output, errors = await asyncio.gather(
                        read_tail(process.stdout, _MAX_OUTPUT),
                        read_tail(process.stderr, _MAX_OUTPUT),
                    )
                    await process.wait()
            except TimeoutError:
                raise TooLarge(
                    f"It took over {self.settings.seconds:g} seconds (documents.seconds)."
                ) from None
            finally:
                if process.returncode is None:
                    kill(process)
                    await process.wait()
        if process.returncode:
            last = errors.decode(errors="replace").strip().rpartition("\n")[2]
            raise Invalid(last[:2000] or "The document toolchain crashed, or ran out of memory.")
        return output

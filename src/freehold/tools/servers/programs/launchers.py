"""Read a command of `npx` or `uvx` as what to install, and what to run afterwards."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from freehold.errors import Invalid

Launcher = Literal["npx", "uvx"]

#: These options only say how to go about installing, which Freehold decides.
_IGNORED = {
    "npx": ("-y", "--yes", "-q", "--quiet", "--silent", "--prefer-online", "--prefer-offline"),
    "uvx": ("-q", "--quiet", "--refresh", "-n", "--no-cache", "--isolated", "--native-tls"),
}
#: These options have a value, and are passed to the installer.
_PASSED_ON = {
    "npx": ("--registry",),
    "uvx": (
        *("--with", "-w", "--python", "-p", "--prerelease"),
        *("--index", "--default-index", "--index-url", "--extra-index-url"),
    ),
}
#: These options name the package, and then the first argument is the program's name.
_PACKAGE = {"npx": ("-p", "--package"), "uvx": ("--from",)}
#: A login here would be stored, shown and logged as it is, and the package's code could read it.
_LOGIN = re.compile(r"(?i)https?://[^/\s]*@")


@dataclass(frozen=True)
class PackageCommand:
    launcher: Launcher
    packages: Sequence[str]
    options: Sequence[str]
    #: The program's name, if the command gives it apart from the package's.
    program: str | None
    arguments: Sequence[str]

    @property
    def title(self) -> str:
        return ", ".join(self.packages)

    @property
    def short_name(self) -> str:
        """The first package's name, without its scope, its extras and its version."""
        name = re.sub("^@[^/]*/", "", self.packages[0])
        return re.split(r"[@\[<>=!~ ]", name)[0].rpartition("/")[2].removesuffix(".git")


def parse(command: Sequence[str]) -> PackageCommand | None:
    """Return what a command installs and runs, or None if it is of no launcher."""
    if command[0] not in _PACKAGE:
        return None
    launcher: Launcher = "npx" if command[0] == "npx" else "uvx"
    words, packages, options = [*command[1:]], list[str](), list[str]()
    while words and words[0].startswith("-"):
        option, has_value, value = words.pop(0).partition("=")
        if option == "--":
            break
        if option in _IGNORED[launcher]:
            continue
        if option not in (*_PACKAGE[launcher], *_PASSED_ON[launcher]):
            raise Invalid(f"Freehold does not know the option {option} of {launcher}. Remove it.")
        if not has_value:
            value = words.pop(0) if words else ""
        if option in _PACKAGE[launcher]:
            packages.append(value)
        else:
            options += [option, value]
    if not words:
        raise Invalid(f"The arguments of {launcher} name no package to run.")
    first, *arguments = words
    if any(map(_LOGIN.search, [*(packages or [first]), *options])):
        raise Invalid(
            "Take the login out of the package's or the registry's address. Freehold cannot "
            "install from a place that needs one."
        )
    for package in packages or [first]:
        if not package or package.startswith(("/", ".", "~", "-", "file:")):
            raise Invalid(
                f"{launcher} can install only a published package here. For a server in a folder, "
                "install it there yourself, and give its program as the command."
            )
    return PackageCommand(
        launcher, packages or [first], options, first if packages else None, arguments
    )

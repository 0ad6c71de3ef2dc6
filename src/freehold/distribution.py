"""The system packages that Freehold needs, as each Linux distribution names them.

`scripts/install.sh` runs this file before anything is installed, so it imports only the standard
library. It prints the command that installs the needs which it is given.
"""

import shutil
import sys

#: Each package manager, with the words that make it install.
_MANAGERS = {"apt": "install", "dnf": "install", "pacman": "-S --needed"}
#: For each need, its packages under apt, dnf and pacman. Other needs have one name everywhere.
_PACKAGES = {
    "libgomp": ("libgomp1", "libgomp", "gcc-libs"),
    "libatomic": ("libatomic1", "libatomic", "gcc-libs"),
    "venv": ("python3-venv ca-certificates", "python3", "python"),
    "chromium": ("chromium fonts-dejavu-core", "chromium dejavu-sans-fonts", "chromium ttf-dejavu"),
    "fonts": ("fonts-liberation", "liberation-fonts", "ttf-liberation"),
    "libreoffice": (
        "libreoffice-calc libreoffice-impress libreoffice-writer",
        "libreoffice-calc libreoffice-impress libreoffice-writer",
        "libreoffice-fresh",
    ),
    "tesseract": ("tesseract-ocr", "tesseract", "tesseract tesseract-data-eng"),
    "tesseract-language": ("tesseract-ocr-{}", "tesseract-langpack-{}", "tesseract-data-{}"),
    "ssh": ("openssh-server openssh-client", "openssh-server openssh-clients", "openssh"),
}


def install_command(*needs: str) -> str:
    """Return the command that installs these needs here. Write `tesseract-language:rus` for one."""
    manager = next(filter(shutil.which, _MANAGERS), "apt")
    packages = []
    for need in needs:
        name, _, variant = need.partition(":")
        names = _PACKAGES[name][list(_MANAGERS).index(manager)] if name in _PACKAGES else name
        packages += names.format(variant).split()
    return " ".join([manager, _MANAGERS[manager], *dict.fromkeys(packages)])


if __name__ == "__main__":
    print(install_command(*sys.argv[1:]))

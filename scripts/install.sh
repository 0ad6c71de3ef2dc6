# Sourced by the other scripts: functions that install what is missing, saying so first.

say() { printf '%s\n' "$*" >&2; }

as_root() { if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi; }

# system_packages NEED... (src/freehold/distribution.py has each distribution's names for them)
system_packages() {
  local manager words
  if ! command -v python3 >/dev/null; then
    say "Install Python 3 with the system's package manager first."
    return 1
  fi
  read -r manager words < <(python3 -I src/freehold/distribution.py "$@")
  if ! command -v "$manager" >/dev/null; then
    say "Found none of apt, dnf and pacman. Install these yourself: $*"
    return 1
  fi
  say "Installing with the system's package manager: $manager $words"
  case $manager in
    apt)
      as_root apt-get update -qq &&
        as_root env DEBIAN_FRONTEND=noninteractive apt-get -y -qq --no-install-recommends $words
      ;;
    dnf) as_root dnf -y $words ;;
    pacman) as_root pacman --noconfirm $words ;;
  esac >&2
}

# Some wheels link to libraries that a minimal Debian or Ubuntu lacks.
has_library() { python3 -c "import ctypes; ctypes.CDLL('$1')" 2>/dev/null; }

# On Ubuntu and its relatives the package of Chromium is a snap, which cannot run in the sandbox.
# A fresh Ubuntu has no lists of packages to ask.
chromium_is_a_snap() {
  grep -qsx ID=ubuntu /etc/os-release ||
    [[ $(apt-cache depends chromium-browser 2>/dev/null) == *snapd* ]]
}

# Prints what the browser, OCR and the document toolchain lack.
missing_for_extras() {
  command -v chromium chromium-browser google-chrome >/dev/null || chromium_is_a_snap ||
    echo chromium
  has_library libatomic.so.1 || echo libatomic
  command -v tesseract >/dev/null || echo tesseract
  command -v dot >/dev/null || echo graphviz
  compgen -G "/usr/share/fonts/liberation*" >/dev/null ||
    [ -d /usr/share/fonts/truetype/liberation ] || echo fonts
  for part in impress writer calc; do
    compgen -G "/usr/lib*/libreoffice/program/s$part" >/dev/null || echo libreoffice
  done
}

# Where the system has only the snap, Playwright fetches a Chromium into .venv.
chromium_in_place_of_the_snap() {
  if chromium_is_a_snap && ! command -v google-chrome >/dev/null; then
    say "Installing Chromium with Playwright, since this system's own is a snap."
    PLAYWRIGHT_BROWSERS_PATH=0 .venv/bin/playwright install --with-deps --no-shell chromium >&2
  fi
}

# Ubuntu 24.04 and later let a program make user namespaces only if an AppArmor profile allows it.
allow_the_sandbox() {
  local answer restricted=/proc/sys/kernel/apparmor_restrict_unprivileged_userns
  [ "$(cat $restricted 2>/dev/null)" = 1 ] && [ ! -e /etc/apparmor.d/bwrap ] || return 0
  bwrap --unshare-user --unshare-net --ro-bind / / true 2>/dev/null && return 0
  say "AppArmor keeps bubblewrap from making a sandbox. deploy/apparmor/bwrap would allow that."
  [ -t 0 ] && read -r -p "Install that profile? [Y/n] " answer && [[ $answer != [nN]* ]] &&
    as_root cp deploy/apparmor/bwrap /etc/apparmor.d/ && as_root systemctl reload apparmor
}

install_uv() {
  PATH="$PATH:$PWD/.tools/bin"
  if ! command -v uv >/dev/null; then
    # Debian ships Python without the part that makes virtual environments.
    python3 -c 'import ensurepip' 2>/dev/null || system_packages venv
    say "Installing uv into .tools"
    python3 -m venv .tools
    .tools/bin/pip install --quiet --disable-pip-version-check uv >&2
  fi
}

# python_environment UV_SYNC_OPTION...
python_environment() {
  install_uv
  [ -d .venv ] || say "Installing Freehold into .venv. This takes a minute the first time."
  # uv takes a Python that pyproject.toml allows, and downloads one if the machine has none.
  UV_PROJECT_ENVIRONMENT=.venv uv sync --quiet --frozen "$@"
  # uv compiles only the dependencies, and some machines keep Python from saving bytecode itself.
  .venv/bin/python -m compileall -q src >&2 || true
}

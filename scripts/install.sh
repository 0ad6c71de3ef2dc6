# Sourced by the other scripts: functions that install what is missing, saying so first.

say() { printf '%s\n' "$*" >&2; }

# system_packages PACKAGE... (Debian's names; bubblewrap has the same one everywhere)
system_packages() {
  local as_root=()
  [ "$(id -u)" = 0 ] || as_root=(sudo)
  say "Installing with the system's package manager: $*"
  if command -v apt-get >/dev/null; then
    "${as_root[@]}" apt-get update -qq &&
      "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends "$@"
  elif command -v dnf >/dev/null; then
    "${as_root[@]}" dnf install -y "$@"
  elif command -v pacman >/dev/null; then
    "${as_root[@]}" pacman -S --needed --noconfirm "$@"
  else
    say "Found no package manager that this script knows."
    return 1
  fi >&2
}

# Some wheels link to libraries that a minimal Debian or Ubuntu lacks.
has_library() { python3 -c "import ctypes; ctypes.CDLL('$1')" 2>/dev/null; }

# Prints the packages that the browser, OCR and the document toolchain lack.
missing_for_extras() {
  command -v chromium >/dev/null || echo chromium fonts-dejavu-core
  has_library libatomic.so.1 || echo libatomic1
  command -v tesseract >/dev/null || echo tesseract-ocr
  command -v dot >/dev/null || echo graphviz
  [ -d /usr/share/fonts/truetype/liberation ] || echo fonts-liberation
  for part in impress writer calc; do
    [ -e "/usr/lib/libreoffice/program/s$part" ] || echo "libreoffice-$part"
  done
}

install_uv() {
  PATH="$PATH:$PWD/.tools/bin"
  if ! command -v uv >/dev/null; then
    # Debian ships Python without the part that makes virtual environments.
    python3 -c 'import ensurepip' 2>/dev/null || system_packages python3-venv ca-certificates
    say "Installing uv into .tools"
    python3 -m venv .tools
    .tools/bin/pip install --quiet --disable-pip-version-check uv >&2
  fi
}

# python_environment UV_SYNC_OPTION...
python_environment() {
  install_uv
  [ -d .venv ] || say "Installing Freehold into .venv. This takes a minute the first time."
  UV_PROJECT_ENVIRONMENT=.venv uv sync --quiet --frozen "$@"
  # uv compiles only the dependencies, and some machines keep Python from saving bytecode itself.
  .venv/bin/python -m compileall -q src >&2 || true
}

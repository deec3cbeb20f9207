#!/bin/sh
# Usage: install.sh REQUIREMENTS_FILE VENV [PYTHON]
# Installs the pinned wheels and this checkout into the virtual environment VENV. Does nothing if it is up to date.
set -eu
cd "$(dirname "$0")/.."
requirements=$1 venv=$2 python=${3:-}
checkout=$(pwd -P)
stamp=$venv/installed-$requirements
checksum=$({ echo "$checkout"; cat "$requirements" pyproject.toml; } | cksum)

# Install the pinned uv into .tools with the machine's pip, whatever its Python version.
install_uv() {
    pin=$(grep '^uv==' requirements-dev.txt)
    # Outside the checkout, where pyenv would insist on the version in .python-version.
    cd /
    if ! python3 -m pip --version >/dev/null 2>&1; then
        command -v apt-get >/dev/null || { echo "Install uv (https://docs.astral.sh/uv/) or pip." >&2; exit 1; }
        sudo=
        [ "$(id -u)" = 0 ] || sudo=sudo
        echo "Installing the system package python3-pip with ${sudo:+sudo }apt-get"
        $sudo apt-get update -qq </dev/null
        $sudo env DEBIAN_FRONTEND=noninteractive NEEDRESTART_MODE=l \
            apt-get install -qq --no-install-recommends python3-pip </dev/null
    fi
    echo "Installing $pin into .tools"
    python3 -m pip install -qq --disable-pip-version-check --only-binary :all: --target "$checkout/.tools" "$pin"
    cd "$checkout"
}

has_supported_venv() {
    "$venv/bin/python" -c 'import sys; sys.exit(sys.version_info < (3, 14))' 2>/dev/null
}

[ -z "$python" ] && has_supported_venv && [ "$(cat "$stamp" 2>/dev/null)" = "$checksum" ] && exit

PATH=$PATH:$checkout/.tools/bin
# Not in the home directory, which a service that runs as another user may be unable to read.
export UV_PYTHON_INSTALL_DIR="${UV_PYTHON_INSTALL_DIR:-$checkout/.tools/python}"
(uv --version) >/dev/null 2>&1 || install_uv

if [ -n "$python" ]; then
    # uv downloads the requested version if the machine lacks it.
    requested=$(uv run --quiet --no-project --isolated --python "$python" python --version)
    [ "$("$venv/bin/python" --version 2>/dev/null)" = "$requested" ] || uv venv --quiet --clear --python "$python" "$venv"
elif ! has_supported_venv; then
    # The version in .python-version or, if it is neither installed nor downloadable, any supported one.
    uv venv --quiet --clear "$venv" || uv venv --quiet --clear --python '>=3.14' "$venv"
fi
[ "$(cat "$stamp" 2>/dev/null)" = "$checksum" ] && exit

echo "Installing the Python packages in $requirements into $venv"
# Dependencies are resolved too: the pins omit the CUDA libraries, which only some builds of torch need.
uv pip install --quiet --python "$venv" --only-binary :all: --compile-bytecode --requirement "$requirements" --editable .
echo "$checksum" >"$stamp"

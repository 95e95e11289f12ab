# Sourced: installs this checkout into its own .venv, with the extras named in $extras, and puts that on the PATH.
checkout=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv=$checkout/.venv
installed=$venv/installed-${extras:-base}

if [ ! "$installed" -nt "$checkout/pyproject.toml" ]; then
  if [ ! -x "$venv/bin/pip" ]; then
    for python in python3 python3.13 python3.12 python3.11 python ''; do
      [ -n "$python" ] || { echo "Error: mlseg needs Python 3.11 or later" >&2; exit 1; }
      "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2> /dev/null && break
    done
    "$python" -m venv "$venv"
  fi
  echo "Installing mlseg into $venv" >&2
  "$venv/bin/python" -m pip install --quiet --editable "$checkout${extras:+[$extras]}" >&2
  touch "$installed"
fi
export PATH=$venv/bin:$PATH

# Sourced: installs this checkout into its own .venv, with the extras named in $extras, and puts that on the PATH.
checkout=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv=$checkout/.venv
installed=$venv/installed-${extras:-base}

if [ ! "$installed" -nt "$checkout/pyproject.toml" ]; then
  if [ ! -x "$venv/bin/pip" ]; then
    python=python$(cat "$checkout/.python-version")
    type -P "$python" > /dev/null || { echo "Error: mlseg needs $python, which is not on the PATH" >&2; exit 1; }
    "$python" -m venv "$venv"
  fi
  echo "Installing mlseg into $venv" >&2
  "$venv/bin/python" -m pip install --quiet --no-compile --editable "$checkout${extras:+[$extras]}" >&2
  # This takes a fraction of pip's time, since it uses every core and leaves out the libraries' own tests.
  # As with pip, a file that does not compile is no error until it is imported.
  "$venv/bin/python" -m compileall -qq -j 0 -x '/tests/' "$venv/lib" "$checkout/mlseg" || true
  touch "$installed"
fi
export PATH=$venv/bin:$PATH

import re
import shlex
import sysconfig
from pathlib import Path

from mlseg.runtime.errors import MlsegError
from mlseg.runtime.output import Output
from mlseg.runtime.settings import bundled
from mlseg.runtime.stage import stage

_FIND_RECIPES = re.compile(r"^recipes=.*", re.MULTILINE)


@stage(writes="folder", always_runs=True)
def recipe(name: str, folder: Path) -> str:
    """Copy the recipe NAME, with the shared steps and configs, into FOLDER, to be edited and run as FOLDER/run.sh.

    NAME is custom, for your own recordings; demo, which needs no data; or a public corpus such as an4.

    Example:
      mlseg recipe demo demo && demo/run.sh
      mlseg recipe custom mine && mine/run.sh --train recordings --work work
    """
    recipes, conf = bundled("recipes"), bundled("conf")
    names = sorted(script.parent.name for script in recipes.glob("*/run.sh"))
    if name not in names:
        raise MlsegError(f"there is no recipe called {name}; choose from {', '.join(names)}")
    script = recipes / name / "run.sh"
    # The copy finds this mlseg even when its environment is not active.
    set_up = f"PATH=$PATH:{shlex.quote(sysconfig.get_path('scripts'))}\n"
    set_up += 'recipes=$(cd "$(dirname "${BASH_SOURCE[0]:-.}")/recipes" && pwd)'
    with Output(folder, "recipe", None) as output:
        for file in [*recipes.glob("*"), *script.parent.glob("*"), *conf.rglob("*")]:
            if file.is_file() and file != script:
                output.path(file.relative_to(recipes.parent).as_posix()).write_bytes(file.read_bytes())
        output.write_text("run.sh", _FIND_RECIPES.sub(lambda _: set_up, script.read_text("utf-8")))
        output.path("run.sh").chmod(0o755)
    return f"Now run {shlex.quote(str(folder.absolute() / 'run.sh'))}; with --help it lists its options."

import json as json_format
from pathlib import Path
from typing import Annotated, Any

import yaml

from mlseg.report.description import describe
from mlseg.runtime.stage import stage


class Description(dict[str, Any]):
    """Facts by name, which print as YAML or as JSON."""

    as_json = False

    def __str__(self) -> str:
        if self.as_json:
            return json_format.dumps(self, indent=2)
        return yaml.safe_dump(dict(self), sort_keys=False, allow_unicode=True).rstrip()


@stage()
def info(path: Path, *, json: Annotated[bool, "Print JSON."] = False) -> Description:
    """Describe PATH: a model, a graph, a Kaldi archive (.ark) or its index (.scp). A folder stands for its main file.

    A model and a graph go together if they show the same `tree`. All of the file is read, so damage is found.

    Example:
      mlseg info exp/segmental --json
      mlseg info exp/graph
      mlseg info data/train/feats.scp
    """
    description = Description(describe(path))
    description.as_json = json
    return description

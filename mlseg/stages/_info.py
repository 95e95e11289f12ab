import json as json_format
from pathlib import Path
from typing import Annotated, Any

import yaml

from mlseg.model.model import read_model
from mlseg.model.summary import summarise
from mlseg.runtime.stage import stage


class Description(dict[str, Any]):
    """Facts by name, which print as YAML or as JSON."""

    as_json = False

    def __str__(self) -> str:
        if self.as_json:
            return json_format.dumps(self, indent=2)
        return yaml.safe_dump(dict(self), sort_keys=False, allow_unicode=True).rstrip()


@stage
def info(model: Path, *, json: Annotated[bool, "Print JSON."] = False) -> Description:
    """Describe MODEL: its sizes, weights and settings.

    Example:
      mlseg info exp/segmental --json
    """
    description = Description(summarise(read_model(model)))
    description.as_json = json
    return description

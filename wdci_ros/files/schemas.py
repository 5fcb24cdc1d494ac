"""Reading YAML that people edit, and saying in one line what is wrong with it."""

from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from wdci_ros.errors import WdciError

Schema = TypeVar("Schema", bound=BaseModel)


class StrictModel(BaseModel):
    """A schema that names misspelt keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


def parse_yaml(text: str | bytes, source: object) -> Any:
    """YAML 1.2, in which `2e-4` is a number and a repeated key is an error."""
    try:
        return YAML(typ="safe", pure=True).load(text)
    except YAMLError as error:
        raise WdciError(f"{source} is not valid YAML: {' '.join(str(error).split())}") from error


def read_mapping(path: Path) -> dict[str, Any]:
    content = parse_yaml(path.read_bytes(), path)
    if not isinstance(content, dict):
        raise WdciError(f"{path} must hold `key: value` lines")
    return content


def validate_model(schema: type[Schema], values: dict[str, Any], source: object) -> Schema:
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        faults = []
        for fault in error.errors():
            key = ".".join(str(part) for part in fault["loc"])
            reason = fault["msg"].removeprefix("Value error, ")
            if fault["type"] == "extra_forbidden":
                reason = "unknown key"
            faults.append(f"{key}: {reason}" if key else reason)
        raise WdciError(f"{source}: {'; '.join(faults)}") from error

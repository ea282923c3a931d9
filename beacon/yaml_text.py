"""Read YAML with every value as it was typed: `+1234567890`, `22:00` and `NO` stay text."""

import re
from pathlib import Path
from typing import Any

import yaml

from beacon.errors import BeaconError


class _TextLoader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value} is given twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


_TextLoader.yaml_implicit_resolvers = {
    first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
    for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
}


def read_mapping(path: Path, error_type: type[BeaconError]) -> dict[str, Any]:
    """Errors give the line but never quote it, since it may hold a secret."""
    try:
        values = yaml.load(path.read_bytes(), _TextLoader)
    except OSError as error:
        raise error_type(f"can't read {path}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else "?"
        # PyYAML quotes a value that begins with * or !, taking it for an alias or a tag.
        problem = re.sub(
            r"\b(alias|tag|tag handle) ['\"].*", r"\1: put the value in quotes", str(error.problem)
        )
        raise error_type(f"{path.name}, line {line}: {problem}") from None
    except yaml.YAMLError:
        raise error_type(f"{path.name} is not UTF-8 text") from None
    if not isinstance(values, dict):
        raise error_type(f"{path.name} must hold keys and values")
    return values

"""Reads a job's YAML file, and the overrides of `--set`.

Every scalar but null stays text, and the setting that receives it decides what it means. YAML's implicit typing would
make a boolean of Norway's NO, a date of a run id and the number 7 of 007.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml

from sparkeval.cli.job import with_value
from sparkeval.errors import SettingsError

_NULLS = ("", "~", "null", "Null", "NULL")


def read_job_file(path: str, overrides: Iterable[str] = ()) -> dict[str, Any]:
    try:
        values: dict[str, Any] = parse_yaml(Path(path).expanduser().read_bytes(), path)
    except OSError as error:
        raise SettingsError(f"The job file {path!r} cannot be read: {error.strerror}.") from None
    if not isinstance(values, dict):
        raise SettingsError(f"{path} must hold settings such as 'data: ...' and 'task: ...', one a line.")
    for override in overrides:
        key, _, text = override.partition("=")
        # An empty value is most often a shell variable that was never set.
        if not text.strip():
            raise SettingsError(f"--set needs KEY=VALUE, but has {override!r}. To clear a key, set it to null.")
        is_yaml = text in _NULLS or text.startswith(("[", "{"))
        values = with_value(values, key.strip(), parse_yaml(text, f"--set {key}") if is_yaml else text)
    return values


def parse_yaml(content: bytes | str, source: str) -> Any:
    try:
        for token in yaml.scan(content, yaml.CBaseLoader):
            # YAML would drop the ! of `where: ! is_bot`, and so turn the filter round.
            if isinstance(token, yaml.TagToken) and token.value[0] != "!!":
                raise _refuse(source, token.start_mark, "a value that starts with ! must be in quotes")
        documents = [_plain(node, source) for node in yaml.compose_all(content, yaml.CBaseLoader)]
    except yaml.MarkedYAMLError as error:
        raise _refuse(source, error.problem_mark, _explain(error, content)) from None
    except yaml.YAMLError as error:
        raise SettingsError(f"{source} is not UTF-8 text. Save it as UTF-8.") from error
    documents = [document for document in documents if document is not None]
    if len(documents) > 1:
        raise SettingsError(f"{source} holds {len(documents)} documents, parted by ---. Keep one job a file.")
    return documents[0] if documents else None


def _plain(node: yaml.Node, source: str) -> Any:
    if isinstance(node, yaml.ScalarNode):
        return None if not node.style and node.value in _NULLS else node.value
    if isinstance(node, yaml.SequenceNode):
        return [_plain(entry, source) for entry in node.value]
    inherited: dict[str, Any] = {}
    written: dict[str, Any] = {}
    for key, entry in node.value:
        if not isinstance(key, yaml.ScalarNode):
            raise _refuse(source, key.start_mark, "a value that starts with {{ must be in quotes")
        if key.value in written:
            raise _refuse(source, key.start_mark, f"{key.value!r} is given twice. Keep one")
        value = _plain(entry, source)
        parents = value if isinstance(value, list) else [value]
        if key.value == "<<" and all(isinstance(parent, dict) for parent in parents):
            for parent in parents:
                inherited = parent | inherited
        else:
            written[key.value] = value
    return inherited | written


def _explain(error: yaml.MarkedYAMLError, content: bytes | str) -> str:
    lines = (content if isinstance(content, str) else content.decode(errors="replace")).splitlines()
    number = error.problem_mark.line if error.problem_mark else len(lines)
    line = lines[number] if number < len(lines) else ""
    if "\t" in line.removesuffix(line.lstrip()):
        return "YAML does not allow tabs in indentation. Use spaces"
    where = f"in {line!r}" if line else "at the end"
    return f"{error.problem}, {where}. Check the spaces and brackets, and quote a value with punctuation"


def _refuse(source: str, mark: Any, problem: str) -> SettingsError:
    return SettingsError(f"{source}, line {mark.line + 1}: {problem}.")

"""The names and types of the settings, for editors and type checkers. The command checks their values."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict

Path = str | os.PathLike[str]
Texts = str | Sequence[str]


class Settings(TypedDict, total=False):
    """The keys of a job file, with _ for -. `sluice run --help` describes each."""

    provider: str
    model: str
    base_url: str
    key_env: str
    header: Texts

    prompt_file: Path
    system: str
    system_file: Path
    messages: str
    embed: str
    attach: Texts
    attach_root: Path | Sequence[Path]
    field: Texts
    schema: type | Mapping[str, Any] | Path
    structured: Literal["auto", "schema", "json", "prompt"]
    temperature: float
    param: Texts
    max_tokens: int

    chunk: str
    repeat: int
    keep_duplicates: bool
    sample: int
    random: bool

    pack: int | Literal["auto"]
    target: str | Sequence[str | Mapping[str, Any]]
    fallback: Texts
    batch_api: bool
    deadline: str

    price_in: float
    price_cached: float
    price_out: float
    budget: float | str

    limit: Texts
    store: str
    account: str
    priority: int
    attempts: int
    timeout: str
    max_wait: str
    keep_going: bool
    details: bool
    journal: Path
    redo: bool

    url: str
    body: str
    extract: str


class ProxySettings(TypedDict, total=False):
    """The flags of `sluice exec`, with _ for -. `sluice exec --help` describes each."""

    limit: Texts
    store: str
    account: str
    max_wait: str
    usage_log: Path
    max_waiting: int
    max_calls: int
    max_body: int | str
    max_buffered: int | str
    client_timeout: str


def spell(text: str) -> str:
    """Write the settings that a message names in backquotes as Python does."""
    return re.sub(r"`[a-z-]+`", lambda name: name[0].replace("-", "_"), text)


def as_keys(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return settings as a job file has them."""
    return {name.replace("_", "-"): _as_value(name, value) for name, value in settings.items()}


def _as_value(name: str, value: Any) -> Any:
    if name == "schema" and hasattr(value, "model_json_schema"):
        value = value.model_json_schema()
    if name == "schema" and isinstance(value, Mapping):
        return json.dumps(dict(value), ensure_ascii=False)
    if isinstance(value, Mapping):
        return as_keys(value)
    if isinstance(value, list | tuple):
        return [_as_value(name, item) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "tolist"):  # NumPy's numbers
        return value.tolist()
    if isinstance(value, str | int | float | None):
        return value
    raise TypeError(f"`{name}` cannot be {value!r}")

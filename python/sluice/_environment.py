"""Changes this process's environment for a while, and remembers how it was."""

import contextlib
import os
from collections.abc import Iterator, Mapping, MutableMapping

# Each change that is in force has the new and the former value of its variables, and the latest comes last.
_Change = dict[str, tuple[str, str | None]]
_changes: list[_Change] = []


@contextlib.contextmanager
def changed(variables: Mapping[str, str]) -> Iterator[None]:
    change = {name: (value, os.environ.get(name)) for name, value in variables.items()}
    _changes.append(change)
    os.environ.update(variables)
    try:
        yield
    finally:
        _undo(change, os.environ)
        _changes.remove(change)


def original() -> dict[str, str]:
    """Return the environment without the changes.

    A job must not go through a proxy of ours: its calls would count twice.
    """
    environment = dict(os.environ)
    for change in reversed(_changes):
        _undo(change, environment)
    return environment


def _undo(change: _Change, environment: MutableMapping[str, str]) -> None:
    for name, (new, former) in change.items():
        if environment.get(name) != new:
            continue  # The program has since set it for itself.
        if former is None:
            del environment[name]
        else:
            environment[name] = former

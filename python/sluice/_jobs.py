"""Jobs on frames."""

import json
import tempfile
from collections.abc import Mapping
from typing import IO, TYPE_CHECKING, Any, TypeVar, Unpack, cast

from sluice._pipe import Pipe
from sluice._settings import Settings, spell

if TYPE_CHECKING:
    from sluice._frames import Records, Table

Frame = TypeVar("Frame")


def run(frame: Frame, prompt: str | None = None, *, quiet: bool = False, **settings: Unpack[Settings]) -> Frame:
    """Ask a model about each row of a frame, and return a copy of the frame with the answers.

    Answers are saved in the folder .sluice as they arrive, so the same call buys none of them again.

    Args:
        frame: A pandas, Polars or Arrow frame, or a list of dicts.
        prompt: The text to send for each row, in which {{name}} stands for a column.
        quiet: Show no progress, notes or summary.
        **settings: The keys of a job file, such as `provider`, `model` and `pack`. `schema` may be a Pydantic model.

    Returns:
        The same kind of frame, with the new columns output, status and error, and one for each field of the schema.
        A row that fails has the status "failed", and raises nothing.

    Raises:
        InvalidError: A setting or a row is wrong, and nothing was sent.
        StoppedError: Rows are still pending. The error has the remedy, and the rows so far.
        Interrupted: The user interrupted the job, and the calls in flight were saved.
    """
    with tempfile.TemporaryFile() as results, Pipe(quiet, results) as pipe:
        table = _submit(pipe, "run", frame, {"prompt": prompt, **settings})
        with pipe.relaying_interrupts():
            pipe.follow()
        answered = _join(table, results, pipe.events["results"]) if "results" in pipe.events else None
        pipe.check(answered)
        return cast(Frame, answered)


class Plan(dict[str, Any]):
    """What a job would take, such as plan["calls"] and plan["cost"]. It prints as the command's dry run does."""

    def __repr__(self) -> str:
        return spell(self["text"]).rstrip()


def plan(frame: object, prompt: str | None = None, **settings: Unpack[Settings]) -> Plan:
    """Estimate the calls, tokens, time and cost that `run` would take. It sends nothing, and needs no key."""
    with Pipe(quiet=False) as pipe:
        _submit(pipe, "plan", frame, {"prompt": prompt, **settings})
        return Plan(pipe.expect("plan"))


def _submit(pipe: Pipe, command: str, frame: object, settings: Mapping[str, Any]) -> "Records | Table":
    from sluice import _frames  # narwhals is slow to import, and the proxy does not need it.

    table = _frames.wrap(frame)
    pipe.request(command, settings, columns=list(table.columns), rows=table.rows)
    pipe.send(_frames.as_lines(table, pipe.expect("needed")))
    return table


def _join(table: "Records | Table", results: IO[bytes], layout: Mapping[str, Any]) -> Any:
    from sluice._frames import Column

    positions = []
    columns = [Column(column["name"], column["type"], []) for column in layout["columns"]]
    results.seek(0)
    for line in results:
        row = json.loads(line)
        positions.append(row[layout["position"]])
        for column in columns:
            column.values.append(row.get(column.name))
    return table.joined(positions, columns)

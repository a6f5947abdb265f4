"""What the drivers share: the task that the benchmark hands over, and the way to report on it."""

import contextlib
import csv
import importlib
import json
import os
import sys
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, Field

# A tuned peer tries this often, so that refusals lose it no row.
PATIENT_RETRIES = 50
# A peer that insists on a limit is told this one where there is none.
NO_LIMIT = 10**9
# Peers import much at first use. Each run lists those modules here, so that later runs import them ahead of the clock.
LATE_IMPORTS = Path(sys.prefix, "late-imports.txt")


class Label(BaseModel):
    label: str = Field(json_schema_extra={"enum": ["positive", "negative"]})  # Daft has no type for a Literal.


@dataclass(frozen=True)
class Task:
    """One job for one peer. The type `task` in run.go explains the fields."""

    url: str
    model: str
    instructions: str
    labels: bool
    requests_a_minute: int
    tokens_a_minute: int
    tuned: bool
    pace: int
    concurrency: int
    pack: int
    cap: int
    resumable: bool
    strays: bool


# A driver takes the task and the texts, and gives each text with its answer.
Answers = Iterable[tuple[str, object]]


def run(driver: Callable[[Task, list[str]], Answers]) -> None:
    """Run a driver on the files in the working directory. The clock starts here, after the imports."""
    task = Task(**json.loads(Path("task.json").read_text()))
    LATE_IMPORTS.touch()
    for name in LATE_IMPORTS.read_text().split():
        with contextlib.suppress(ImportError):  # Some modules are made by others, and have no file.
            importlib.import_module(name)
    imported = set(sys.modules)
    with open(int(os.environ["READY_FD"]), "w") as ready:
        print(time.process_time(), file=ready)
    with open("rows.csv", newline="") as file:
        texts = [row["text"] for row in csv.DictReader(file)]
    answers = driver(task, texts)
    with open("answers.jsonl", "w") as file:
        for text, answer in answers:
            print(json.dumps({"text": text, "answer": answer if isinstance(answer, str) else None}), file=file)
    with LATE_IMPORTS.open("a") as file:
        file.writelines(f"{name}\n" for name in list(sys.modules) if name not in imported)
    os._exit(0)  # The interpreter's shutdown is no more part of the job than its imports are.

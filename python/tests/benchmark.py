"""Measures what the package adds to the command. Run it with `go test ./cmd/sluice -run - -bench Python`."""

import os
import statistics
import subprocess
import sys
import tempfile
import time

import pandas as pd
from conftest import Provider

import sluice
from sluice._pipe import BINARY

ROWS = 200_000
PAIRS = 5
PROMPT = "Review: {{text}}"
FIELD = "sentiment:positive|neutral|negative"


def seconds(action, *args, **kwargs):
    """Time an action in a new folder, so that it finds no answers."""
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        start = time.perf_counter()
        action(*args, **kwargs)
        return time.perf_counter() - start


def import_time():
    program = "import time; start = time.perf_counter(); import sluice; print(time.perf_counter() - start)"
    return float(subprocess.check_output([sys.executable, "-c", program]))


def run_frame(frame):
    result = sluice.run(frame, PROMPT, field=FIELD, quiet=True, **Provider().settings)
    assert (result["status"] == "answered").all()


def run_command(path):
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in Provider().settings.items()]
    command = [BINARY, "run", path, "--prompt", PROMPT, "--field", FIELD, "--out", "results.jsonl", *flags]
    subprocess.run(command, check=True, capture_output=True)


def main(home):
    os.environ.update(OPENAI_API_KEY=os.environ["PROVIDER_KEY"], XDG_STATE_HOME=home)
    frame = pd.DataFrame({"id": range(ROWS), "text": [f"Review number {i}: it does its job." for i in range(ROWS)]})
    path = os.path.join(home, "rows.jsonl")
    frame.to_json(path, orient="records", lines=True)

    importing = statistics.median(import_time() for _ in range(9))
    first_row = seconds(run_frame, frame[:1])  # This one also imports narwhals.
    one_row = statistics.median(seconds(run_frame, frame[:1]) for _ in range(9))
    processor_start = time.process_time()
    pairs = [(seconds(run_frame, frame), seconds(run_command, path)) for _ in range(PAIRS)]
    processor = (time.process_time() - processor_start) / PAIRS
    ratio = statistics.median(in_python / as_command for in_python, as_command in pairs)
    print(f"import sluice: {importing:.3f} s")
    print(f"one row: {one_row:.3f} s, and {first_row:.3f} s the first time")
    print(f"{ROWS:,} rows: {ratio:.2f} times the command's time;", *(f"{a:.1f} s against {b:.1f} s;" for a, b in pairs))
    print(f"Python's own processor time for those rows: {processor:.2f} s")
    assert importing < 0.1
    assert first_row < 0.3
    assert one_row < 0.3
    assert ratio <= 1.25


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        main(home)

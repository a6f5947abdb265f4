"""Talks to `sluice pipe`, as docs/programs.md describes."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping
from typing import IO, Any, Self

from sluice import _environment
from sluice._display import Display
from sluice._errors import BY_EXIT_STATUS, Error, Interrupted
from sluice._settings import as_keys, spell

BINARY = os.path.join(os.path.dirname(__file__), "bin", "sluice.exe" if sys.platform == "win32" else "sluice")

# A terminal and Jupyter interrupt a whole process group. The command stays out of it, to hear each interrupt once.
if sys.platform == "win32":
    _OWN_GROUP: dict[str, Any] = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
else:
    _OWN_GROUP: dict[str, Any] = {"start_new_session": True}


class Pipe:
    """One run of the command. It stops gently if this process dies, since that closes its input."""

    def __init__(self, quiet: bool, results: IO[bytes] | None = None) -> None:
        self.events: dict[str, Any] = {}
        """The latest event of each kind."""
        self._display = Display(quiet)
        self._interrupted = False
        self._process = subprocess.Popen(
            [BINARY, "pipe"],
            stdin=subprocess.PIPE,
            stdout=results,
            stderr=subprocess.PIPE,
            env=_environment.original(),
            **_OWN_GROUP,
        )
        assert self._process.stdin and self._process.stderr
        self._input = self._process.stdin
        self._events = self._process.stderr

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with contextlib.suppress(OSError):
            self._input.close()
        self._events.close()
        self._process.wait()
        self._display.clear()

    def request(self, command: str, settings: Mapping[str, Any], **frame: Any) -> None:
        """Send the first line. Settings travel this way, so that no other user sees them in a list of processes."""
        self.send([json.dumps({"command": command, "settings": as_keys(settings), **frame})])

    def send(self, lines: Iterable[str]) -> None:
        # A command that has ended says why in its last event.
        with contextlib.suppress(OSError):
            # UTF-8 has no form for half of a surrogate pair, and its escape is also JSON's.
            self._input.writelines(f"{line}\n".encode(errors="backslashreplace") for line in lines)
            self._input.flush()

    def interrupt(self) -> None:
        self.send([""])

    def follow(self, until: str | None = None) -> None:
        """Show and keep events, until one of a kind has come or the command has ended."""
        for line in self._events:
            try:
                event = dict(json.loads(line))
            except (ValueError, TypeError):  # The Go runtime reports a crash in plain text.
                print(line.decode(errors="replace"), end="", file=sys.stderr)
                continue
            self.events.update(event)
            if "progress" in event:
                self._display.progress(event["progress"])
            elif "note" in event:
                self._display.note("sluice: " + spell(event["note"]))
            elif "summary" in event:
                self._display.note(spell(event["summary"]["text"]).rstrip())
            elif until in event:
                return

    def expect(self, kind: str) -> Any:
        """Return the next event of a kind, or raise the error with which the command ends instead."""
        self.follow(until=kind)
        if kind not in self.events:
            self.check()
        return self.events[kind]

    @contextlib.contextmanager
    def relaying_interrupts(self) -> Iterator[None]:
        """Pass each interrupt to the command, and leave it to `check` to raise."""

        def relay(*_: object) -> None:
            self._interrupted = True
            self.interrupt()

        before = signal.getsignal(signal.SIGINT)
        if threading.current_thread() is not threading.main_thread() or not callable(before):
            yield  # No interrupt comes here.
            return
        signal.signal(signal.SIGINT, relay)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, before)

    def check(self, frame: Any = None) -> None:
        """Wait for the command, and raise its error with the rows so far. Failed rows are no error."""
        finished, finished_with_failed_rows = 0, 3
        status = self._process.wait()
        error = self.events.get("error", {"message": f"the command ended with status {status}", "remedy": ""})
        if self._interrupted:
            raise Interrupted("interrupted", "the same call continues", frame)
        if status == finished_with_failed_rows:
            self._display.note(f"sluice: {error['message']}\nhint: {error['remedy']}")
        elif status != finished:
            raise BY_EXIT_STATUS.get(status, Error)(spell(error["message"]), spell(error["remedy"]), frame)

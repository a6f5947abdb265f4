"""Shows a job's progress: as one live bar in a notebook or a terminal, and otherwise in a few plain lines."""

import html
import shutil
import sys
from collections.abc import Mapping
from typing import Any

BAR_WIDTH = 20
ERASE_LINE = "\r\x1b[K"


class Display:
    def __init__(self, quiet: bool) -> None:
        self._quiet = quiet
        self._line_is_drawn = False
        self._notebook_bar: Any = None

    def progress(self, event: Mapping[str, Any]) -> None:
        if self._quiet:
            return
        if _in_notebook():
            bar = f'<progress value="{event["done"]}" max="{event["total"]}" style="width: 24em"></progress>'
            self._draw_in_notebook({"text/html": f"{bar}<br>{html.escape(event['text'])}", "text/plain": event["text"]})
        elif sys.stderr.isatty():
            filled = BAR_WIDTH * event["done"] // max(event["total"], 1)
            line = f"{'━' * filled:─<{BAR_WIDTH}} {' '.join(event['text'].split())}"
            # A line that wrapped would not be erased.
            print(ERASE_LINE + line[: shutil.get_terminal_size().columns - 1], end="", file=sys.stderr, flush=True)
            self._line_is_drawn = True
        elif event["log"]:
            self.note("sluice: " + event["text"])

    def note(self, text: str) -> None:
        if not self._quiet:
            self._erase_line()
            # A notebook paints standard error red, as if something had failed.
            print(text, file=sys.stdout if _in_notebook() else sys.stderr, flush=True)

    def clear(self) -> None:
        self._erase_line()
        if self._notebook_bar:
            self._draw_in_notebook({"text/html": "", "text/plain": ""})

    def _erase_line(self) -> None:
        if self._line_is_drawn:
            print(ERASE_LINE, end="", file=sys.stderr, flush=True)
            self._line_is_drawn = False

    def _draw_in_notebook(self, formats: dict[str, str]) -> None:
        if self._notebook_bar:
            self._notebook_bar.update(formats, raw=True)
        else:
            from IPython.display import display

            self._notebook_bar = display(formats, raw=True, display_id=True)


def _in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")

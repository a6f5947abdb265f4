"""Send the rows of a data frame through an LLM API, as fast as the quota allows and no faster.

    labelled = sluice.run(frame, "Review: {{text}}", schema=Review, provider="groq", model="openai/gpt-oss-20b")

The work is done by the sluice command, which this package holds. The manual is docs/python.md.
"""

from sluice._errors import Error, Interrupted, InvalidError, StoppedError
from sluice._jobs import Plan, plan, run
from sluice._proxy import proxy
from sluice._settings import ProxySettings, Settings

__all__ = [
    "Error",
    "Interrupted",
    "InvalidError",
    "Plan",
    "ProxySettings",
    "Settings",
    "StoppedError",
    "plan",
    "proxy",
    "run",
]

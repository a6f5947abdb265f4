"""The limiter in front of the SDKs of this process."""

import contextlib
import threading
from collections.abc import Iterator
from typing import Unpack

from sluice import _environment
from sluice._pipe import Pipe
from sluice._settings import ProxySettings


@contextlib.contextmanager
def proxy(*upstreams: str, quiet: bool = False, **settings: Unpack[ProxySettings]) -> Iterator[str]:
    """Make the calls of the providers' SDKs wait for the quota instead of failing.

    It starts a proxy, and points variables such as GROQ_BASE_URL at it until the block ends. An SDK reads its
    variable when a client is made, so make and use the client inside the block:

        with sluice.proxy("groq"):
            client = groq.Groq()

    Args:
        *upstreams: The providers, each as "NAME" or "NAME=URL".
        quiet: Show no notes or summary.
        **settings: The flags of `sluice exec`, such as `limit`.

    Yields:
        The address of the status page.
    """
    with Pipe(quiet) as pipe:
        pipe.request("proxy", {"upstream": upstreams, **settings})
        ready = pipe.expect("ready")
        notes = threading.Thread(target=pipe.follow, name="sluice.proxy", daemon=True)
        notes.start()
        try:
            with _environment.changed(ready["env"]):
                yield ready["status_page"]
        finally:
            pipe.interrupt()
            notes.join()
        pipe.check()

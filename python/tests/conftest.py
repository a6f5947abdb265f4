"""Run these tests with `go test ./cmd/sluice -run Python`, which provides the command and simulated providers."""

import json
import os
import time
import urllib.request
import uuid
from pathlib import Path

import pytest


class Provider:
    """A new simulated provider. cmd/sluice/python_test.go describes the kinds, and the words that steer one."""

    def __init__(self, kind="plain"):
        self.url = f"{os.environ['PROVIDERS']}/{kind}/{uuid.uuid4().hex[:8]}"
        self.settings = {"provider": "openai", "model": "m", "base_url": self.url + "/v1"}

    def count(self, what="Calls"):
        with urllib.request.urlopen(self.url + "/stats") as reply:
            return json.load(reply)[what]

    def embedding(self, text):
        body = json.dumps({"model": "m", "input": text}).encode()
        headers = {"Authorization": "Bearer " + os.environ["PROVIDER_KEY"], "Content-Type": "application/json"}
        with urllib.request.urlopen(urllib.request.Request(self.url + "/v1/embeddings", body, headers)) as reply:
            return json.load(reply)["data"][0]["embedding"]

    def release(self):
        urllib.request.urlopen(self.url + "/release").close()


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


REPOSITORY = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def new_user(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in list(os.environ):
        if name.startswith(("SLUICE_", "OPENAI_", "GROQ_", "ANTHROPIC_")):
            monkeypatch.delenv(name)
    for name in "XDG_STATE_HOME", "IPYTHONDIR", "JUPYTER_DATA_DIR":
        monkeypatch.setenv(name, str(tmp_path / "home"))
    for name in "OPENAI_API_KEY", "GROQ_API_KEY", "ANTHROPIC_API_KEY":
        monkeypatch.setenv(name, os.environ["PROVIDER_KEY"])


@pytest.fixture
def provider():
    return Provider()

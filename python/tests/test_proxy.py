import asyncio
import os
import subprocess
import sys
import urllib.request

import anthropic
import groq
import openai
import pytest
from conftest import Provider

import sluice

CALLS = 200


async def ask_chat(client, messages, stream):
    reply = await client.chat.completions.create(model="m", messages=messages, stream=stream)
    if stream:
        return "".join([choice.delta.content or "" async for chunk in reply for choice in chunk.choices])
    return reply.choices[0].message.content


async def ask_anthropic(client, messages, stream):
    if stream:
        async with client.messages.stream(model="m", messages=messages, max_tokens=50) as reply:
            return await reply.get_final_text()
    return (await client.messages.create(model="m", messages=messages, max_tokens=50)).content[0].text


async def ask_all(sdk, ask):
    async with sdk(max_retries=0) as client:  # Any 429 that reaches the client is then an exception.
        calls = (ask(client, [{"role": "user", "content": f"ECHO call {n}"}], n % 2 == 1) for n in range(CALLS))
        return await asyncio.gather(*calls, return_exceptions=True)


@pytest.mark.parametrize(
    ("name", "path", "sdk", "ask"),
    [
        ("groq", "", groq.AsyncGroq, ask_chat),
        ("openai", "/v1", openai.AsyncOpenAI, ask_chat),
        ("anthropic", "", anthropic.AsyncAnthropic, ask_anthropic),
    ],
)
def test_an_official_sdk_gets_every_answer_from_a_small_quota(name, path, sdk, ask, monkeypatch):
    provider = Provider(name)
    monkeypatch.setenv(f"{name.upper()}_BASE_URL", provider.url + path)
    with sluice.proxy(name):
        answers = asyncio.run(ask_all(sdk, ask))
    assert answers == [f"call {n}" for n in range(CALLS)]
    assert provider.count("Served") == CALLS
    assert provider.count("Refused") <= CALLS // 10


def test_the_environment_is_restored_and_the_proxy_ends_even_after_an_error(provider, monkeypatch):
    monkeypatch.setenv("GROQ_BASE_URL", provider.url)
    before = dict(os.environ)
    with pytest.raises(ZeroDivisionError), sluice.proxy("groq", f"openai={provider.url}/v1") as status_page:
        assert os.environ["GROQ_BASE_URL"] != provider.url
        assert "OPENAI_BASE_URL" in os.environ
        urllib.request.urlopen(status_page).close()
        raise ZeroDivisionError
    assert dict(os.environ) == before
    with pytest.raises(OSError):
        urllib.request.urlopen(status_page)


def test_a_job_inside_the_block_buys_nothing_twice(provider, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url + "/v1")
    for _ in range(2):
        with sluice.proxy("openai", limit=["100/s", "1000/m"], max_calls=1_000_000):
            sluice.run([{"text": "a"}], "{{text}}", provider="openai", model="m")
    assert provider.count() == 1


def test_a_job_under_exec_keeps_its_answers_by_the_upstream(provider):
    def run_behind(*upstreams):
        wrappers = [
            word for to in upstreams for word in (sys.executable, "-m", "sluice", "exec", "--upstream", to, "--")
        ]
        program = "import sluice; sluice.run([{'text': 'a'}], '{{text}}', provider='openai', model='m')"
        subprocess.run([*wrappers, sys.executable, "-c", program], check=True)

    run_behind(f"openai={provider.url}/v1")
    run_behind(f"openai={provider.url}/v1", "openai")
    sluice.run([{"text": "a"}], "{{text}}", **provider.settings)
    other = Provider()
    run_behind(f"openai={other.url}/v1")
    assert (provider.count(), other.count()) == (1, 1)


@pytest.mark.parametrize(
    ("upstreams", "settings", "words"),
    [([], {}, "needs an upstream"), (["grok"], {}, "no address is known"), (["demo"], {"limit": "fast"}, "fast")],
)
def test_a_wrong_setting_is_refused(upstreams, settings, words):
    with pytest.raises(sluice.InvalidError, match=words), sluice.proxy(*upstreams, **settings):
        pass

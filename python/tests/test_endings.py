"""Jobs that stop, are interrupted or lose their caller, in a script, a terminal and a notebook."""

import contextlib
import json
import os
import pty
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
from conftest import REPOSITORY, eventually
from jupyter_client.manager import start_new_kernel

import sluice

# The calls for the later rows stay in flight until the provider is told to release them.
ROWS = [{"text": f"row {i}" + " HOLD" * (i >= 10)} for i in range(30)]
IN_FLIGHT = 4
SETTINGS = {"prompt": "ECHO {{text}}", "limit": f"{IN_FLIGHT} concurrent"}


def statuses(rows):
    return [row["status"] for row in rows]


def wait_until_held(provider):
    eventually(lambda: provider.count("Held") == IN_FLIGHT)


def assert_the_rest_is_bought_once(provider):
    result = sluice.run(ROWS, **SETTINGS, **provider.settings)
    assert [row["output"] for row in result] == [row["text"] for row in ROWS]
    assert provider.count() == len(ROWS)


@contextlib.contextmanager
def script(provider, stderr=subprocess.PIPE):
    program = f"""
import json, sluice
try:
    sluice.run({ROWS}, **{SETTINGS | provider.settings}, header="X-Token: secret-0123456789")
except Exception:
    print("swallowed")
except KeyboardInterrupt as stop:
    print(json.dumps(stop.frame))
"""
    Path("script.py").write_text(program)
    command = [sys.executable, "script.py"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=stderr, text=True, start_new_session=True) as process:
        try:
            wait_until_held(provider)
            yield process
        finally:
            process.kill()


def press_ctrl_c(process):
    os.killpg(process.pid, signal.SIGINT)


def read_until(stream, words):
    assert any(words in line for line in stream)


def test_a_stopped_job_raises_with_the_remedy_and_the_rows_so_far(provider):
    rows = [{"text": f"{i}"} for i in range(50)]
    priced = provider.settings | {"price_in": 0, "price_out": 1e6, "max_tokens": 5}
    with pytest.raises(sluice.StoppedError, match="budget") as caught:
        sluice.run(rows, "ECHO {{text}}", budget=20, **priced)
    assert "lower `max_tokens`" in caught.value.remedy
    assert set(statuses(caught.value.frame)) == {"answered", "pending"}
    assert statuses(caught.value.frame).count("answered") == provider.count()


def test_a_wrong_key_stops_the_job_and_is_not_shown(provider, monkeypatch, capsys):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-wrong-0123456789")
    with pytest.raises(sluice.StoppedError) as caught:
        sluice.run(ROWS, "{{text}}", **provider.settings)
    assert "OPENAI_API_KEY" in caught.value.remedy
    assert "sk-wrong" not in f"{caught.value}{caught.value.frame}{capsys.readouterr()}"


def test_the_hint_for_failed_rows_works(provider, capsys):
    sluice.run([{"text": "fine"}, {"text": "OVERLONG"}], "{{text}}", **provider.settings)
    retry = re.search(r"'(sluice retry .*?)'", capsys.readouterr().err)[1]
    before = provider.count()
    subprocess.run([sys.executable, "-m", *retry.split()], capture_output=True, check=False)
    assert provider.count() > before


def test_a_quiet_job_says_nothing_and_runs_in_any_thread(provider, capfd):
    with ThreadPoolExecutor() as pool:
        result = pool.submit(sluice.run, ROWS[:2], quiet=True, **SETTINGS, **provider.settings).result()
    assert statuses(result) == ["answered"] * 2
    assert tuple(capfd.readouterr()) == ("", "")


def test_the_first_interrupt_saves_the_calls_in_flight(provider):
    with script(provider) as process:
        press_ctrl_c(process)
        read_until(process.stderr, "stopping once")
        provider.release()
        frame = json.loads(process.stdout.read())
    assert statuses(frame).count("answered") == provider.count() < len(ROWS)
    assert_the_rest_is_bought_once(provider)


def test_the_second_interrupt_abandons_them(provider):
    with script(provider) as process:
        press_ctrl_c(process)
        read_until(process.stderr, "stopping once")
        press_ctrl_c(process)
        assert json.loads(process.stdout.read()) is None


def test_a_caller_that_is_killed_leaves_no_process_and_loses_no_call(provider):
    with script(provider) as process:
        (command,) = psutil.Process(process.pid).children()
        assert command.cmdline()[1:] == ["pipe"]
    provider.release()

    def has_ended():
        with contextlib.suppress(psutil.NoSuchProcess):
            return command.status() == psutil.STATUS_ZOMBIE
        return True

    eventually(has_ended)
    stored = b"".join(path.read_bytes() for path in Path(".sluice").iterdir())
    assert b"secret-0123456789" not in stored
    assert os.environ["OPENAI_API_KEY"].encode() not in stored
    assert_the_rest_is_bought_once(provider)


def test_a_terminal_shows_one_line_that_is_redrawn(provider):
    screen, terminal = pty.openpty()
    with script(provider, stderr=terminal):
        shown = b""
        while shown.count(b"\x1b[K") < 3:
            shown += os.read(screen, 4096)
    provider.release()
    os.close(screen)
    os.close(terminal)
    assert re.search("\r\x1b\\[K[━─]{20} \\d+ of 30 rows: [^\n]*\r\x1b", shown.decode(errors="replace"))


@pytest.fixture
def kernel():
    manager, client = start_new_kernel()

    def run_cell(code, on_message=lambda _: None):
        return client.execute_interactive(code, output_hook=on_message, timeout=120)["content"]

    yield manager, run_cell
    client.stop_channels()
    manager.shutdown_kernel(now=True)


def test_the_example_notebook_is_interrupted_and_run_again(provider, kernel):
    manager, run_cell = kernel
    notebook = json.loads((REPOSITORY / "examples/reviews.ipynb").read_text())
    setup, *cells = ["".join(cell["source"]) for cell in notebook["cells"] if cell["cell_type"] == "code"]
    Path("reviews.csv").write_text("text,product\n" + "".join(f"{row['text']},kettle\n" for row in ROWS))
    assert run_cell(setup)["status"] == "ok"
    assert run_cell(f"model = {provider.settings | {'limit': SETTINGS['limit']}}")["status"] == "ok"
    (job,) = (cell for cell in cells if "sluice.run" in cell)
    bars = []

    def interrupt_in_mid_job(message):
        content = message["content"]
        if "display_data" in message["msg_type"]:
            bars.append((message["msg_type"], content["data"]["text/html"]))
            if len(bars) == 2:
                wait_until_held(provider)
                manager.interrupt_kernel()
        elif message["msg_type"] == "stream" and "stopping once" in content["text"]:
            provider.release()

    assert run_cell(job, interrupt_in_mid_job)["ename"] == "Interrupted"
    assert provider.count() < len(ROWS)
    assert [kind for kind, _ in bars] == ["display_data"] + ["update_display_data"] * (len(bars) - 1)
    assert 'max="30"' in bars[0][1]

    for cell in [*cells, job, "assert (labelled['status'] == 'answered').all()"]:
        assert run_cell(cell)["status"] == "ok"
    assert provider.count() == len(ROWS)

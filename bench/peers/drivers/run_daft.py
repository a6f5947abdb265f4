"""The driver of Daft, which cannot be told a limit."""

from typing import Any

import daft
from daft.ai.openai.provider import OpenAIProvider
from daft.functions import prompt
from harness import PATIENT_RETRIES, Answers, Label, Task, run

# Daft sends all the rows of a batch at once, and its concurrency counts batches.
BATCH = 4


def answer(task: Task, texts: list[str]) -> Answers:
    client: dict[str, Any] = {"base_url": task.url, "api_key": "unused"}
    settings: dict[str, Any] = {}
    frame = daft.from_pydict({"text": texts})
    if task.tuned:
        frame = frame.into_batches(BATCH)
        client["max_retries"] = PATIENT_RETRIES
        settings = {
            "use_chat_completions": True,
            "concurrency": task.concurrency // BATCH,
            "max_tokens": task.cap,
            "temperature": 0,
            "on_error": "log",
        }
    reply = prompt(
        daft.col("text"),
        return_format=Label if task.labels else None,
        system_message=task.instructions,
        provider=OpenAIProvider(**client),
        model=task.model,
        **settings,
    )
    rows = frame.with_column("answer", reply["label"] if task.labels else reply).to_pydict()
    return zip(rows["text"], rows["answer"], strict=True)


run(answer)

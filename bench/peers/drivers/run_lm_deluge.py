"""The driver of lm-deluge."""

import json
from typing import Any

from harness import NO_LIMIT, PATIENT_RETRIES, Answers, Label, Task, run
from lm_deluge import Conversation, LLMClient
from lm_deluge.cache import SqliteCache
from lm_deluge.models import register_model


def answer(task: Task, texts: list[str]) -> Answers:
    register_model("bench", task.model, task.url, "OPENAI_API_KEY", supports_json=True)
    settings: dict[str, Any] = {
        "max_requests_per_minute": task.requests_a_minute or NO_LIMIT,
        "max_tokens_per_minute": task.tokens_a_minute or NO_LIMIT,
    }
    if task.tuned:
        settings = {
            "max_requests_per_minute": task.pace or NO_LIMIT,
            "max_tokens_per_minute": NO_LIMIT,
            "max_concurrent_requests": task.concurrency,
            "max_new_tokens": task.cap,
            "max_attempts": PATIENT_RETRIES,
            "request_timeout": 600,
            "temperature": 0,
            "cache": SqliteCache("cache.db") if task.resumable else None,
        }
    replies = LLMClient("bench", **settings).process_prompts_sync(
        [Conversation().system(task.instructions).user(text) for text in texts],
        output_schema=Label if task.labels else None,
        show_progress=not task.tuned,
    )
    for text, reply in zip(texts, replies, strict=True):
        if reply and reply.completion:
            yield text, json.loads(reply.completion)["label"] if task.labels else reply.completion


run(answer)

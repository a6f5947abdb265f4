"""The driver of DocETL, whose cache resumes a job by default."""

from typing import Any

import docetl
from harness import Answers, Task, run

EACH_ROW = "{% for input in inputs %}{{ loop.index }}. {{ input.text }}\n{% endfor %}"


def answer(task: Task, texts: list[str]) -> Answers:
    limits = {"llm_call": task.requests_a_minute, "llm_tokens": task.tokens_a_minute}
    output: dict[str, Any] = {"schema": {"label": "enum[positive, negative]"} if task.labels else {"answer": "str"}}
    completion: dict[str, Any] = {"api_base": task.url}
    settings: dict[str, Any] = {}
    if task.tuned:
        limits = {"llm_call": task.pace}
        completion |= {"max_tokens": task.cap * task.pack, "temperature": 0}
        docetl.max_threads = task.concurrency
        docetl.bypass_cache = not task.resumable
        if task.pack > 1:
            settings = {"max_batch_size": task.pack, "batch_prompt": f"{task.instructions}\nAnswer each:\n{EACH_ROW}"}
            output = {"schema": {"label": "str"}}  # DocETL cannot parse an enum in the schema of a pack.
        else:
            output["mode"] = "structured_output"  # A pack is always asked for as a tool call.
    docetl.rate_limits = {name: [{"count": n, "per": 1, "unit": "minute"}] for name, n in limits.items() if n}
    frame = docetl.from_list([{"text": text} for text in texts]).map(
        prompt=task.instructions + "\n{{ input.text }}",
        output=output,
        model=f"openai/{task.model}",
        litellm_completion_kwargs=completion,
        **settings,
    )
    return [(row["text"], row.get("label" if task.labels else "answer")) for row in frame.collect()]


run(answer)

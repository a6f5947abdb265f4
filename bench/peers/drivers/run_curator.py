"""The driver of Bespoke Curator, whose cache resumes a job by default."""

from typing import Any

from bespokelabs import curator
from datasets import Dataset
from harness import NO_LIMIT, PATIENT_RETRIES, Answers, Label, Task, run


class Asker(curator.LLM):
    def prompt(self, row: dict[str, str]) -> str:
        return row["text"]

    def parse(self, row: dict[str, str], response: Label | str) -> dict[str, str]:
        return {"text": row["text"], "answer": response if isinstance(response, str) else response.label}


def answer(task: Task, texts: list[str]) -> Answers:
    backend: dict[str, Any] = {
        "base_url": task.url,
        "max_requests_per_minute": task.requests_a_minute or NO_LIMIT,
        "max_tokens_per_minute": task.tokens_a_minute or NO_LIMIT,
    }
    generation = {}
    if task.tuned:
        backend |= {
            "max_requests_per_minute": task.pace or NO_LIMIT,
            "max_tokens_per_minute": NO_LIMIT,
            "max_concurrent_requests": task.concurrency,
            "max_retries": PATIENT_RETRIES,
            "seconds_to_pause_on_rate_limit": 1,
            "require_all_responses": False,
        }
        generation = {"max_tokens": task.cap, "temperature": 0}
    asker = Asker(
        model_name=task.model,
        system_prompt=task.instructions,
        response_format=Label if task.labels else None,
        backend="openai",
        backend_params=backend,
        generation_params=generation,
    )
    rows = asker(Dataset.from_dict({"text": texts})).dataset
    return zip(rows["text"], rows["answer"], strict=True)


run(answer)

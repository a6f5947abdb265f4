"""The driver of Ondine, which can be told a limit on requests but none on tokens."""

import pandas as pd
from harness import PATIENT_RETRIES, Answers, Label, Task, run
from ondine import PipelineBuilder
from pydantic import BaseModel

MOST_CONCURRENCY = 100


class Labels(BaseModel):
    items: list[Label]


def answer(task: Task, texts: list[str]) -> Answers:
    builder = (
        PipelineBuilder.create()
        .from_dataframe(pd.DataFrame({"text": texts}), input_columns=["text"], output_columns=["label"])
        .with_prompt("{text}", system_message=task.instructions)
        .with_llm(
            provider="openai_compatible",
            model=task.model,
            base_url=task.url,
            api_key="unused",
            max_tokens=task.cap * task.pack if task.tuned else None,
        )
    )
    if task.labels:
        builder.with_structured_output(Labels if task.pack > 1 else Label, mode="json_schema" if task.tuned else "auto")
    if limit := task.pace or task.requests_a_minute:
        builder.with_rate_limit(limit)
    if task.tuned:
        builder.with_batch_size(task.pack).with_concurrency(min(task.concurrency, MOST_CONCURRENCY))
        builder.with_max_retries(PATIENT_RETRIES).with_progress_mode("none")
    if task.resumable:
        builder.with_disk_cache("cache")
    rows = builder.build().execute().to_pandas()
    return zip(rows["text"], rows["label"], strict=True)


run(answer)

"""The driver of NeMo Data Designer, which is told no limit and adapts its calls at once to refusals."""

import data_designer.config as dd
import pandas as pd
from data_designer.config.run_config import ResumeMode
from data_designer.interface import DataDesigner
from harness import Answers, Label, Task, run

# A restart keeps only whole groups of rows, which have 1,000 by default.
RESUMABLE_GROUP = 50


def answer(task: Task, texts: list[str]) -> Answers:
    provider = dd.ModelProvider(name="bench", endpoint=task.url, api_key="OPENAI_API_KEY")
    designer = DataDesigner("artifacts", model_providers=[provider])
    inference = dd.ChatCompletionInferenceParams()
    settings = dd.RunConfig(otel_metrics_port=None)
    if task.tuned:
        inference = dd.ChatCompletionInferenceParams(
            max_parallel_requests=task.concurrency, max_tokens=task.cap, temperature=0
        )
        settings.disable_early_shutdown = True
    if task.tuned and task.strays:  # By default, stray refusals bring it down to one call at a time.
        settings.request_admission = dd.RequestAdmissionTuningConfig(
            multiplicative_decrease_factor=0.9, successes_until_increase=1, cooldown_seconds=0.1
        )
    if task.resumable:
        settings.buffer_size = RESUMABLE_GROUP
    designer.set_run_config(settings)
    model = dd.ModelConfig(
        alias="bench", model=task.model, provider="bench", inference_parameters=inference, skip_health_check=task.tuned
    )
    builder = dd.DataDesignerConfigBuilder(model_configs=[model])
    builder.with_seed_dataset(dd.DataFrameSeedSource(df=pd.DataFrame({"text": texts})))
    column = {"name": "answer", "model_alias": "bench", "prompt": "{{ text }}", "system_prompt": task.instructions}
    if task.labels:
        builder.add_column(dd.LLMStructuredColumnConfig(output_format=Label, **column))
    else:
        builder.add_column(dd.LLMTextColumnConfig(**column))
    resume = ResumeMode.IF_POSSIBLE if task.resumable else ResumeMode.NEVER
    rows = designer.create(builder, num_records=len(texts), resume=resume).load_dataset()
    return zip(rows["text"], [reply["label"] if task.labels else reply for reply in rows["answer"]], strict=True)


run(answer)

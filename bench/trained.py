"""Label reviews the way a careful engineer would, with OpenAI's official SDK.

This is the peer in trained_test.go. It writes JSON: the labels in the order of the
rows, and the seconds that they took, which leave out Python's start and its imports.
"""

import argparse
import asyncio
import csv
import json
import time

from openai import AsyncOpenAI
from openai.types.shared_params import ResponseFormatJSONSchema

INSTRUCTIONS = (
    "Classify the sentiment of the product review. "
    "Reply with one line of JSON and nothing else, in this form:\n"
    '{"sentiment": "positive" or "negative"}'
)
RESPONSE_FORMAT: ResponseFormatJSONSchema = {
    "type": "json_schema",
    "json_schema": {
        "name": "review",
        "strict": True,
        "schema": {
            "type": "object",
            "properties": {"sentiment": {"type": "string", "enum": ["positive", "negative"]}},
            "required": ["sentiment"],
            "additionalProperties": False,
        },
    },
}
# An answer takes about 10 tokens. The rest is room for white space.
MAX_TOKENS = 64


async def label_all(texts: list[str], base_url: str, model: str, concurrency: int) -> list[str]:
    """Return the label of each text, with at most `concurrency` calls in flight."""
    client = AsyncOpenAI(base_url=base_url, api_key="unused")
    slots = asyncio.Semaphore(concurrency)

    async def label(text: str) -> str:
        async with slots:
            reply = await client.chat.completions.create(
                model=model,
                messages=[
                    {"role": "system", "content": INSTRUCTIONS},
                    {"role": "user", "content": f"Review: {text}"},
                ],
                response_format=RESPONSE_FORMAT,
                temperature=0,
                max_tokens=MAX_TOKENS,
            )
        return json.loads(reply.choices[0].message.content or "")["sentiment"]

    async with client:
        return await asyncio.gather(*map(label, texts))


def main() -> None:
    """Label the file that the command line names."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("input", help="a CSV file with a column 'text'")
    parser.add_argument("--base-url", required=True)
    parser.add_argument("--model", required=True)
    parser.add_argument("--concurrency", type=int, required=True)
    args = parser.parse_args()
    with open(args.input, newline="", encoding="utf-8") as file:
        texts = [row["text"] for row in csv.DictReader(file)]
    start = time.monotonic()
    labels = asyncio.run(label_all(texts, args.base_url, args.model, args.concurrency))
    print(json.dumps({"labels": labels, "seconds": time.monotonic() - start}))


if __name__ == "__main__":
    main()

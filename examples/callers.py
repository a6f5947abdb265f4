"""Makes 50 calls at once, every other one streamed, and knows nothing of rate limits.

pip install groq
sluice exec --upstream groq -- python examples/callers.py MODEL
"""

import asyncio
import sys

from groq import AsyncGroq


async def ask(client, model, n):
    streamed = n % 2 == 1
    reply = await client.chat.completions.create(
        model=model,
        max_completion_tokens=200,
        messages=[{"role": "user", "content": f"Give one fact about the number {n}."}],
        stream=streamed,
    )
    if streamed:
        text = "".join([c.delta.content or "" async for chunk in reply for c in chunk.choices])
    else:
        text = reply.choices[0].message.content
    print(f"{n}: {text}")


async def main(model="demo"):
    async with AsyncGroq(max_retries=0) as client:  # so that any 429 would end the program
        await asyncio.gather(*(ask(client, model, n) for n in range(50)))


asyncio.run(main(*sys.argv[1:]))

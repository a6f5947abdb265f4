import datetime
import decimal
import json
import subprocess
import sys
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from conftest import Provider
from pydantic import BaseModel

import sluice

KINDS = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "arrow": pa.Table.from_pylist, "list": list}
each_kind = pytest.mark.parametrize("make", KINDS.values(), ids=KINDS)


def records(frame):
    if isinstance(frame, pd.DataFrame):
        return frame.astype(object).where(frame.notna(), None).to_dict("records")
    if isinstance(frame, pl.DataFrame):
        return frame.to_dicts()
    return frame.to_pylist() if isinstance(frame, pa.Table) else frame


def column(frame, name):
    return [row[name] for row in records(frame)]


def texts(*values):
    return [{"text": value} for value in values]


class Part(BaseModel):
    name: str
    weight: float


class Review(BaseModel):
    mood: Literal["good", "bad"]
    stars: int | None
    urgent: bool
    tags: list[str]
    parts: list[Part]


REVIEW = {"mood": "bad", "stars": 2**53 + 1, "urgent": True, "tags": ["é"], "parts": [{"name": "lid", "weight": 1}]}


def test_an_awkward_pandas_frame_gets_each_rows_own_answer_and_no_other_change(provider):
    n = 60
    frame = pd.DataFrame(
        {
            "text": [f"row {i}" for i in range(n)],
            "shop": pd.Categorical(
                ["north", "south"] * (n // 2), categories=["south", "north", "unused"], ordered=True
            ),
            "count": pd.array([None if i % 7 == 0 else 2**60 + i for i in range(n)], dtype="Int64"),
            "at": pd.date_range("2024-03-30", periods=n, freq="h", tz="Europe/Berlin"),
            "thing": [object() for _ in range(n)],
            7: np.arange(n, dtype="float32"),
        },
        index=pd.Index([i // 3 for i in range(n)], name="order"),
    )
    frame = frame.sample(frac=1, random_state=1)
    frame = frame[frame[7] % 5 != 0].rename_axis(columns="facts")
    frame.attrs["source"] = "shop"
    before = frame.copy()

    result = sluice.run(frame, "ECHO {{text}}|{{shop}}|{{count}}|{{at}}|{{7}}", **provider.settings)

    pd.testing.assert_frame_equal(frame, before)
    pd.testing.assert_frame_equal(result.drop(columns=["output", "status", "error"]), before, check_exact=True)
    assert result.attrs == before.attrs
    assert list(result["output"]) == [
        f"{text}|{shop}|{'' if count is pd.NA else count}|{at}|{number:g}"
        for text, shop, count, at, _, number in frame.itertuples(index=False)
    ]


@each_kind
def test_fields_keep_their_types_beside_failed_and_skipped_rows(provider, make):
    frame = make(texts(json.dumps(REVIEW), "no JSON", None))
    result = sluice.run(frame, "ECHO {{text}}", schema=Review, attempts=1, **provider.settings)

    assert type(result) is type(frame)
    answered, failed, skipped = records(result)
    assert {name: answered[name] for name in REVIEW} == REVIEW
    assert column(result, "status") == ["answered", "failed", "skipped"]
    assert failed["error"].startswith("invalid")
    assert [failed[name] for name in REVIEW] == [skipped[name] for name in REVIEW] == [None] * len(REVIEW)


@pytest.mark.parametrize(
    ("make", "types"), [(pd.DataFrame, lambda f: dict(f.dtypes)), (pl.DataFrame, lambda f: f.schema)]
)
def test_the_types_do_not_depend_on_the_answers(provider, make, types):
    frame = make(texts(json.dumps(REVIEW), " "))
    results = [
        sluice.run(f, "ECHO {{text}}", schema=Review, **provider.settings) for f in (frame, frame[1:], frame[:0])
    ]
    assert [len(result) for result in results] == [2, 1, 0]
    assert types(results[0]) == types(results[1]) == types(results[2])


def test_a_field_of_several_types_is_json_text_only_where_a_column_has_one_type(provider):
    schema = {"type": "object", "properties": {"x": {"type": ["integer", "string"]}}, "required": ["x"]}
    rows = texts('{"x": 1}', '{"x": "one"}')
    for make, want in (pd.DataFrame, [1, "one"]), (pl.DataFrame, ["1", '"one"']):
        assert column(sluice.run(make(rows), "ECHO {{text}}", schema=schema, **provider.settings), "x") == want


@each_kind
def test_the_frames_columns_keep_their_names_although_they_are_not_sent(provider, make):
    rows = [{"Review Text": f"{i}", "status": "private", "sluice_row": "mine", "repeat": "no"} for i in range(2)]
    result = sluice.run(make(rows), "ECHO {{review_text}}", repeat=1, **provider.settings)
    assert records(result) == [
        row | {"sluice_repeat": 1, "output": row["Review Text"], "sluice_status": "answered", "error": None}
        for row in rows
    ]
    assert all(b"private" not in path.read_bytes() for path in Path(".sluice").iterdir())


@each_kind
def test_chunks_and_repeats_repeat_the_row(provider, make):
    frame = make([{"id": 1, "text": "One two. Three four."}, {"id": 2, "text": "Five."}])
    result = sluice.run(frame, "ECHO {{text}}", chunk="text=12", repeat=2, **provider.settings)
    assert [(r["id"], r["chunk"], r["repeat"], r["text"].strip()) for r in records(result)] == [
        (row, chunk, repeat, text)
        for row, chunk, text in [(1, 1, "One two."), (1, 2, "Three four."), (2, 1, "Five.")]
        for repeat in (1, 2)
    ]


@each_kind
def test_details_have_their_types(provider, make):
    before = datetime.datetime.now(datetime.UTC) - datetime.timedelta(seconds=1)
    frame = make(texts(*(f"row {i}" for i in range(7)), ""))
    priced = provider.settings | {"price_in": 1e6, "price_out": 1e6}
    *answered, skipped = records(sluice.run(frame, "{{text}}", pack=7, details=True, **priced))
    for row in answered:
        assert before < row["answered_at"] <= datetime.datetime.now(datetime.UTC)
        assert (row["model"], row["pack"]) == ("openai/m", 7)
    tokens = sum(row["input_tokens"] + row["output_tokens"] for row in answered)
    assert sum(row["cost"] for row in answered) == pytest.approx(tokens)
    assert tokens == provider.count("Tokens")
    assert skipped["answered_at"] is skipped["cost"] is None


@each_kind
def test_a_column_of_conversations_needs_no_prompt(provider, make):
    chats = [[{"role": "user", "content": f"ECHO é{i}"}] for i in range(2)]
    result = sluice.run(make([{"chat": chat} for chat in chats]), messages="chat", **provider.settings)
    assert column(result, "output") == ["é0", "é1"]
    assert column(result, "chat") == chats


def test_repeats_repeat_the_index(provider):
    frame = pd.DataFrame(texts("a", "b"), index=pd.MultiIndex.from_tuples([("x", 2), ("x", 1)]))
    result = sluice.run(frame, "ECHO {{text}}", repeat=2, **provider.settings)
    pd.testing.assert_index_equal(result.index, frame.index.repeat(2))


@each_kind
def test_embeddings_are_lists_of_numbers(provider, make):
    first, skipped = column(sluice.run(make(texts("a", "")), embed="{{text}}", **provider.settings), "embedding")
    assert isinstance(first, list)
    assert first == pytest.approx(provider.embedding("a"))
    assert skipped is None


def test_values_reach_the_prompt_as_text(provider):
    values = {
        'é "q" \\ \n {{text}} \u2028 😀': 'é "q" \\ \n {{text}} \u2028 😀',
        "half \ud83d": "half \ufffd",
        np.int64(3): "3",
        decimal.Decimal("1.50"): "1.50",
        datetime.date(2024, 3, 4): "2024-03-04",
        ("é", 1): '["é",1]',
        float("nan"): "",
        pd.NA: "",
        pd.NaT: "",
    }
    rows = [{"text": value, "end": "."} for value in values] + [{"end": "."}]
    result = sluice.run(rows, "ECHO <{{text}}>{{end}}", **provider.settings)
    assert column(result, "output") == [f"<{text}>." for text in [*values.values(), ""]]


def test_a_value_without_a_text_is_refused_before_any_call(provider):
    with pytest.raises(TypeError, match="type set"):
        sluice.run(texts("a" * 1000) * 1000 + texts({"b"}), "{{text}}", **provider.settings)
    assert provider.count() == 0


def test_pictures_are_attached_from_paths_and_from_bytes(provider):
    picture = (Path(__file__).parents[2] / "docs/status.png").read_bytes()
    Path("a.png").write_bytes(picture)
    rows = [{"picture": value} for value in (Path("a.png"), picture, {"bytes": picture, "path": None})]
    result = sluice.run(rows, "What is this?", attach="{{picture}}", provider="demo")
    assert column(result, "status") == ["answered"] * 3


def test_nothing_is_bought_twice(provider):
    def calls_for(rows, prompt="ECHO {{text}}", provider=provider, **settings):
        before = provider.count()
        result = sluice.run(texts(*rows), prompt, **provider.settings, **settings)
        assert [output[0] for output in column(result, "output")] == list(rows)
        return provider.count() - before

    rows = "abcdefghijklmnopqrst"
    assert calls_for(rows) == 20
    assert calls_for(rows) == 0
    assert calls_for("ca") == 0
    assert calls_for("z" + rows) == 1
    assert calls_for(rows, "ECHO {{text}}!") == 20
    assert calls_for(rows, system="Be brief.") == 20
    assert calls_for(rows, provider=Provider()) == 20
    assert calls_for(rows, limit="1000/s", max_tokens=np.int64(50)) == 0


def test_a_budget_is_for_one_call(provider):
    priced = provider.settings | {"price_in": 0, "price_out": 1e6, "max_tokens": 5, "budget": 20}
    for rows in "abcde", "fghij", "klmno", "pqrst", "uvwxy":
        assert column(sluice.run(texts(*rows), "ECHO {{text}}", **priced), "status") == ["answered"] * 5


def test_a_plan_sends_nothing_and_leaves_nothing(provider, monkeypatch):
    frame = pd.DataFrame(texts("a", "b", "a", "c"))
    with monkeypatch.context() as patch:
        patch.delenv("OPENAI_API_KEY")
        plan = sluice.plan(frame, "ECHO {{text}}", **provider.settings)
    assert (plan["calls"], provider.count(), Path(".sluice").exists()) == (3, 0, False)
    assert "3 to make" in repr(plan)
    assert "give `price_in`" in repr(plan)
    sluice.run(frame[:1], "ECHO {{text}}", **provider.settings)
    assert sluice.plan(frame, "ECHO {{text}}", **provider.settings)["calls"] == 2


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"prompt": "{{txt}}"}, 'did you mean "text"'),
        ({"prompt": "{text}"}, "single braces"),
        ({"prompt": None}, "`prompt` is missing"),
        ({"max_tokens": "many"}, "`max_tokens` takes a whole number"),
        ({"modle": "m"}, 'no setting named "modle"'),
        ({"out": "x.csv"}, "`out` is for files"),
        ({"key_env": "UNSET"}, "`key_env`"),
    ],
)
def test_a_wrong_setting_is_named_as_python_writes_it(provider, settings, words):
    with pytest.raises(sluice.InvalidError, match=words):
        # The rows are more than a pipe holds, and the command may end without reading them.
        sluice.run(texts("a" * 1000) * 1000, **{"prompt": "{{text}}"} | provider.settings | settings)
    assert provider.count() == 0


@pytest.mark.parametrize("frame", [pl.LazyFrame(texts("a")), pd.Series(["a"]), ["a"], "reviews.csv"])
def test_what_is_no_frame_is_refused(frame):
    with pytest.raises(TypeError, match="dict"):
        sluice.run(frame, "{{text}}", provider="demo")


def test_pandas_needs_no_pyarrow_and_importing_needs_nothing():
    program = """
import sys, sluice
assert not {"narwhals", "pandas", "pydantic"} & set(sys.modules)
sys.modules["pyarrow"] = None
import pandas
print(sluice.run(pandas.DataFrame({"a": ["x"]}), "{{a}}", field="tags:list", provider="demo")["tags"].map(type)[0])
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "<class 'list'>\n"


def test_a_missing_number_changes_no_other_prompt(provider):
    for stars in [4, 5], [4, 5, None]:
        result = sluice.run(pd.DataFrame({"stars": stars}), "ECHO {{stars}}", **provider.settings)
        assert list(result["output"][:2]) == ["4", "5"]
    assert provider.count() == 2

"""Sends one library's files through jobs, and checks that it reads them back equal: libraries.py LIBRARY DIR."""

import datetime as dt
import decimal
import json
import os
import subprocess
import sys

ADDED = ["output", "status", "error", "topics", "place"]
SCHEMA = {
    "type": "object",
    "properties": {
        "topics": {"type": "array", "items": {"enum": ["a", "b"]}},
        "place": {
            "type": "object",
            "properties": {"name": {"type": "string"}, "floor": {"type": "integer"}, "open": {"type": "boolean"}},
            "required": ["name", "floor", "open"],
        },
    },
    "required": ["topics", "place"],
}
TEXTS = ["één", 'a "b",\nc', None]


def run(source, *flags, prompt="{{text}}", extension=".parquet"):
    out = source + "-out" + extension
    command = ["sluice", "run", source, "--provider", "demo", "--prompt", prompt, "--schema", json.dumps(SCHEMA)]
    subprocess.run([*command, "--store", "memory", "--out", out, *flags], check=True)
    return out


def check_pandas():
    import numpy as np
    import pandas as pd
    import pyarrow.parquet as pq
    from pandas.testing import assert_frame_equal

    frame = pd.DataFrame(
        {
            "text": TEXTS,
            "small": np.array([1, -2, 3], np.int8),
            "large": np.array([2**64 - 1, 0, 1], np.uint64),
            "nullable": pd.array([1, None, 3], "Int32"),
            "half": np.array([0.1, -2, np.inf], np.float16),
            "single": np.array([0.1, np.nan, -0.0], np.float32),
            "grade": pd.Categorical(["high", "low", None], ["low", "middle", "high"], ordered=True),
            "when": pd.to_datetime(["2024-03-04 12:30:05.123456789", None, "1969-01-01 00:00:00.0"]).tz_localize(
                "Asia/Seoul"
            ),
            "took": pd.to_timedelta([1.5, None, 3], "s"),
            "month": pd.period_range("2024-01", periods=3, freq="M"),
            "day": [dt.date(2024, 3, 4), None, dt.date(1, 1, 1)],
            "price": [decimal.Decimal("-0.05"), None, decimal.Decimal("12.30")],
            "raw": [b"\x00\xff", b"\\x00", b""],
            "tags": [["a", None], [], None],
            "nested": [{"a": [{"b": 1.5}], "c": b"\xff"}, None, {"a": [], "c": None}],
            "nothing": [None] * 3,
        }
    )
    indexes = {
        "shuffled": pd.Index([7, 3, 5]),
        "range": pd.RangeIndex(100, 106, 2),
        "levels": pd.MultiIndex.from_arrays([list("xyx"), pd.date_range("2024", periods=3)], names=["id", None]),
    }
    for name, index in indexes.items():
        frame.set_axis(index).to_parquet(name + ".parquet")
        source = name + ".parquet"
        out = run(source)
        assert pq.read_table(out).drop(ADDED).equals(pq.read_table(source))
        back = pd.read_parquet(out)
        # pandas cannot compare dicts that hold arrays.
        assert_frame_equal(back.drop(columns=[*ADDED, "nested"]), pd.read_parquet(source).drop(columns="nested"))
        assert list(back.index) == list(index)
        assert back.place.iloc[0] == json.loads(back.output.iloc[0])["place"]
    assert list(pd.read_parquet("range.parquet-out.parquet", filters=[("small", "<", 0)]).small) == [-2]
    assert list(pd.read_parquet(run("shuffled.parquet", "--repeat", "2")).index) == [7, 7, 3, 3, 5, 5]

    pd.DataFrame(TEXTS).to_parquet("unnamed.parquet")
    assert list(pd.read_parquet(run("unnamed.parquet", prompt="{{0}}")).columns) == ["0", *ADDED]

    plain = frame[["text", "small", "single"]].astype({"small": "int64", "single": "float64"})
    plain.to_json("array.json", orient="records", indent=2, double_precision=15)
    back = pd.read_json(run("array.json", extension=".jsonl"), lines=True)
    assert_frame_equal(back.drop(columns=ADDED), pd.read_json("array.json"))


def check_polars():
    import polars as pl
    from polars.testing import assert_frame_equal

    frame = pl.DataFrame(
        {
            "text": TEXTS,
            "grade": pl.Series(["high", "low", None], dtype=pl.Enum(["low", "middle", "high"])),
            "kind": pl.Series(["x", "y", "x"], dtype=pl.Categorical),
            "when": pl.Series([dt.datetime(2024, 3, 4, 12)] * 3).dt.replace_time_zone("Europe/Paris"),
            "took": [dt.timedelta(seconds=1.5), None, dt.timedelta(days=-1)],
            "clock": [dt.time(18, 0, 0, 5), None, dt.time()],
            "price": pl.Series([decimal.Decimal("-0.05"), None, decimal.Decimal("12.30")], dtype=pl.Decimal(20, 2)),
            "vector": pl.Series([[0.1, 2], [3, 4], [float("nan"), None]], dtype=pl.Array(pl.Float32, 2)),
            "half": pl.Series([0.1, -2, 3], dtype=pl.Float16),
            "small": pl.Series([255, 0, None], dtype=pl.UInt8),
            "nested": [{"a": [[1], []], "b": b"\x00"}, None, {"a": None, "b": b"text"}],
            "nothing": [None] * 3,
        }
    )
    frame.write_parquet("one.parquet", metadata={"owner": "me"})
    out = run("one.parquet")
    back = pl.read_parquet(out)
    assert_frame_equal(back.drop(ADDED), frame, check_exact=True)
    assert back.schema["topics"] == pl.List(pl.String)
    assert back.schema["place"] == pl.Struct({"name": pl.String, "floor": pl.Int64, "open": pl.Boolean})
    assert pl.read_parquet_metadata(out)["owner"] == "me"
    assert pl.scan_parquet(out).filter(pl.col("half") < 0).collect().height == 1

    os.mkdir("parts")
    for i in range(3):
        frame.slice(i, 1).write_parquet(f"parts/{i}.parquet")
    assert_frame_equal(pl.read_parquet(run("parts")).drop(ADDED), frame, check_exact=True)


def check_duckdb():
    import duckdb

    duckdb.sql("""CREATE TABLE t AS SELECT 'row ' || i AS text, i % 2 AS part, i::utinyint AS small, uuid() AS id,
        interval 3 day AS took, map {i: [date '2024-03-04']} AS days, {'a': [{'b': i / 3}]} AS nested,
        '{"a": 1}'::json AS json, timestamp_ns '2024-03-04 12:00:00.5' AS stamp, 1.25::decimal(9, 2) AS price
        FROM range(6) AS r (i)""")
    duckdb.sql("COPY t TO 'parts' (FORMAT parquet, PARTITION_BY part, WRITE_PARTITION_COLUMNS)")
    back = duckdb.read_parquet(run("parts"))
    own = back.select(f"* EXCLUDE ({', '.join(ADDED)})")
    assert own.types == duckdb.table("t").types, own.types
    assert own.order("text").fetchall() == duckdb.table("t").fetchall()
    assert back.select("topics, place").types == ["VARCHAR[]", 'STRUCT("name" VARCHAR, floor BIGINT, open BOOLEAN)']


def check_datasets():
    import datasets
    import PIL.Image

    features = datasets.Features(
        text=datasets.Value("string"),
        label=datasets.ClassLabel(names=["bad", "good"]),
        image=datasets.Image(),
        spans=datasets.List({"start": datasets.Value("int32")}),
    )
    pictures = [PIL.Image.new("RGB", (40, 30), (n, 0, 0)) for n in range(3)]
    columns = {"text": TEXTS, "label": [1, 0, 1], "image": pictures, "spans": [[{"start": 1}], [], None]}
    data = datasets.Dataset.from_dict(columns, features)
    os.makedirs("set/data")
    with open("set/README.md", "w") as readme:
        readme.write("# A dataset")
    for i in range(2):
        data.shard(2, i).to_parquet(f"set/data/train-0000{i}-of-00002.parquet")

    back = datasets.Dataset.from_parquet(run("set", "--attach", "{{image}}"))
    assert list(back["status"]) == ["answered"] * 3
    assert back.features["topics"] == datasets.List(datasets.Value("string"))
    own = back.remove_columns(ADDED)
    assert own.features == features, own.features
    assert own.data.to_pylist() == data.data.to_pylist()
    assert own[2]["image"].getpixel((0, 0)) == (2, 0, 0)


if __name__ == "__main__":
    os.chdir(sys.argv[2])
    globals()["check_" + sys.argv[1]]()

"""Takes values out of the caller's frame, and joins results to it."""

import datetime
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw

# A float holds every integer below this exactly.
_EXACT_INTEGERS = 2**53


class Column(NamedTuple):
    """A column of results, with its type as docs/programs.md describes it."""

    name: str
    type: Any
    values: list[Any]


class Records:
    """A list of dicts."""

    def __init__(self, records: Sequence[Mapping[Any, Any]]) -> None:
        if not all(isinstance(record, Mapping) for record in records):
            raise TypeError('each row of a list must be a dict, such as {"text": "..."}')
        self._records = records
        self.columns = {str(key): key for record in records for key in record}
        self.rows = len(records)

    def values(self, name: str) -> list[Any]:
        return [record.get(self.columns[name]) for record in self._records]

    def joined(self, positions: list[int], columns: list[Column]) -> Any:
        records = [dict(self._records[position]) for position in positions]
        for column in columns:
            key = self.columns.get(column.name, column.name)
            for record, value in zip(records, _for_python(column), strict=True):
                record[key] = value
        return records


class Table:
    """A frame of pandas, Polars, Arrow or another library that narwhals knows."""

    def __init__(self, native: Any) -> None:
        self._frame = nw.from_native(native, eager_only=True, pass_through=True)
        if not isinstance(self._frame, nw.DataFrame):
            raise TypeError(
                f"expected a pandas, Polars or Arrow frame or a list of dicts, not {type(native).__name__}; "
                "a lazy frame must be collected first"
            )
        self.columns = {str(key): key for key in self._frame.columns}
        self.rows = len(self._frame)

    def values(self, name: str) -> list[Any]:
        return list(self._frame.get_column(self.columns[name]).to_list())

    def joined(self, positions: list[int], columns: list[Column]) -> Any:
        frame = self._frame if len(positions) == self.rows else self._frame[positions, :]
        if not frame.implementation.is_pandas_like():
            for name, kind, values in columns:
                fitted = [_for_arrow(value, kind) for value in values]
                frame = frame.with_columns(nw.new_series(name, fitted, _dtype(kind), backend=frame.implementation))
            return frame.to_native()
        # Plain narwhals would make floats of integers with nulls, and would need pyarrow for lists.
        pandas = nw.get_native_namespace(frame)
        native = frame.to_native().copy()
        for column in columns:
            dtype = _PANDAS_TYPES.get(str(column.type), "object")
            series = pandas.Series(_for_python(column), dtype=dtype, index=native.index)
            native[self.columns.get(column.name, column.name)] = series
        return native


def wrap(frame: Any) -> Records | Table:
    return Records(frame) if isinstance(frame, list | tuple) else Table(frame)


def as_lines(frame: Records | Table, names: list[str]) -> Iterator[str]:
    """Return some columns of each row as a JSON object."""
    encode = json.JSONEncoder(default=_for_json, ensure_ascii=False, separators=(",", ":")).encode
    for values in zip(*map(frame.values, names), strict=True):
        yield encode(dict(zip(names, map(_without_fraction, values), strict=True)))


def _without_fraction(value: Any) -> Any:
    """Write 4.0 as 4. One missing value makes floats of pandas' integers, and must not change the other prompts."""
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < _EXACT_INTEGERS else value


def _for_json(value: Any) -> Any:
    if isinstance(value, bytes | bytearray | memoryview):
        return "\\x" + value.hex()
    if hasattr(value, "tolist"):  # NumPy's numbers and arrays
        return value.tolist()
    if type(value).__name__ in ("NAType", "NaTType"):  # pandas' nulls
        return None
    # Its text would be a description, often with an address in memory.
    if type(value).__str__ is object.__str__:  # type: ignore[comparison-overlap]
        raise TypeError(f"a prompt cannot hold a value of the type {type(value).__name__}; make it text or bytes first")
    return str(value)


_PANDAS_TYPES = {
    "text": "str",
    "integer": "Int64",
    "float": "float64",
    "boolean": "boolean",
    "instant": "datetime64[us, UTC]",
}

_DTYPES = {
    "integer": nw.Int64(),
    "float": nw.Float64(),
    "boolean": nw.Boolean(),
    "instant": nw.Datetime("us", "UTC"),
    "vector": nw.List(nw.Float32()),
}


def _dtype(kind: Any) -> Any:
    if isinstance(kind, list):
        return nw.List(_dtype(kind[0]))
    if isinstance(kind, dict):
        return nw.Struct({name: _dtype(member) for name, member in kind.items()})
    return _DTYPES.get(kind, nw.String())


def _for_python(column: Column) -> list[Any]:
    if column.type == "instant":
        return [_for_arrow(value, column.type) for value in column.values]
    return column.values


def _for_arrow(value: Any, kind: Any) -> Any:
    """Fit a value to its type. A value that may have any type becomes JSON text, as it does in Parquet."""
    if value is None:
        return None
    match kind:
        case "json":
            return json.dumps(value, ensure_ascii=False)
        case "instant":
            return datetime.datetime.fromisoformat(value)
        case "integer":
            return int(value)
        case "float":
            return float(value)
        case "vector":
            return list(map(float, value))
        case [item_kind]:
            return [_for_arrow(item, item_kind) for item in value]
        case dict():
            return {name: _for_arrow(value.get(name), member) for name, member in kind.items()}
    return value

"""Writes tests/fixtures/rows.parquet with pyarrow: python tests/python/write_parquet.py"""

import json
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

noon = datetime(2026, 3, 4, 12, 0, 0, 250000)
columns = {
    "text": pa.array(['Café "5"', "007", ""]),
    "intent": pa.array([0, 1, 0]),
    "weight": pa.array([0.1, 2, 0], pa.float32()),
    "intents": pa.array([[1, 0], [], [1]]),
    "big": pa.array([2**64 - 1, 0, None], pa.uint64()),
    "price": pa.array([Decimal("-0.05"), Decimal("12.50"), None], pa.decimal128(9, 2)),
    "day": pa.array([date(2026, 3, 4), date(1969, 12, 31), None]),
    "local": pa.array([noon, datetime(1969, 12, 31, 23, 59, 59), None], pa.timestamp("ns")),
    "utc": pa.array([noon, None, None], pa.timestamp("us", "UTC")),
    "slots": pa.array([[{"slot": "a", "at": 1}], [], None]),
    "counts": pa.array([[("a", 1)], [], None], pa.map_(pa.string(), pa.int32())),
    "gap": pa.array([1.0, float("nan"), -1.5]),
    "image": pa.array([b"\xff\xd8"] * 3),
    "pair": pa.array([{"text": "nested"}] * 3),
}
classes = {"names": ["RateBook", "PlayMusic"], "_type": "ClassLabel"}
features = {"intent": classes, "intents": {"feature": classes, "_type": "Sequence"}}
table = pa.table(columns, metadata={"huggingface": json.dumps({"info": {"features": features}})})
pq.write_table(
    table,
    Path(__file__).parent.parent / "fixtures" / "rows.parquet",
    row_group_size=2,
    compression={"text": "zstd", "intent": "snappy", "weight": "snappy"},
    write_statistics=False,
)

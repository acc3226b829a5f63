"""Prints, in base64, a birth and a data message of every type, as pysparkplug encodes them.

It keeps a negative Int8 or Int16 in its own size, and leaves the types out of a data message.
"""

import base64
from datetime import datetime, timezone

from pysparkplug import DataType as T, DBirth, DData, Metric

moment = datetime(2023, 11, 14, 22, 13, 20, 123000, timezone.utc)
metrics = [
    ("int8", T.INT8, -128),
    ("int16", T.INT16, -32768),
    ("int32", T.INT32, -2147483648),
    ("int64", T.INT64, -9223372036854775807),
    ("uint8", T.UINT8, 255),
    ("uint16", T.UINT16, 65535),
    ("uint32", T.UINT32, 4294967295),
    ("uint64", T.UINT64, 18446744073709551615),
    ("float", T.FLOAT, -21.7),
    ("double", T.DOUBLE, 0.1 + 0.2),
    ("nan", T.FLOAT, float("nan")),
    ("null", T.INT32, None),
    ("Inputs/boolean", T.BOOLEAN, False),
    ("string", T.STRING, "21 °C"),
    ("text", T.TEXT, "a\nb"),
    ("uuid", T.UUID, "0b6f6f5e-3c1d-4e0a-9a51-7d2f4c8e1a90"),
    ("datetime", T.DATETIME, moment),
    ("bytes", T.BYTES, b"\x00\xff"),
    ("file", T.FILE, b"hi"),
    ("int8s", T.INT8_ARRAY, (-128, 127)),
    ("int16s", T.INT16_ARRAY, (-32768, 255)),
    ("int32s", T.INT32_ARRAY, (-1, 65535)),
    ("int64s", T.INT64_ARRAY, (-9223372036854775807, 4294967295)),
    ("uint8s", T.UINT8_ARRAY, (255, 0)),
    ("uint16s", T.UINT16_ARRAY, (65535, 1)),
    ("uint32s", T.UINT32_ARRAY, (4294967295, 1)),
    ("uint64s", T.UINT64_ARRAY, (18446744073709551615, 1)),
    ("floats", T.FLOAT_ARRAY, (0.1, -21.7)),
    ("doubles", T.DOUBLE_ARRAY, (0.1, -1e300)),
    ("booleans", T.BOOLEAN_ARRAY, (False, True) + (False,) * 6 + (True,)),
    ("strings", T.STRING_ARRAY, ("a", "", "é")),
    ("datetimes", T.DATETIME_ARRAY, (moment,)),
]

for seq, kind in enumerate([DBirth, DData]):
    samples = tuple(
        Metric(timestamp=1700000000500, name=name if kind is DBirth else None, alias=alias, datatype=datatype, value=value)
        for alias, (name, datatype, value) in enumerate(metrics)
    )
    print(base64.b64encode(kind(timestamp=1700000001000, seq=seq, metrics=samples).encode()).decode())

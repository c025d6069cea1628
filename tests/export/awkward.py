"""Texts and tables that an export could easily get wrong."""

from decimal import Decimal

import numpy as np
import pyarrow as pa

AWKWARD_TEXTS = ["it's", 'a "b"', "back\\slash\\", "two\nlines", "</script><b>", "=1+1", "%s ${x} `t` &lt;", "été 日本"]


def awkward_table(seed, rows, unseen=False):
    """Return a table with neighbouring values of every type, so that thresholds fall on values, and with nulls and NaN.

    With `unseen`, it also has categories and nulls that a table without it may lack.
    """
    random, steps = np.random.default_rng(seed), np.arange(6)
    doubles = [
        0.0,
        1e-7,
        0.1,
        np.nextafter(0.1, 1),
        1 / 3,
        np.nextafter(1 / 3, 1),
        -1.7e308,
        1.7e308,
        np.inf,
        -np.inf,
        5e-324,
    ]
    moments = 1767225599_999_997 + steps
    values = {
        "whole": pa.array([20240101, 20240102, 2**53, 2**53 + 1, -5, -4]),
        "double": pa.array([*doubles, np.nan]),
        "single": pa.array([0.1, np.nextafter(np.float32(0.1), 1), 0.2, 0.3, 2.5, np.nan], pa.float32()),
        "price": pa.array([Decimal(int(step) + 1997) / 100 for step in steps], pa.decimal128(9, 2)),
        "day": pa.array(20451 + steps, pa.int32()).cast(pa.date32()),
        "local": pa.array(moments, pa.timestamp("us")),
        "instant": pa.array(moments, pa.timestamp("us", "UTC")),
        "clock": pa.array(43199_999_997 + steps, pa.time64("us")),
        "wait": pa.array(999_997 + steps, pa.duration("us")),
        "flag": pa.array([True, False]),
        "code": pa.array([0.1, 2.5, -3, np.nan] + [7] * unseen, pa.float32()),
        "".join(AWKWARD_TEXTS[:6]): pa.array(AWKWARD_TEXTS + ["new"] * unseen),
    }
    null_shares = [0.15 * (unseen or random.random() < 0.5) for _ in values]
    indices = [
        pa.array(random.integers(0, len(choices), rows), mask=random.random(rows) < share)
        for choices, share in zip(values.values(), null_shares, strict=True)
    ]
    labels = pa.array(AWKWARD_TEXTS).take(random.integers(0, 3, rows) + seed % 6)
    return pa.table([*map(pa.Array.take, values.values(), indices), labels], [*values, "y"])


def repeated(table):
    """Return a table with each row so often that boosting takes even random targets for a pattern."""
    return pa.concat_tables([table] * 20)

"""A hash table from non-negative integers to integers, for kernels."""

import numpy as np

from mlseg.runtime.jit import Array, bare_helper

KEY, VALUE = 0, 1


def make_table(entries: int) -> Array:
    """Room for `entries` keys. A new key's value is 0."""
    return np.zeros((1 << (entries + entries // 2 + 1).bit_length(), 2), np.int64)


@bare_helper
def slot(table: Array, key: int) -> int:
    """The row that holds `key`, which is added if it is new."""
    mask = len(table) - 1
    row = (key * -0x61C8864680B583EB >> 32) & mask  # Fibonacci hashing
    while table[row, KEY] != 0 and table[row, KEY] != key + 1:
        row = (row + 1) & mask
    table[row, KEY] = key + 1
    return row

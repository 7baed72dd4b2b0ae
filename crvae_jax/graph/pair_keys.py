"""Pair keys: a (head, tail) pair packed into one int64, so that a set of pairs is a sorted array."""

import numpy as np
from jaxtyping import Bool, Int

from crvae_jax.graph.shapes import PairKeys

Keys = Int[np.ndarray, "*shape"]


def pack(heads: Int[np.ndarray, "*#shape"], tails: Int[np.ndarray, "*#shape"]) -> Keys:
    """Returns head * 2³² + tail, which sorts by head and then by tail. The arguments broadcast."""
    return np.asarray(heads, np.int64) << 32 | np.asarray(tails)


def unpack(keys: Keys) -> tuple[Int[np.ndarray, "*shape"], Int[np.ndarray, "*shape"]]:
    """Returns the int32 heads and tails of `keys`."""
    return (keys >> 32).astype(np.int32), (keys & 0xFFFFFFFF).astype(np.int32)


def sort_unique(keys: PairKeys) -> PairKeys:
    """`np.unique` for non-negative keys. Sorting is several times as fast as that function's hashing."""
    keys = np.sort(keys)
    return keys[np.diff(keys, prepend=-1) != 0]


def to_triples(keys: PairKeys, relation: int) -> Int[np.ndarray, "pairs 3"]:
    heads, tails = unpack(keys)
    return np.stack([heads, np.full_like(heads, relation), tails], axis=1)


def reverse(keys: Keys) -> Keys:
    """Swaps each key's head and tail."""
    heads, tails = unpack(keys)
    return pack(tails, heads)


def add_reverses(keys: PairKeys) -> PairKeys:
    """Returns the sorted union of `keys` and their reverses."""
    return sort_unique(np.concatenate([keys, reverse(keys)]))


def drop_direction(keys: Keys) -> Keys:
    """Maps a pair and its reverse to the same key."""
    return np.minimum(keys, reverse(keys))


def isin_sorted(keys: Keys, sorted_keys: PairKeys) -> Bool[np.ndarray, "*shape"]:
    """`np.isin` by binary search in `sorted_keys`."""
    if not len(sorted_keys):
        return np.zeros(np.shape(keys), bool)
    return sorted_keys.take(np.searchsorted(sorted_keys, keys), mode="clip") == keys

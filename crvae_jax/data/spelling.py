"""Name vectors from the TF-IDF of character n-grams, in any script."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from crvae_jax.graph import matrices as mx

_FIRST_WIDE_CODE_POINT = 0x2E80  # From here on (CJK, kana, Hangul) one character is a syllable or a word.
_SEPARATORS = r"\x00-/:-@\[-`{-\x7f\u2000-\u206f\u3000-\u3004\u3008-\u3020\s"  # Punctuation and spaces.
_WORD = re.compile(rf"[^{_SEPARATORS}]+")
_TOKEN = re.compile(rf"[^{_SEPARATORS}\u2e80-\U0010ffff]+|[^{_SEPARATORS}]")


class Spelling(NamedTuple):
    """Unit-length TF-IDF rows, and the hash of each column's n-gram."""

    weights: sparse.csr_array
    hashes: np.ndarray


def split_words(name: str) -> list[str]:
    """Splits a name at spaces and punctuation."""
    return _WORD.findall(unicodedata.normalize("NFKC", name))


def tokenize(name: str) -> list[str]:
    """The words in lower case, where each wide character counts as one."""
    return _TOKEN.findall(unicodedata.normalize("NFKC", name.casefold()))


def compute_tfidf(names: Sequence[str], fitted_on: int | None = None) -> Spelling:
    """The binary TF-IDF of each word's n-grams: 3 to 5 letters, or 1 to 2 wide characters.

    idf = log((1 + n) / (1 + document frequency)) + 1, over the first `fitted_on` names only, so that adding names
    to a model does not change the vectors of the others.
    """
    name_indices, hashes = _hash_ngrams(names)
    hashes, columns = np.unique(hashes, return_inverse=True)
    shape = (len(names), len(hashes))
    weights = sparse.csr_array(
        (np.ones(len(name_indices), np.float32), (name_indices, columns.astype(np.int32))), shape=shape
    )
    fitted = weights[:fitted_on]
    document_counts = np.bincount(fitted.indices, minlength=len(hashes))
    idf = np.log((1 + fitted.shape[0]) / (1 + document_counts)) + 1
    weights.data = idf[weights.indices].astype(np.float32)
    weights.data /= np.repeat(np.sqrt(weights.power(2).sum(axis=1)), np.diff(weights.indptr))
    return Spelling(weights, hashes)


def project(spelling: Spelling, dimension: int) -> np.ndarray:
    """Reduces TF-IDF rows to dense vectors of unit length.

    It is a random projection whose signs come from each n-gram's hash. Unlike a truncated SVD, it preserves
    rare n-grams, which identify a name. Without the normalization, short vectors would be nearest to every query.
    """
    parts = []
    for part in range(-(-dimension // 64)):
        bits = np.unpackbits(_mix_bits(spelling.hashes + np.uint64(part + 1)).astype("<u8").view(np.uint8))
        parts.append(spelling.weights @ (bits.reshape(-1, 64) * np.float32(2) - 1))
    vectors = np.hstack(parts)[:, :dimension]
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)


def _hash_ngrams(names: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Each n-gram's name index and hash. A NUL between words keeps n-grams from spanning them."""
    texts = [" " + " \0 ".join(split_words(name.casefold()) or [name]) + " \0" for name in names]
    code_points = np.frombuffer("".join(texts).encode("utf-32-le"), "<u4").astype(np.uint64)
    name_of_character = np.repeat(np.arange(len(names), dtype=np.int32), [len(text) for text in texts])
    character_widths = np.select([code_points == 0, code_points >= _FIRST_WIDE_CODE_POINT], [6.0, 2.5], 1.0)
    name_indices, hashes = [], []
    rolling_hashes, width = np.zeros_like(code_points), np.zeros_like(character_widths)
    for offset in range(5):
        rolling_hashes = _mix_bits(rolling_hashes[: len(code_points[offset:])] + code_points[offset:])
        width = width[: len(rolling_hashes)] + character_widths[offset:]
        starts = np.flatnonzero((width >= 2.5) & (width <= 5))
        name_indices.append(name_of_character[starts])
        hashes.append(rolling_hashes[starts])
    return np.concatenate(name_indices), np.concatenate(hashes)


def _mix_bits(values: np.ndarray) -> np.ndarray:
    """The 64-bit hash finalizer of SplitMix64."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        values = (values ^ (values >> np.uint64(shift))) * np.uint64(factor)
    return values ^ (values >> np.uint64(31))


def build_word_matrix(names: Sequence[str]) -> sparse.csr_array:
    """The binary `[names, tokens]` matrix of which name contains which token."""
    rows = [*map(tokenize, names)]
    token_to_column: dict[str, int] = {}
    columns = [token_to_column.setdefault(token, len(token_to_column)) for row in rows for token in row]
    name_indices = np.arange(len(rows)).repeat([*map(len, rows)])
    return mx.build_matrix(name_indices, np.array(columns), (len(rows), max(len(token_to_column), 1))).sign()

"""Adapts the generator to ranking. A *proposer* gives one relation's likely pairs and their log-probabilities."""

import functools
import math
import threading
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from crvae_jax.graph import matrices as mx
from crvae_jax.graph import pair_keys
from crvae_jax.graph.joins import IndexedMatrix
from crvae_jax.graph.shapes import EntityIndices, EntityMask, PairKeys, PairValues
from crvae_jax.models import sampling
from crvae_jax.models.likelihoods.softmax import density
from crvae_jax.models.model import Model
from crvae_jax.ops.compilation import FAST_COMPILATION
from crvae_jax.ops.devices import map_in_batches
from crvae_jax.ops.threads import trim_malloc_arenas
from crvae_jax.ranker.memoization import Memoizing

_SAMPLE_COUNT = 2**15
_MIN_TOP_K = 16
_LOGITS_PER_BATCH = 2**25
_MIN_LOGITS_FOR_TRIM = 2**27  # A smaller pass, such as one query, would spend more time trimming than it saves memory.


class _TopTails(NamedTuple):
    """For each head: the fields of its `density.TailDistribution`, with only the top-k allowed tails' logits."""

    queries: Float[Array, "heads width"]
    log_normalizers: Float[Array, " heads"]
    corrected_tails: Int[Array, "heads candidates"]
    corrections: Float[Array, "heads candidates"]
    tails: Int[Array, "heads k"]
    logits: Float[Array, "heads k"]


_compute_head_log_probs = jax.jit(density.compute_head_log_probs, compiler_options=FAST_COMPILATION)


@functools.partial(jax.jit, compiler_options=FAST_COMPILATION)
def _compute_masked_distribution(
    model: Model,
    tables: density.EntityTables,
    relation: int,
    heads: Int[Array, " heads"],
    tail_mask: Bool[Array, " entities"],
) -> density.TailDistribution:
    """It selects no top-k logits, since each k would compile it again."""
    distribution = density.compute_tail_distribution(model, tables, heads, relation)
    return distribution._replace(logits=jnp.where(tail_mask[None], distribution.logits, -np.inf))


def _round_up_top_k(k: float) -> int:
    """Rounds up to a power of 4, since each value of k is compiled separately."""
    return 4 ** math.ceil(math.log(max(k, _MIN_TOP_K), 4))


class SoftmaxProposer:
    """Exact probabilities of a softmax model. A head costs one softmax over all entities, whose result is cached."""

    def __init__(self, model: Model, tables: density.EntityTables, relation: int) -> None:
        self._compute_distribution = functools.partial(_compute_masked_distribution, model, tables, relation)
        self._tail_table = np.asarray(tables.tails)
        self._head_log_probs = np.asarray(_compute_head_log_probs(model, tables, relation))
        self._cache_lock = threading.Lock()
        self._log_normalizers = np.zeros(model.size, np.float32)
        # Query vectors are appended, so the pages of the unused rows are never allocated.
        self._queries = np.empty_like(self._tail_table)
        self._query_count = 0
        self._corrections = mx.Matrix((model.size, model.size), dtype=np.float32)
        self._head_to_query = np.full(model.size, -1, np.int32)

    def propose_pairs(
        self, count: int, head_mask: EntityMask, tail_mask: EntityMask, adjacency: IndexedMatrix, max_heads: int
    ) -> PairKeys:
        """Returns the sorted keys of the `count` likeliest pairs that are not in `adjacency`.

        It considers only the top tails of the `max_heads` likeliest heads.
        """
        top_heads = self._select_top_heads(head_mask, max_heads)
        if not len(top_heads):
            return np.zeros(0, np.int64)
        k = _round_up_top_k(2 * count / len(top_heads) + np.median(adjacency.degrees[top_heads]))
        top = self._find_top_tails(top_heads, tail_mask, k)
        log_probs = np.ravel(top.logits + (self._head_log_probs[top_heads] - top.log_normalizers)[:, None])
        heads, tails = np.repeat(top_heads, top.tails.shape[1]), np.ravel(top.tails)
        rows = np.flatnonzero((adjacency.get_values(heads, tails) == 0) & (heads != tails) & (log_probs > -np.inf))
        rows = rows[np.argsort(-log_probs[rows], kind="stable")[:count]]
        return np.sort(pair_keys.pack(heads[rows], tails[rows]))

    def propose_tails(self, heads: EntityIndices, tail_mask: EntityMask, count: int) -> PairKeys:
        """Pairs each head with its likeliest allowed tails: `count` of them, rounded up."""
        top = self._find_top_tails(heads, tail_mask, _round_up_top_k(count))
        return pair_keys.pack(heads[:, None], np.asarray(top.tails))[top.logits > -np.inf]

    def propose_heads(self, tails: EntityIndices, head_mask: EntityMask, count: int) -> PairKeys:
        """Pairs each tail with the `count` allowed heads of highest marginal probability."""
        return pair_keys.pack(self._select_top_heads(head_mask, count)[:, None], tails[None]).ravel()

    def get_evaluated_heads(self, head_mask: EntityMask, max_heads: int) -> EntityMask:
        """The heads for which `propose_pairs` evaluates a softmax."""
        is_evaluated = np.zeros_like(head_mask)
        is_evaluated[self._select_top_heads(head_mask, max_heads)] = True
        return is_evaluated

    def compute_log_probs(self, keys: PairKeys) -> PairValues:
        """Returns log P(head) + log P(tail | head)."""
        heads, tails = pair_keys.unpack(keys)
        uncached_heads = np.unique(heads[self._head_to_query[heads] < 0])
        if len(uncached_heads):
            self._find_top_tails(uncached_heads, np.ones(len(self._tail_table), bool), k=0)
        logits = mx.compute_dense_dots(self._queries, self._tail_table, self._head_to_query[heads], tails)
        logits += mx.get_values(self._corrections, heads, tails)
        return self._head_log_probs[heads] + logits - self._log_normalizers[heads]

    def _select_top_heads(self, head_mask: EntityMask, count: int) -> EntityIndices:
        heads = np.flatnonzero(head_mask).astype(np.int32)
        return heads[np.argsort(-self._head_log_probs[heads], kind="stable")[:count]]

    def _find_top_tails(self, heads: EntityIndices, tail_mask: EntityMask, k: int) -> _TopTails:
        """Also caches each head's query vector, log-normaliser and corrections."""
        entity_count = len(self._tail_table)
        max_batch_size = 2 ** min(max(int(math.log2(_LOGITS_PER_BATCH / entity_count)), 5), 8)
        if len(heads) * entity_count >= _MIN_LOGITS_FOR_TRIM:
            trim_malloc_arenas()  # The batches are mapped separately, and cannot reuse the heap's freed memory.

        def compute_batch(batch: EntityIndices) -> _TopTails:
            distribution = self._compute_distribution(batch, tail_mask)
            logits, tails = jax.lax.top_k(distribution.logits, min(k, entity_count))
            return _TopTails(**distribution._replace(logits=logits)._asdict(), tails=tails)

        top = map_in_batches(compute_batch, heads, (1, 32, max_batch_size))
        with self._cache_lock:
            is_uncached = self._head_to_query[heads] < 0
            rows = self._query_count + np.arange(is_uncached.sum())
            self._query_count += len(rows)
            self._queries[rows] = top.queries[is_uncached]
            self._log_normalizers[heads[is_uncached]] = top.log_normalizers[is_uncached]
            entries = np.nonzero(is_uncached[:, None] & (top.corrections != 0))
            self._corrections = self._corrections + mx.build_square_matrix(
                heads[entries[0]], top.corrected_tails[entries], entity_count, top.corrections[entries]
            )
            self._head_to_query[heads[is_uncached]] = rows  # Written last, since readers take no lock.
        return top


class MonteCarloProposer:
    """The interface of `SoftmaxProposer` for a model without a closed form. Probabilities are sample frequencies."""

    def __init__(self, model: Model, relation: int) -> None:
        heads, tails = map(np.asarray, sampling.generate(jax.random.key(0), model, relation, _SAMPLE_COUNT))
        is_valid = heads >= 0
        self._counts = IndexedMatrix(mx.build_square_matrix(heads[is_valid], tails[is_valid], model.size))

    def propose_pairs(
        self, count: int, head_mask: EntityMask, tail_mask: EntityMask, adjacency: IndexedMatrix, max_heads: int
    ) -> PairKeys:
        heads, tails = mx.get_entry_rows(self._counts.matrix), self._counts.columns
        entries = np.flatnonzero((adjacency.get_values(heads, tails) == 0) & head_mask[heads] & tail_mask[tails])
        entries = entries[np.argsort(-self._counts.values[entries], kind="stable")[:count]]
        return np.sort(pair_keys.pack(heads[entries], tails[entries]))

    def propose_tails(self, heads: EntityIndices, tail_mask: EntityMask, count: int) -> PairKeys:
        """Returns every sampled pair of `heads`, regardless of `tail_mask` and `count`."""
        segment_ids, entries = mx.gather_row_entries(self._counts.matrix, heads)
        return pair_keys.pack(heads[segment_ids], self._counts.columns[entries])

    def propose_heads(self, tails: EntityIndices, head_mask: EntityMask, count: int) -> PairKeys:
        """Returns every sampled pair of `tails`, regardless of `head_mask` and `count`."""
        segment_ids, entries = mx.gather_row_entries(self._counts.transposed.matrix, tails)
        return pair_keys.pack(self._counts.transposed.columns[entries], tails[segment_ids])

    def get_evaluated_heads(self, head_mask: EntityMask, max_heads: int) -> EntityMask:
        return np.ones_like(head_mask)

    def compute_log_probs(self, keys: PairKeys) -> PairValues:
        """Returns log((count + 1 / entity_count) / sample_count)."""
        entity_count = self._counts.matrix.shape[0]
        return np.log((self._counts.get_values(*pair_keys.unpack(keys)) + 1 / entity_count) / _SAMPLE_COUNT)


Proposer = SoftmaxProposer | MonteCarloProposer


class ProposerFactory(Memoizing):
    """Builds a relation's proposer. If one network serves all relations, the proposers share its entity tables."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self._model = model

    def __call__(self, relation: int) -> Proposer:
        member = self._model.member(relation)
        if not member.likelihood.has_closed_form_density:
            return MonteCarloProposer(member, relation)
        if member is self._model:
            tables = self.compute_once(ProposerFactory._compute_shared_tables)
        else:
            tables = density.compute_entity_tables(member)
        return SoftmaxProposer(member, tables, relation)

    def _compute_shared_tables(self) -> density.EntityTables:
        return density.compute_entity_tables(self._model)

"""Samples raw or distinct new triples from the generator, in batches."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator

import jax
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array

from crvae_jax.errors import InputError
from crvae_jax.graph import pair_keys
from crvae_jax.graph.triples import Triples, TripleSet
from crvae_jax.inference.arrivals import sample_without_replacement
from crvae_jax.models import sampling
from crvae_jax.models.likelihoods import get_likelihood
from crvae_jax.models.model import Model
from crvae_jax.ops import devices
from crvae_jax.run import Run

_MAX_HEADS_PER_BATCH = 8192
_MIN_HEADS_PER_BATCH = 1024
_HEADS_PER_STEERED_BATCH = 8192  # Each such batch first computes a weight for every head.
_MIN_HEADS_PER_RELATION = 4096  # Samples share heads only beyond this many.
_MAX_REUSE = 256
_NOVEL_OVERSAMPLING = 8  # The typical number of samples for each distinct new triple, when many are requested.
_CACHED_PROGRAM_COUNT = 8
_MIN_NOVEL_FRACTION = 1e-3  # Below this yield of new pairs, sampling with replacement gives up.
_MAX_LOW_YIELD_SAMPLES = 20_000


@functools.lru_cache(_CACHED_PROGRAM_COUNT)
def _build_program(count: int, reuse: int, is_typed: bool, mesh: Mesh) -> Callable[..., sampling.Pairs]:
    """A program that samples one batch on each device."""

    def sample_batch(
        batch_index: Array, key: Array, model: Model, relation: Array, examples: Array | None, temperature: Array
    ) -> sampling.Pairs:
        key = functools.reduce(jax.random.fold_in, (relation, batch_index), jax.random.wrap_key_data(key))
        masks = model.masks(relation)._asdict() if is_typed else {}
        return sampling.generate(key, model, relation, count, **masks, like=examples, roam=temperature, reuse=reuse)

    return devices.map_over_devices(sample_batch, mesh)


class PairSampler:
    """Samples `count` triples for a relation. The result does not depend on the number of devices.

    Args:
        run: A trained run.
        count: The number of triples for each relation.
        is_novel: Whether to return distinct new triples rather than raw samples.
        seed: The random seed.
        reuse: How many tails are sampled for each head. By default it grows with `count`, but is 1 when
            sampling without replacement.
        examples: Triples that each relation's samples stay close to.
        temperature: How far from `examples` they may be, from 0 to 1.
    """

    def __init__(
        self,
        run: Run,
        count: int,
        is_novel: bool,
        seed: int = 0,
        reuse: int | None = None,
        examples: TripleSet | None = None,
        temperature: float | None = None,
    ) -> None:
        supports_reuse = get_likelihood(run.config.model.likelihood).supports_reuse
        if not isinstance(seed, int | np.integer) or not 0 <= seed < 2**31:
            raise InputError(f"Expected an integer seed from 0 to {2**31 - 1}, got {seed!r}.")
        if not supports_reuse and reuse not in (None, 1):
            raise InputError("--reuse would have no effect: a squared-error model decodes each pair from its own z.")
        has_density = run.model.likelihood.has_closed_form_density and run.model.architecture.sampling == "density"
        self._avoids_repeats = is_novel and has_density and examples is None
        if reuse is None:
            # Without replacement, sharing heads would save about half of the time and lose up to a quarter of the hits.
            shares_heads = supports_reuse and not self._avoids_repeats
            sample_count = count * (_NOVEL_OVERSAMPLING if is_novel else 1)
            reuse = int(np.clip(sample_count // _MIN_HEADS_PER_RELATION, 1, _MAX_REUSE)) if shares_heads else 1
        heads_per_batch = _MIN_HEADS_PER_BATCH if examples is None else _HEADS_PER_STEERED_BATCH
        if not is_novel:  # Novel batches do not depend on `count`, so that a lower count gives the same first rows.
            head_count = math.ceil(count / reuse)
            heads_per_batch = max(math.ceil(head_count / math.ceil(head_count / _MAX_HEADS_PER_BATCH)), heads_per_batch)
        self.run, self._count, self._is_novel, self._examples = run, count, is_novel, examples
        self._seed, self._reuse, self._batch_size = seed, reuse, reuse * heads_per_batch
        self._mesh = devices.make_mesh()
        self._model = devices.replicate(run.model, self._mesh)
        self._is_typed = run.config.model.conditional and "type" in run.dataset.vocabulary.details
        self._program = _build_program(self._batch_size, reuse, self._is_typed, self._mesh)
        self._key = np.asarray(jax.random.key_data(jax.random.key(seed)))
        self._temperature = sampling.DEFAULT_TEMPERATURE if temperature is None else temperature

    def sample_batches(self, relation: int) -> Iterator[Triples]:
        return self._sample_novel(relation) if self._is_novel else self._sample_raw(relation)

    def _sample_raw(self, relation: int) -> Iterator[Triples]:
        """Samples of the allowed types, including known triples and repeats."""
        remaining = self._count
        for batch in self._iterate_batches(relation, expected_count=math.ceil(self._count / self._batch_size)):
            yield batch[:remaining]
            if (remaining := remaining - len(batch)) <= 0:
                return

    def _sample_novel(self, relation: int) -> Iterator[Triples]:
        """Distinct new triples, in the order of their first occurrence."""
        dataset, properties = self.run.dataset, self.run.dataset.properties
        is_single_direction = properties.symmetric[relation] or properties.one_way[relation]
        excluded = dataset.settled_triples.get_pair_keys(relation)
        if self._examples is not None:
            excluded = np.union1d(excluded, self._examples.get_pair_keys(relation, is_single_direction))
        if self._avoids_repeats:
            # Only the excluded pairs and the reverses of the others are dropped, so this many suffice.
            max_count = len(excluded) + self._count * (2 if is_single_direction else 1)
            rng = np.random.default_rng([self._seed, relation])
            batches = sample_without_replacement(rng, self.run.model, relation, self._reuse, max_count)
        else:
            batches = (pair_keys.pack(x[:, 0], x[:, 2]) for x in self._iterate_batches(relation, expected_count=0))
        seen, low_yield_count = np.zeros(0, np.int64), 0
        for batch in batches:
            keys = batch[~pair_keys.isin_sorted(batch, excluded)]
            identities = pair_keys.drop_direction(keys) if is_single_direction else keys
            distinct, first_rows = np.unique(identities, return_index=True)
            new_rows = np.sort(first_rows[~pair_keys.isin_sorted(distinct, seen)])[: self._count - len(seen)]
            yield pair_keys.to_triples(keys[new_rows], relation)
            seen = np.sort(np.concatenate([seen, np.sort(identities[new_rows])]), kind="stable")
            if len(seen) == self._count:
                return
            is_low_yield = not self._avoids_repeats and len(new_rows) < _MIN_NOVEL_FRACTION * self._batch_size
            low_yield_count = low_yield_count + self._batch_size if is_low_yield else 0
            if low_yield_count >= _MAX_LOW_YIELD_SAMPLES:
                break
        rest = (
            "none is left"
            if self._avoids_repeats
            else f"fewer than one sample in {1 / _MIN_NOVEL_FRACTION:,.0f} is new"
        )
        hint = "Choose another --relation" if self._examples is None else "Raise --roam"
        raise InputError(
            f"{self.run.relations[relation]} is exhausted: after {len(seen):,} new pairs, {rest}. {hint}"
            + (f", or give at most --count={len(seen)} for this relation." if len(seen) else ".")
        )

    def _iterate_batches(self, relation: int, expected_count: int) -> Iterator[Triples]:
        """An endless stream. Up to `expected_count` batches, the next are dispatched before these are awaited."""
        launch = functools.partial(self._launch, relation)
        pending = launch(0)
        for next_index in itertools.count(self._mesh.size, self._mesh.size):
            prefetched = launch(next_index) if next_index < expected_count else None
            for heads, tails in zip(*map(np.asarray, pending), strict=True):
                triples = np.stack([heads, np.full_like(heads, relation), tails], axis=1)
                # The masks constrain each side alone, so the pair of types is checked here.
                triples = triples[self.run.dataset.types.is_allowed(triples)] if self._is_typed else triples
                if heads.min() < 0 or not len(triples):
                    raise InputError(
                        f"The model samples almost no pair of the types that {self.run.relations[relation]} takes."
                    )
                yield triples
            pending = prefetched or launch(next_index)

    def _launch(self, relation: int, first_batch_index: int) -> sampling.Pairs:
        examples = None
        if self._examples is not None:
            # Padding to one length lets all relations share a compiled program.
            rows = self._examples.array[self._examples.array[:, 1] == relation]
            padding = self._examples.count_by_relation(len(self.run.relations)).max() - len(rows)
            examples = np.pad(rows, ((0, padding), (0, 0)), constant_values=-1)
        return self._program(first_batch_index, self._key, self._model, relation, examples, self._temperature)

"""Generated pairs by name, as a list or as a stream of table batches."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from crvae_jax.curation.resolution import add_query_entities
from crvae_jax.data.arguments import TableSource, as_facts
from crvae_jax.errors import InputError
from crvae_jax.graph.triples import Triples, TripleSet
from crvae_jax.inference.sampler import PairSampler
from crvae_jax.io.facts import Pair
from crvae_jax.io.writers import Columns
from crvae_jax.ops.threads import prefetch_in_thread
from crvae_jax.run import Run, require_conditional

_PREFETCHED_BATCH_COUNT = 32  # The time to sample a batch and the time to score it vary independently.


class SampleStream(NamedTuple):
    """The run with any names that only the examples have, the number of rows in all, and their batches."""

    run: Run
    row_count: int
    batches: Iterator[Triples]


def draw(
    run: Run,
    count: int,
    *,
    relations: Iterable[str] | None = None,
    novel: bool = False,
    like: TableSource | None = None,
    roam: float | None = None,
    seed: int = 0,
) -> list[Pair]:
    """Samples pairs of the allowed types from the generator.

    Args:
        run: A trained run.
        count: The number of pairs for each relation.
        relations: The relations to sample. By default all, or those that `like` has.
        novel: Whether to return distinct new pairs rather than raw samples. If a relation has too few, it raises
            `InputError`.
        like: Example pairs to stay close to, or a table of them. It implies `novel`.
        roam: The temperature around `like`, from 0 for the examples themselves to 1 for no preference.
        seed: The random seed.

    Example:
        >>> head, relation, tail = crvae_jax.draw(run, 100, relations="causes", novel=True)[0]  # doctest: +SKIP
    """
    stream = open_sample_stream(run, count, relations, novel, like, roam, seed)
    return [pair for batch in stream.batches for pair in stream.run.dataset.decode(batch)]


def open_sample_stream(
    run: Run,
    count: int,
    relations: Iterable[str] | None = None,
    novel: bool = False,
    like: TableSource | None = None,
    roam: float | None = None,
    seed: int = 0,
    reuse: int | None = None,
) -> SampleStream:
    """See `draw` and `PairSampler` for the arguments."""
    if relations is not None or novel or like is not None:
        require_conditional(run.config)
    if not isinstance(count, int | np.integer) or count < 1:
        raise InputError(f"Expected an integer count >= 1, got count={count!r}.")
    if not 0 <= (roam or 0) <= 1:
        raise InputError(f"Expected 0 <= roam <= 1, got roam={roam}.")
    if roam is not None and like is None:
        raise InputError("--roam would have no effect without --like.")
    # An unconditional model ignores the relation, so it has one stream.
    available, examples = list(range(len(run.relations) if run.config.model.conditional else 1)), None
    if like is not None:
        run, examples = _encode_examples(run, like)
        available = np.unique(examples.array[:, 1]).tolist()
    selected = available if relations is None else run.dataset.require_relations(relations)
    if without_example := set(selected) - set(available):
        raise InputError(f"No example has the relation {run.relations[min(without_example)]}.")
    sampler = PairSampler(run, count, novel or like is not None, seed, reuse, examples, roam)
    return SampleStream(
        run, count * len(selected), itertools.chain.from_iterable(map(sampler.sample_batches, selected))
    )


def sample_independently(run: Run, count: int, seed: int = 0) -> Triples:
    """`count` independent raw samples for each relation."""
    require_conditional(run.config)
    return np.concatenate([*open_sample_stream(run, count, seed=seed, reuse=1).batches])


def to_table(stream: SampleStream, with_scores: bool, on_rows: Callable[[int], object]) -> Iterator[Columns]:
    """An unconditional model's pairs have an empty relation."""
    run = stream.run
    scored = _score_batches(run, stream.batches) if with_scores else ((batch, {}) for batch in stream.batches)
    for batch, score_columns in scored:
        columns = run.dataset.to_columns(batch, **score_columns)
        yield columns if run.config.model.conditional else columns | {"relation": [""] * len(batch)}
        on_rows(len(batch))


def _score_batches(run: Run, batches: Iterator[Triples]) -> Iterator[tuple[Triples, dict[str, list]]]:
    from crvae_jax.inference.calibration import get_calibrator
    from crvae_jax.inference.predictor import get_predictor
    from crvae_jax.inference.scoring import compute_scores

    predictor = get_predictor(run)
    calibrator = get_calibrator(predictor)
    for batch in prefetch_in_thread(filter(len, batches), _PREFETCHED_BATCH_COUNT):
        scorer = predictor.get_scorer(predictor.get_canonical_relation(batch[0, 1])[0], calibrator)
        scores = compute_scores(predictor, scorer, batch)
        yield batch, {"score": scores.values.tolist(), "status": scores.statuses.tolist()}


def _encode_examples(run: Run, like: TableSource) -> tuple[Run, TripleSet]:
    facts = as_facts(like)
    facts = facts.select_rows(~facts.is_negated)
    if not len(facts.triples):
        raise InputError("Expected at least one true pair in `like`, got none.")
    if not run.has_active_latent:
        raise InputError(
            "This model is from a release in which z had no effect, so it cannot be steered. Train it again."
        )
    run.dataset.require_relations(facts.relations)
    run = add_query_entities(run, facts.mentions, warning="added as entities that may be sampled")
    return run, TripleSet(run.dataset.orient_bipartite(run.dataset.encode(facts)))

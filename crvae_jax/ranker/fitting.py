"""Fits the ensemble by edge masking: each fold's masked triples are predicted from the features of the others."""

import bisect
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float, Int

from crvae_jax.graph import matrices as mx
from crvae_jax.graph import pair_keys
from crvae_jax.graph.shapes import PairKeys
from crvae_jax.graph.triples import TripleSet
from crvae_jax.ops.threads import count_available_cpus, map_in_threads
from crvae_jax.ranker import candidate_generation, examples, network
from crvae_jax.ranker.feature_union import FeatureUnion
from crvae_jax.ranker.features.degrees import estimate_missing_degrees
from crvae_jax.ranker.training_graph import TrainingGraph

_NEGATIVES_PER_POSITIVE = 24
_MIN_TOTAL_NEGATIVES = 60_000
_PSEUDO_POSITIVES = 4  # Added to a relation's positive count, so that a relation with none still gets negatives.
_MAX_QUERIED_HEADS = 20_000  # For each fold and relation.
_EDGES_PER_QUERY = 8
_QUERY_COUNT_RANGE = (32, 4096)  # For each fold, relation and direction.
_ACTIVE_ENTITY_WEIGHT = 0.05  # Lets an entity be queried although it seems to miss no edge.
_POSITIVES_PER_BATCH = 192
_NEGATIVES_PER_BATCH = 576
_STEPS_PER_CHUNK = 50
_MAX_EPOCHS = 30  # Over the positives. More would overfit.
_MIN_STEPS = 300
_L2_COEFFICIENT = 200.0  # l2_penalty = _L2_COEFFICIENT / positive_count^1.5.
_STANDARDIZATION_BATCHES = 32
_SCALE_EPSILON = 0.1  # Added to each standard deviation, so that a rarely nonzero feature is not amplified.


class Fold(NamedTuple):
    """A split of the known triples.

    Attributes:
        visible: The triples from which features are computed.
        masked: The positives.
        relations: The relations for which it gives examples.
        exposure: The odds of being masked, divided by this, are the rate. In a random fold it is the masked fraction.
        weights: The weight of each masked triple, in (0, 1]. Training samples positives in proportion to it.
        is_temporal: Whether the masked triples are the newest ones, rather than random ones.
    """

    visible: TripleSet
    masked: TripleSet
    relations: Int[np.ndarray, " fold_relations"]
    exposure: float
    weights: Float[np.ndarray, " masked"] | None = None
    is_temporal: bool = False


class TrainingBudget(NamedTuple):
    """The number of networks, and the limits on each one's steps and on the positives of all folds together."""

    member_count: int
    max_steps: int
    max_positives: int


class _SampleLimits(NamedTuple):
    """The size of one fold's sample for one relation."""

    max_positives: int
    negatives_per_positive: float


def fit_ensemble(
    folds: Sequence[Fold],
    build_graph: Callable[[TripleSet], TrainingGraph],
    seed: int,
    budget: TrainingBudget,
    on_progress: Callable[[], object],
    on_loss: Callable[[int, float], object],
) -> network.Ensemble:
    """Trains an ensemble of networks on the examples of all folds.

    Args:
        build_graph: Builds the graph of a fold's visible triples.
        on_progress: Called after each relation of each fold, and once after training.
        on_loss: Called with the step and the training loss.
    """
    masked_counts = np.concatenate([np.bincount(fold.masked.array[:, 1]) for fold in folds])
    max_positives = _find_common_cap(masked_counts, budget.max_positives)
    positive_count = np.minimum(masked_counts, max_positives).sum()
    max_negatives = max(budget.max_steps * _NEGATIVES_PER_BATCH, _MIN_TOTAL_NEGATIVES)  # Training samples no more.
    negative_count = np.clip(_NEGATIVES_PER_POSITIVE * positive_count, _MIN_TOTAL_NEGATIVES, max_negatives)
    limits = _SampleLimits(max_positives, negatives_per_positive=negative_count / positive_count)
    dataset, relation_count = _build_dataset(folds, build_graph, seed, limits, on_progress)
    ensemble = _train_on_dataset(dataset, relation_count, seed, budget, on_loss)
    on_progress()
    return ensemble


def _find_common_cap(counts: Int[np.ndarray, " groups"], max_total: int) -> int:
    """Returns the largest cap, up to max(counts), for which min(counts, cap) sums to at most `max_total`."""
    caps = range(1, counts.max() + 1)
    return max(bisect.bisect(caps, max_total, key=lambda cap: np.minimum(counts, cap).sum()), 1)


def count_steps(folds: Sequence[Fold]) -> int:
    """Returns how often `fit_ensemble` calls `on_progress`."""
    return sum(len(fold.relations) for fold in folds) + 1


def _build_dataset(
    folds: Sequence[Fold],
    build_graph: Callable[[TripleSet], TrainingGraph],
    seed: int,
    limits: _SampleLimits,
    on_progress: Callable[[], object],
) -> tuple[network.Examples, int]:
    """Returns the examples of all folds, and the graphs' relation count."""

    def process_fold(fold_index: int) -> tuple[list[network.Examples], int]:
        fold = folds[fold_index]
        graph = build_graph(fold.visible)

        def process_relation(relation: int) -> network.Examples:
            rng = np.random.default_rng([seed, fold_index, relation])
            part = _build_examples(rng, FeatureUnion(graph, relation), fold, limits)
            on_progress()
            return part

        thread_count = max(count_available_cpus() // len(folds), 1)
        return map_in_threads(process_relation, fold.relations.tolist(), thread_count), graph.relation_count

    parts_by_fold, relation_counts = zip(*map_in_threads(process_fold, range(len(folds))), strict=True)
    parts = [part for fold_parts in parts_by_fold for part in fold_parts]
    return network.Examples(*map(np.concatenate, zip(*parts, strict=True))), relation_counts[0]


def _build_examples(
    rng: np.random.Generator, feature_union: FeatureUnion, fold: Fold, limits: _SampleLimits
) -> network.Examples:
    """A positive's label is its weight."""
    graph, relation = feature_union.graph, feature_union.relation
    is_symmetric = graph.is_symmetric(relation)
    positive_keys = fold.masked.get_pair_keys(relation, with_reverses=is_symmetric)
    positive_fraction = min(limits.max_positives * (1 + is_symmetric) / max(len(positive_keys), 1), 1)
    positive_count = positive_fraction * len(positive_keys)
    candidate_count = candidate_generation.get_candidate_count(graph, relation)
    sample = examples.sample_training_pairs(
        rng,
        feature_union.adjacency.matrix,
        positive_keys,
        _generate_hard_negatives(rng, feature_union, candidate_count),
        random_count=2 * candidate_count,
        max_negatives=math.ceil(limits.negatives_per_positive * (positive_count + _PSEUDO_POSITIVES)),
        positive_fraction=positive_fraction,
    )
    if fold.is_temporal:
        # An entity without a visible triple did not exist at the fold's date, so its pairs are not negatives.
        heads, tails = pair_keys.unpack(sample.keys)
        both_existed = (graph.degrees[heads] > 0) & (graph.degrees[tails] > 0)
        sample = examples.PairSample(*(column[both_existed] for column in sample))
    labels = sample.is_positive.astype(np.float32)
    if fold.weights is not None:
        positives = pair_keys.to_triples(sample.keys[sample.is_positive], relation)
        indices = fold.masked.find(positives)  # A symmetric relation's triple is masked in one of its directions.
        labels[sample.is_positive] = fold.weights[np.where(indices < 0, fold.masked.find(positives[:, ::-1]), indices)]
    return network.Examples(
        features=feature_union.compute_features(sample.keys).astype(np.float16),
        relations=np.full(len(sample.keys), relation, np.int32),
        labels=labels,
        offsets=np.float32(math.log(fold.exposure * positive_fraction)) - sample.log_inclusion,
    )


def _generate_hard_negatives(rng: np.random.Generator, feature_union: FeatureUnion, count: int) -> PairKeys:
    """Returns the sorted keys of each extractor's `count` top pairs, and of up to `count` negated pairs."""
    graph = feature_union.graph
    head_mask = candidate_generation.select_likely_heads(feature_union)
    if head_mask.sum() > _MAX_QUERIED_HEADS:
        is_sampled = rng.random(graph.entity_count) < _MAX_QUERIED_HEADS / head_mask.sum()
        is_head = feature_union.adjacency.degrees > 0
        head_mask &= is_sampled | (is_head & (is_head.sum() <= _MAX_QUERIED_HEADS))
    keys = [candidate_generation.generate_pair_candidates(feature_union, count, head_mask, np.ones_like(head_mask))]
    if graph.budget.query_negatives:
        keys += [_generate_query_negatives(rng, feature_union, are_tails) for are_tails in (False, True)]
    if graph.negated_edges is not None:
        negated = graph.build_negated_adjacency(feature_union.relation)
        keys.append(rng.permutation(pair_keys.pack(mx.get_entry_rows(negated.matrix), negated.columns))[:count])
    return pair_keys.sort_unique(np.concatenate(keys))


def _generate_query_negatives(rng: np.random.Generator, feature_union: FeatureUnion, are_tails: bool) -> PairKeys:
    """Returns the top candidates of sampled entities: `complete` must order these, however low their rates are.

    The sample depends only on the visible graph. Taking the masked pairs' entities would bias the rates.
    """
    graph, relation = feature_union.graph, feature_union.relation
    directed_relation = int(graph.inverse_relations[relation]) if are_tails else relation
    degrees = graph.get_adjacency(directed_relation).degrees
    weights = estimate_missing_degrees(graph, directed_relation) + _ACTIVE_ENTITY_WEIGHT * (degrees > 0)
    query_count = np.clip(degrees.sum() // _EDGES_PER_QUERY, *_QUERY_COUNT_RANGE)
    entities = np.flatnonzero(rng.random(len(weights)) * weights.sum() < query_count * weights).astype(np.int32)
    return candidate_generation.generate_partner_candidates(
        feature_union, entities, are_tails, np.ones(len(weights), bool), graph.budget.query_negatives
    )


def _train_on_dataset(
    dataset: network.Examples,
    relation_count: int,
    seed: int,
    budget: TrainingBudget,
    on_loss: Callable[[int, float], object],
) -> network.Ensemble:
    """Trains on batches with a fixed number of positives. An offset on the logits corrects that oversampling.

    In `dataset`, a positive's label is its weight.
    """
    positives = np.flatnonzero(dataset.labels)
    negatives = np.flatnonzero(dataset.labels == 0)
    weights = np.take(dataset.labels, positives).astype(np.float64)
    probabilities = None if (weights == 1).all() else weights / weights.sum()
    oversampling = (_POSITIVES_PER_BATCH / weights.sum()) / (_NEGATIVES_PER_BATCH / len(negatives))
    dataset = dataset._replace(
        labels=np.sign(dataset.labels), offsets=dataset.offsets + np.float32(math.log(oversampling))
    )
    step_count = min(budget.max_steps, max(_MIN_STEPS, _MAX_EPOCHS * len(positives) // _POSITIVES_PER_BATCH))
    chunk_count = math.ceil(step_count / _STEPS_PER_CHUNK)
    rng = np.random.default_rng(seed)

    def sample_batch_rows(*shape: int) -> Int[np.ndarray, "*shape batch"]:
        positive_rows = rng.choice(positives, (*shape, _POSITIVES_PER_BATCH), p=probabilities)
        negative_rows = rng.choice(negatives, (*shape, _NEGATIVES_PER_BATCH))
        return np.concatenate([positive_rows, negative_rows], axis=-1)

    def generate_chunks() -> Iterator[network.Examples]:
        for _ in range(chunk_count):
            rows = sample_batch_rows(budget.member_count, _STEPS_PER_CHUNK)
            yield network.Examples(*(np.take(column, rows, axis=0) for column in dataset))

    sampled_rows = sample_batch_rows(_STANDARDIZATION_BATCHES).ravel()
    sampled_features = np.take(dataset.features, sampled_rows, axis=0).astype(np.float32)
    return network.train_ensemble(
        jax.random.key(seed),
        generate_chunks(),
        feature_mean=sampled_features.mean(axis=0, keepdims=True),
        feature_scale=sampled_features.std(axis=0, keepdims=True) + _SCALE_EPSILON,
        member_count=budget.member_count,
        relation_count=relation_count,
        l2_penalty=_L2_COEFFICIENT / len(positives) ** 1.5,
        step_count=chunk_count * _STEPS_PER_CHUNK,
        on_loss=on_loss,
    )

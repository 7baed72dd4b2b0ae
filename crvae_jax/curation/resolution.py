"""Replays every assertion of a run in the order of time.

The training table's true rows come first, whenever they were given: a table that still lists a rejected pair does
not overrule the reviewers. Its negations, each update and each verdict count from their own time.
"""

import dataclasses
import logging
from collections.abc import Iterable, Sequence

import numpy as np

from crvae_jax.curation.entities import append_entities, embed_new_entities, find_new_entities
from crvae_jax.data.assertions import Assertions, concatenate_assertions
from crvae_jax.data.dataset import UNKNOWN, Dataset, is_resolved
from crvae_jax.data.summary import format_examples
from crvae_jax.graph.triples import Triples
from crvae_jax.io.facts import Entity, Facts, Mention
from crvae_jax.reviews.annotations import NO, YES, Annotation, Reviews, Spreadsheet
from crvae_jax.reviews.merging import merge_reviews
from crvae_jax.reviews.voting import Verdict, count_votes
from crvae_jax.run import Run, Triple
from crvae_jax.timestamps import parse_timestamp

_log = logging.getLogger(__name__)


def resolve_run(run: Run) -> Run:
    """Recomputes `dataset`, `vectors` and `verdicts` from the run's other fields."""
    training, annotations = run.training, run.reviews.annotations
    dataset = append_entities(training.dataset, (), run.updates)
    extra_entities = [*_find_accepted_entities(run, dataset), *run.query_entities]
    dataset = append_entities(dataset, extra_entities)

    batches = [(training.time, Assertions.from_triples(training.dataset.negated.array, False))]
    for update in run.updates:
        batches.append((update.time, Assertions.from_facts(update.facts, dataset.encode(update.facts, is_stored=True))))
    verdicts = vote_on_triples(dataset, annotations)
    if verdicts:
        verdicts = _drop_mistyped(_apply_in_time_order(dataset, batches), verdicts)
    for triple, verdict in verdicts.items():
        if verdict.label in (YES, NO):
            batches.append((verdict.deciding.time, Assertions.from_triples(to_array([triple]), verdict.label == YES)))

    new_vectors = [*(update.vectors for update in run.updates), embed_new_entities(training, extra_entities)]
    vectors = np.concatenate([training.vectors, *new_vectors]) if any(map(len, new_vectors)) else training.vectors
    dataset = _apply_in_time_order(dataset, batches) if len(batches) > 1 else dataset
    return dataclasses.replace(run, dataset=dataset, vectors=vectors, verdicts=verdicts)


def add_reviews(run: Run, given: Sequence[Reviews | Spreadsheet], stored: Reviews | None = None) -> Run:
    """Merges the `stored` annotations of the run's workdir, and then the `given` review files."""
    if stored is not None:
        run = dataclasses.replace(run, reviews=run.reviews.extend(stored))
    if not given and not run.reviews.annotations:
        return run
    reviews = merge_reviews(run.dataset, run.reviews, given, run.assertion_times)
    return resolve_run(dataclasses.replace(run, reviews=reviews))


def add_query_entities(run: Run, mentions: Iterable[Mention], warning: str | None = None) -> Run:
    """The run with those of `mentions` that it lacks, or the same object if it has them all.

    With `warning`, which says how the caller treats such names, they are logged.
    """
    entities = find_new_entities(run.dataset.vocabulary, Facts.from_pairs((), dict.fromkeys(mentions)))
    if not entities:
        return run
    if warning:
        _log.warning("Not in the table, so %s: %s.", warning, format_examples([entity.name for entity in entities]))
    return resolve_run(dataclasses.replace(run, query_entities=(*run.query_entities, *entities)))


def vote_on_triples(dataset: Dataset, annotations: Sequence[Annotation]) -> dict[Triple, Verdict]:
    """Votes go to the canonical triple, however the pair is spelled. Unknown names and relations get none."""
    return count_votes(find_annotated_triples(dataset, annotations), annotations)


def find_annotated_triples(dataset: Dataset, annotations: Sequence[Annotation]) -> list[Triple | None]:
    triples = dataset.encode(Facts.from_pairs(annotation.pair for annotation in annotations), is_stored=True)
    resolved = is_resolved(triples)
    triples[resolved] = dataset.canonicalize(triples[resolved])
    return [None if UNKNOWN in row else (row[0], row[1], row[2]) for row in triples.tolist()]


def add_annotated_entities(dataset: Dataset, annotations: Sequence[Annotation]) -> Dataset:
    """The dataset with every name that is annotated in one of its relations, so that all votes can be counted."""
    pairs = [x.pair for x in annotations if dataset.find_relation(x.pair.relation) != UNKNOWN]
    return append_entities(dataset, find_new_entities(dataset.vocabulary, Facts.from_pairs(pairs)))


def find_overruled(run: Run) -> list[Triple]:
    """The triples whose verdict a later table or update has reversed."""
    decided = [
        triple for triple, verdict in run.verdicts.items() if verdict.label in (YES, NO) and triple[0] != triple[2]
    ]
    is_known = run.dataset.is_known(to_array(decided)).tolist()
    return [
        triple for triple, known in zip(decided, is_known, strict=True) if known != (run.verdicts[triple].label == YES)
    ]


def to_array(triples: Iterable[Triple]) -> Triples:
    return np.array([*triples], np.int32).reshape(-1, 3)


def _find_accepted_entities(run: Run, dataset: Dataset) -> list[Entity]:
    """The unknown names in accepted pairs. A name that only rejected pairs have does not become an entity."""
    extended = add_annotated_entities(dataset, run.reviews.annotations)
    if extended is dataset:
        return []
    verdicts = _drop_mistyped(extended, vote_on_triples(extended, run.reviews.annotations))
    accepted = to_array(triple for triple, verdict in verdicts.items() if verdict.label == YES)
    return [extended.vocabulary[i] for i in np.unique(accepted[:, ::2]).tolist() if i >= len(dataset.vocabulary)]


def _drop_mistyped(dataset: Dataset, verdicts: dict[Triple, Verdict]) -> dict[Triple, Verdict]:
    """A Yes on a pair whose types the relation does not take has no effect."""
    has_allowed_types = dataset.types.is_allowed(to_array(verdicts)).tolist()
    rows = zip(verdicts.items(), has_allowed_types, strict=True)
    return {triple: verdict for (triple, verdict), is_allowed in rows if is_allowed or verdict.label != YES}


def _apply_in_time_order(dataset: Dataset, batches: list[tuple[str, Assertions]]) -> Dataset:
    ordered = sorted(batches, key=lambda batch: parse_timestamp(batch[0]))
    return dataset.apply_assertions(concatenate_assertions([assertions for _, assertions in ordered]))

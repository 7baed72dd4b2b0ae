"""Describes a dataset, as JSON and in the log."""

import logging
from typing import Any

import numpy as np

from crvae_jax.data.dataset import Dataset
from crvae_jax.io.facts import UNDATED

_EXAMPLE_COUNT = 5
_log = logging.getLogger(__name__)


def summarize_dataset(dataset: Dataset) -> dict[str, Any]:
    """Counts, each relation's properties, and what was merged or skipped."""
    counts = dataset.triples.count_by_relation(len(dataset.relations)).tolist()
    by_relation = {
        name: {
            "pairs": counts[relation],
            **{x: bool(getattr(dataset.properties, x)[relation]) for x in ("symmetric", "one_way", "transitive")},
            "entails": _list_entailed_relations(dataset, relation),
        }
        for relation, name in enumerate(dataset.relations)
    }
    return {
        "pairs": len(dataset.triples),
        "entities": len(dataset.vocabulary),
        "relations": len(dataset.relations),
        "dates": _summarize_dates(dataset),
        **dict.fromkeys(("words", "dimension", "coverage")),
        **dataset.notes,
        "by_relation": by_relation,
    }


def log_summary(dataset: Dataset) -> None:
    notes = dataset.notes
    if "source" in notes:
        _log.info("Data: %s.", notes["source"])
    sizes = len(dataset.triples), len(dataset.vocabulary), len(dataset.relations)
    _log.info("%d pairs, %d entities, %d relation%s.", *sizes, "s" * (len(dataset.relations) > 1))
    if merged := notes["merged"]:
        examples = format_examples([f"{others[0]!r} into {name!r}" for name, others in merged.items()])
        _log.info("Merged spellings or synonyms into %d names: %s. `crvae inspect` lists them.", len(merged), examples)
    if lists := notes.get("names_with_bars"):
        message = "%d names contain a |, such as %r. If they are lists of names, give --split='|'."
        _log.warning(message, lists["count"], lists["examples"][0])
    if notes["skipped"]:
        _log.info("Skipped: %s.", ", ".join(f"{n} {cause.replace('_', ' ')}" for cause, n in notes["skipped"].items()))
    if count := notes.get("names_only_in_similarities"):
        _log.info("%d names are only in a similarity matrix. They are entities without known pairs.", count)
    if "coverage" in notes:
        _log.info("The vectors cover %.1f%% of the names. The others are imputed by spelling.", 100 * notes["coverage"])
    for meaning, mask in (
        ("Taken as symmetric", dataset.properties.symmetric),
        ("Taken as transitive", dataset.properties.transitive),
        ("Listed in both directions between two types, and kept in the first row's", dataset.is_bipartite),
    ):
        if mask.any():
            _log.info("%s: %s.", meaning, ", ".join(np.array(dataset.relations)[mask]))
    entailments = [
        f"{name} → {other}"
        for relation, name in enumerate(dataset.relations)
        for other in _list_entailed_relations(dataset, relation)
    ]
    if entailments:
        _log.info("Nearly every pair of the first relation is a pair of the second: %s.", format_examples(entailments))


def format_examples(items: list[str], limit: int = _EXAMPLE_COUNT) -> str:
    """
    >>> format_examples(["a", "b", "c"], limit=2)
    'a; b; and 1 more'
    """
    return "; ".join(items[:limit]) + (f"; and {len(items) - limit} more" if len(items) > limit else "")


def _summarize_dates(dataset: Dataset) -> dict[str, Any] | None:
    if dataset.dates is None:
        return None
    days = dataset.dates[dataset.dates != UNDATED].astype("datetime64[D]")
    return {"pairs": len(days), "first": str(days.min()), "last": str(days.max())} if len(days) else None


def _list_entailed_relations(dataset: Dataset, relation: int) -> list[str]:
    names = [*dataset.relations, *(f"{name}, reversed" for name in dataset.relations)]
    return [names[index] for index in np.flatnonzero(dataset.properties.entails[relation])]

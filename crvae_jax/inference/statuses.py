"""Classifies triples for the `status` column."""

import numpy as np
from jaxtyping import Shaped

from crvae_jax.data.dataset import HEAD, RELATION, TAIL
from crvae_jax.graph import pair_keys
from crvae_jax.graph.triples import Triples
from crvae_jax.inference.predictor import Predictor

NEW, IMPLIED, UNKNOWN_NAME = SCORED_STATUSES = ("new", "implied", "unknown_name")
KNOWN, NEGATED, TRIVIAL, WRONG_TYPE = "known", "negated", "trivial", "wrong_type"  # Known scores 1, and the others 0.
UNKNOWN_NAME_WARNING = f"scored by spelling and marked {UNKNOWN_NAME}"


def classify_triples(predictor: Predictor, triples: Triples) -> Shaped[np.ndarray, " triples"]:
    dataset = predictor.dataset
    canonical = dataset.canonicalize(triples)
    is_implied = np.zeros(len(triples), bool)
    for relation in np.unique(canonical[:, RELATION]).tolist():
        rows = canonical[:, RELATION] == relation
        is_implied[rows] = predictor.reasoner.is_implied(relation, pair_keys.pack(*canonical[rows, ::2].T))
    first_query_entity = len(dataset.vocabulary) - len(predictor.run.query_entities)
    rules = [  # The first that holds decides.
        (dataset.canonical_triples.contains(canonical), KNOWN),
        (dataset.canonical_negated.contains(canonical), NEGATED),
        (triples[:, HEAD] == triples[:, TAIL], TRIVIAL),
        (~dataset.types.is_allowed(dataset.orient_bipartite(triples)), WRONG_TYPE),
        (dataset.settled_triples.contains(canonical), TRIVIAL),
        (np.maximum(triples[:, HEAD], triples[:, TAIL]) >= first_query_entity, UNKNOWN_NAME),
        (is_implied, IMPLIED),
    ]
    return np.select([holds for holds, _ in rules], [status for _, status in rules], default=NEW)

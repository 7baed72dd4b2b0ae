"""Builds a `TrainingGraph` directly from names and triples."""

import numpy as np

from crvae_jax.data import spelling
from crvae_jax.ranker import similarity
from crvae_jax.ranker.training_graph import FeatureBudget, NameFeatures, TrainingGraph

BUDGET = FeatureBudget(ease_columns=64, rules=16, answers=8, walks=48, diffusion=256, query_negatives=0)


def build_name_features(names, vectors=None):
    """`vectors` must be centred and of unit length. Without them, each name has an orthogonal vector."""
    name_similarity = similarity.compute_name_similarity(spelling.compute_tfidf(names).weights, vectors)
    vectors = np.eye(len(names), dtype=np.float32) if vectors is None else vectors
    return NameFeatures(name_similarity, spelling.build_word_matrix(names), vectors)


def build_graph(triples, name_features, relation_count, **budget_fields):
    """No relation is symmetric."""
    budget = BUDGET._replace(**budget_fields)
    return TrainingGraph(triples, np.zeros(relation_count, bool), name_features, np.arange(relation_count), budget)

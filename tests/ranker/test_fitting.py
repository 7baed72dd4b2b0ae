import numpy as np

from crvae_jax.graph import pair_keys
from crvae_jax.ranker import fitting
from crvae_jax.ranker.feature_union import FeatureUnion
from tests.ranker import graphs


def test_query_negatives_add_new_pairs_for_more_heads_and_tails(clustered):
    def generate_negatives(query_negatives):
        graph = graphs.build_graph(clustered.triples, clustered.graph.names, 2, query_negatives=query_negatives)
        return fitting._generate_hard_negatives(np.random.default_rng(0), FeatureUnion(graph, 0), count=5)

    without, with_queries = generate_negatives(0), generate_negatives(2)

    assert set(without) < set(with_queries)
    assert (np.diff(with_queries) > 0).all()
    assert not np.isin(with_queries, clustered.triples.get_pair_keys(0)).any()
    for before, after in zip(pair_keys.unpack(without), pair_keys.unpack(with_queries), strict=True):
        assert len(set(after)) > 2 * len(set(before))

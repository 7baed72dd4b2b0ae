"""`Model`, the pytree of a CRVAE's parameters and inputs, and its encoder."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from crvae_jax.models.entity_features import EntityFeatures, mask_target_edges
from crvae_jax.models.indices import (
    as_index,
    as_indices,
    as_triples,
    check_in_range,
    convert_arguments,
    is_in_range,
)
from crvae_jax.models.known import KnownTriples, Masks, isin_sorted
from crvae_jax.models.layers import Gaussian
from crvae_jax.models.likelihoods import Likelihood, get_likelihood
from crvae_jax.models.neighbors import NeighborGraph
from crvae_jax.models.network import Architecture, get_tile_size
from crvae_jax.ops.compilation import NO_OPTIMIZATION
from crvae_jax.ops.tiling import map_tiles

Params = dict[str, Any]


class Model(struct.PyTreeNode):
    """A network's parameters with its entity features and known triples. Pass it to jitted functions as an argument.

    Attributes:
        params: The Flax parameter tree. With one network per relation, each leaf has a leading relation axis.
        entities: The features of each entity, computed from the standardized name vectors.
        known: The known triples and the type constraints.
        centre: The mean name vector, which standardization subtracts.
        scale: The scalar that standardization then divides by. A scalar preserves the order of distances.
        architecture: Layer sizes and variant options. Static under `jit`.
        neighbors: The nearest neighbors whose votes correct the network. They apply only if `params` has "votes".

    >>> import crvae_jax
    >>> model = crvae_jax.make_model(jax.random.key(0), [[0, 0, 2], [1, 0, 3]], jnp.eye(4))
    >>> model.size, model.pairs.shape
    (4, (2, 3))
    """

    params: Params
    entities: EntityFeatures
    known: KnownTriples
    centre: Float[Array, "1 dim"]
    scale: Float[Array, ""]
    architecture: Architecture = struct.field(pytree_node=False)
    neighbors: NeighborGraph | None = None

    @property
    def pairs(self) -> Int[Array, "triples 3"]:
        """The known (head, relation, tail) triples. A symmetric relation's appear in one direction."""
        return self.known.triples

    @property
    def size(self) -> int:
        """The number of entities."""
        return len(self.entities.channels)

    @property
    def index_limits(self) -> tuple[int, int, int]:
        """The exclusive upper bounds of a triple's head, relation and tail."""
        return self.size, self.architecture.relation_count, self.size

    @property
    def voting_neighbors(self) -> NeighborGraph | None:
        """`neighbors`, or None if `params` are a network's alone, as those of `make_model` are."""
        return self.neighbors if "votes" in self.params else None

    @property
    def likelihood(self) -> Likelihood:
        return get_likelihood(self.architecture.likelihood)

    def masks(self, relation: Int[ArrayLike, ""]) -> Masks:
        """Boolean masks `heads` and `tails`, each `[entities]`, of the entities whose type `relation` allows.

        A `relation` out of range raises `ValueError`, or gives all-false masks if it is traced.
        """
        index = self._validate_relation(relation)
        is_valid = is_in_range(index, self.architecture.relation_count)
        return jax.tree.map(lambda mask: mask & is_valid, self.known.types.get_masks(index))

    def member(self, relation: Int[ArrayLike, ""]) -> "Model":
        """The single-network model for `relation`. It is `self` unless `architecture.per_relation` is set.

        A `relation` out of range raises `ValueError`. If it is traced, a per-relation model gets NaN parameters.
        """
        index = self._validate_relation(relation)
        if not self.architecture.per_relation:
            return self
        params = jax.tree.map(
            lambda stacked: jnp.asarray(stacked).at[index].get(mode="fill", wrap_negative_indices=False), self.params
        )
        return self.replace(params=params, architecture=dataclasses.replace(self.architecture, per_relation=False))

    def compute_translate_inputs(
        self, entities: Int[ArrayLike, "*batch"] | None = None
    ) -> Float[Array, "*batch inputs"]:
        """Computes the input of the `Translate` module, without dropout.

        With the squared-error likelihood it is the standardized name vector. With the softmax likelihood it is the
        concatenation of the following, for D name dimensions and R relations, 2 D + 4 R + 3 values in all:

        - √D / 2 times the entity's normalized name vector (D), and times the normalized sum of its tails' (D);
        - 3 log(1 + degree), as head of each relation and then as tail of each (2 R);
        - 3 where that degree is positive, and otherwise 0 (2 R);
        - 1.5 log(1 + squared norm) of the sums over the entity's tails, its heads, and its heads' tails (3).

        Args:
            entities: Entity indices, `[...]`. The default is all entities.

        Returns:
            The inputs, `[..., inputs]`. An index out of range gives NaN.
        """
        indices = jnp.arange(self.size) if entities is None else jnp.asarray(as_indices(entities, "entities"))
        inputs = self.member(0).apply("build_translate_inputs", self.entities.take(indices.ravel()))
        inputs = inputs.reshape(*indices.shape, inputs.shape[-1])
        return jnp.where(is_in_range(indices, self.size)[..., None], inputs, jnp.nan)

    def apply(self, method: str, *args: Any, dropout_key: Array | None = None) -> Any:
        """Calls the network's `method` with `params`. Dropout is enabled only if `dropout_key` is given."""
        if self.architecture.per_relation:
            raise ValueError("The model has one network per relation (per_relation=True). Pass model.member(relation).")
        rngs = {} if dropout_key is None else {"dropout": dropout_key}
        network = self.likelihood.network_class(self.architecture)
        return network.apply({"params": self.params}, *args, method=method, rngs=rngs)

    def compute_posterior(self, triples: Int[Array, "*batch 3"]) -> Gaussian:
        """Q(z | triple), with each triple masked out of its own entities' features. NaN if it is out of range."""

        def encode_tile(tile: Array) -> Gaussian:
            sides = mask_target_edges(self.entities, self.known, tile)
            heads, tails = (self.apply("translate_entities", features) for features in sides)
            return self.apply("encode", heads, tails, tile[:, 1])

        posterior = map_tiles(encode_tile, triples.reshape(-1, 3), get_tile_size())
        is_valid = self.is_in_range(triples)[..., None]
        shape = (*triples.shape[:-1], self.architecture.latent)
        return jax.tree.map(lambda x: jnp.where(is_valid, x.reshape(shape), jnp.nan), posterior)

    def map_entities(self, function: Callable[[EntityFeatures], Any]) -> Any:
        """Applies a batched `function` to all entities. It tiles indices, since tiling the features would copy them."""
        return map_tiles(lambda tile: function(self.entities.take(tile)), jnp.arange(self.size), get_tile_size())

    def is_in_range(self, triples: Int[Array, "*batch 3"]) -> Bool[Array, "*batch"]:
        """Whether all three indices of each triple are in range. JAX clamps the others, so callers must mask them."""
        return is_in_range(triples, self.index_limits).all(axis=-1)

    def _validate_relation(self, relation: Int[ArrayLike, ""]) -> Int[ArrayLike, ""]:
        index = as_index(relation, "relation")
        check_in_range(relation, self.architecture.relation_count, "relation")
        return index


@jax.jit
def compute_moments(vectors: Float[ArrayLike, "entities dim"]) -> tuple[Float[Array, "1 dim"], Float[Array, ""]]:
    """The `centre` and `scale` that give the coordinates of `vectors` mean 0 and mean variance 1."""
    vectors = jnp.asarray(vectors, jnp.float32)
    return vectors.mean(axis=0, keepdims=True), jnp.maximum(jnp.sqrt(vectors.var(axis=0).mean()), 1e-12)


@functools.partial(jax.jit, static_argnames="architecture")
def build_model(
    params: Params,
    vectors: Float[ArrayLike, "entities dim"],
    known: KnownTriples,
    centre: Float[ArrayLike, "1 dim"],
    scale: Float[ArrayLike, ""],
    architecture: Architecture,
) -> Model:
    """Computes the entity features from the standardized `vectors` and the `known` triples."""
    standardized = (jnp.asarray(vectors, jnp.float32) - centre) / scale
    likelihood = get_likelihood(architecture.likelihood)
    features = likelihood.build_features(standardized, known.triples, architecture.relation_count)
    return Model(params, features, known, jnp.asarray(centre), jnp.asarray(scale), architecture)


@functools.partial(jax.jit, static_argnames="architecture", compiler_options=NO_OPTIMIZATION)
def init_params(key: PRNGKeyArray, architecture: Architecture) -> Params:
    """The initial parameters of a single network."""
    likelihood = get_likelihood(architecture.likelihood)
    vectors, triples = jnp.ones((1, architecture.dimension), jnp.float32), jnp.zeros((1, 3), jnp.int32)
    features = likelihood.build_features(vectors, triples, architecture.relation_count)
    return likelihood.network_class(architecture).init({"params": key}, features, triples[:, 1])["params"]


@jax.jit
def translate(model: Model) -> Float[Array, "entities width"]:
    """Computes every entity's relationship-enhanced vector (Eq. 1).

    Args:
        model: A single-network model.

    Returns:
        The vectors, `[entities, config.model.translated]`.

    >>> import crvae_jax
    >>> model = crvae_jax.make_model(jax.random.key(0), [[0, 0, 2], [1, 0, 3]], jnp.eye(4))
    >>> translate(model).shape
    (4, 128)
    """
    return model.map_entities(functools.partial(model.apply, "translate_entities"))


@convert_arguments(pairs=as_triples)
@jax.jit
def encode(model: Model, pairs: Int[ArrayLike, "*batch 3"]) -> Gaussian:
    """Computes the posterior Q(z | head, relation, tail) of each triple (Eq. 2).

    A known triple is masked out of its own entities' features.

    Args:
        model: A single-network model.
        pairs: (head, relation, tail) indices, `[..., 3]`.

    Returns:
        `mean` and `log_variance`, each `[..., latent]`. Both are NaN for a triple with an index out of range.

    >>> import crvae_jax
    >>> model = crvae_jax.make_model(jax.random.key(0), [[0, 0, 2], [1, 0, 3]], jnp.eye(4))
    >>> encode(model, jnp.array([[0, 0, 2], [1, 0, 3]])).mean.shape
    (2, 16)
    """
    return model.compute_posterior(jnp.asarray(pairs))


@convert_arguments(pairs=as_triples)
@functools.partial(jax.jit, static_argnames="distinct")
def is_new(model: Model, pairs: Int[ArrayLike, "*batch 3"], distinct: bool = False) -> Bool[Array, "*batch"]:
    """Tests whether triples satisfy the type constraints and are not known, negated, trivial reverses or self-loops.

    Args:
        model: Supplies the known triples and the type constraints.
        pairs: (head, relation, tail) indices, `[..., 3]`.
        distinct: Whether only the first occurrence of a repeated triple is new. Static under `jit`.

    Returns:
        Booleans, `[...]`. A triple with an index out of range is not new.

    >>> import crvae_jax
    >>> model = crvae_jax.make_model(jax.random.key(0), [[0, 0, 2], [1, 0, 3]], jnp.eye(4))
    >>> is_new(model, jnp.array([[0, 0, 2], [1, 0, 2]])).tolist()
    [False, True]
    """
    triples = jnp.asarray(pairs)
    is_valid = model.is_in_range(triples) & model.known.types.is_allowed(triples) & (triples[..., 0] != triples[..., 2])
    result = is_valid & ~isin_sorted(triples, model.known.excluded)
    return result & _is_first_occurrence(triples.reshape(-1, 3)).reshape(result.shape) if distinct else result


def _is_first_occurrence(triples: Int[Array, "triples 3"]) -> Bool[Array, " triples"]:
    order = jnp.lexsort(triples.T)
    differs_from_previous = jnp.any(jnp.diff(triples[order], axis=0, prepend=-1) != 0, axis=1)
    return jnp.zeros(len(triples), bool).at[order].set(differs_from_previous)

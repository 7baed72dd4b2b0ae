"""The ranker's ensemble of MLPs, which classify pairs as masked or unknown from their features.

A pair's *rate* is the odds that it is a masked positive, divided by the fraction of triples that were masked.
"""

import functools
import itertools
from collections.abc import Callable, Iterable
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from crvae_jax.models.layers import ZeroDense
from crvae_jax.models.model import Params
from crvae_jax.ops.compilation import LOW_OPTIMIZATION, NO_OPTIMIZATION

VERSION = 3  # Part of the cache key. Increment it when saved weights become incompatible.
_HIDDEN_WIDTHS = (64, 32)
_PEAK_LEARNING_RATE = 0.01
_WARMUP_FRACTION = 0.025
_MAX_LOG_RATE_SCALE = 10  # Multiplies that parameter's step size, since it must move further than any weight.
_FEATURE_DROPOUT = 0.05  # One mask for each batch, so that no network depends on a single extractor.


class Network(nn.Module):
    """Computes log rate = m + log sigmoid(f(features) - m), where m is a learned upper bound.

    f is a linear model plus an MLP. All relations share their weights, and each relation adds its own input scale,
    biases and output weights.
    """

    relation_count: int

    @nn.compact
    def __call__(
        self, features: Float[Array, "batch features"], relations: Int[Array, " #batch"]
    ) -> Float[Array, " batch"]:
        sizes = [features.shape[1], *_HIDDEN_WIDTHS, _HIDDEN_WIDTHS[-1], 1]
        embeddings = nn.Embed(self.relation_count, sum(sizes), embedding_init=nn.initializers.zeros)(relations)
        boundaries = list(itertools.accumulate(sizes[:-1]))
        input_scale, *hidden_biases, output_weights, output_bias = jnp.split(embeddings, boundaries, axis=1)
        x = features * (1 + input_scale)
        linear = ZeroDense(1)(x)
        for width, bias in zip(_HIDDEN_WIDTHS, hidden_biases, strict=True):
            x = nn.relu(nn.Dense(width)(x) + bias)
        unbounded = (linear + nn.Dense(1)(x) + output_bias)[:, 0] + jnp.sum(x * output_weights, axis=1)
        initializer = nn.initializers.constant(1 / _MAX_LOG_RATE_SCALE)
        max_log_rate = _MAX_LOG_RATE_SCALE * self.param("max_log_rate", initializer, ())
        return max_log_rate + nn.log_sigmoid(unbounded - max_log_rate)


class Examples(NamedTuple):
    """Training rows. The model is P(label = 1) = sigmoid(log rate + offset)."""

    features: Float[ArrayLike, "*rows features"]
    relations: Int[ArrayLike, "*rows"]
    labels: Float[ArrayLike, "*rows"]
    offsets: Float[ArrayLike, "*rows"]


class Ensemble(NamedTuple):
    """The parameters of several networks, stacked on a leading axis, and the standardisation of their inputs."""

    params: Params
    feature_mean: Float[ArrayLike, "1 features"]
    feature_scale: Float[ArrayLike, "1 features"]

    @property
    def max_log_rate(self) -> Float[ArrayLike, ""]:
        """The members' mean upper bound on the log rate."""
        return _MAX_LOG_RATE_SCALE * self.params["max_log_rate"].mean()


def _apply_network(params: Params, inputs: Array, relations: ArrayLike) -> Array:
    network = Network(relation_count=len(params["Embed_0"]["embedding"]))
    return jnp.asarray(network.apply({"params": params}, inputs, relations))


def _build_optimizer(step_count: int) -> optax.GradientTransformation:
    """Adam, whose learning rate is the minimum of a linear warm-up and a cosine decay to 0 at `step_count`."""

    def compute_learning_rate(step: ArrayLike) -> Array:
        progress = (jnp.asarray(step) + 1) / step_count
        return _PEAK_LEARNING_RATE * jnp.minimum(progress / _WARMUP_FRACTION, (1 + jnp.cos(jnp.pi * progress)) / 2)

    return optax.adam(compute_learning_rate)


@functools.partial(jax.jit, static_argnames=("member_count", "relation_count"), compiler_options=NO_OPTIMIZATION)
def _init_members(
    key: PRNGKeyArray, example: Float[Array, "1 features"], member_count: int, relation_count: int, step_count: int
) -> tuple[Params, optax.OptState]:
    def init_member(member_key: PRNGKeyArray) -> tuple[Params, optax.OptState]:
        params = Network(relation_count).init(member_key, example, jnp.zeros(1, jnp.int32))["params"]
        return params, _build_optimizer(step_count).init(params)

    return jax.vmap(init_member)(jax.random.split(key, member_count))


@functools.partial(jax.jit, donate_argnames="opt_state", compiler_options=LOW_OPTIMIZATION)
def _train_chunk(
    key: PRNGKeyArray,
    ensemble: Ensemble,
    opt_state: optax.OptState,
    chunk: Examples,
    l2_penalty: float,
    step_count: int,
) -> tuple[tuple[Params, optax.OptState], Float[Array, "members steps"]]:
    """Runs each member's steps of a `[members, steps, batch]` chunk. `step_count` is the total over all chunks."""
    optimizer = _build_optimizer(step_count)

    def compute_loss(params: Params, batch: Examples, dropout_scale: Float[Array, "1 features"]) -> Array:
        inputs = (jnp.asarray(batch.features) - ensemble.feature_mean) * (dropout_scale / ensemble.feature_scale)
        logits = _apply_network(params, inputs, batch.relations) + batch.offsets
        squared_norm = sum(jnp.sum(jnp.square(leaf)) for leaf in jax.tree.leaves(params) if leaf.ndim > 1)
        return optax.sigmoid_binary_cross_entropy(logits, batch.labels).mean() + l2_penalty * squared_norm

    def train_step(
        carry: tuple[Params, optax.OptState], inputs: tuple[Examples, Array]
    ) -> tuple[tuple[Params, optax.OptState], Array]:
        params, state = carry
        loss, gradients = jax.value_and_grad(compute_loss)(params, *inputs)
        updates, state = optimizer.update(gradients, state)
        return (optax.apply_updates(params, updates), state), loss

    def train_member(member: tuple) -> tuple[tuple[Params, optax.OptState], Array]:
        carry, inputs = member
        return lax.scan(train_step, carry, inputs)

    mask_shape = (*jnp.shape(chunk.relations)[:2], *jnp.shape(ensemble.feature_mean))
    dropout_scales = jax.random.bernoulli(key, 1 - _FEATURE_DROPOUT, mask_shape) / (1 - _FEATURE_DROPOUT)
    return lax.map(train_member, ((ensemble.params, opt_state), (chunk, dropout_scales)))


def train_ensemble(
    key: PRNGKeyArray,
    chunks: Iterable[Examples],
    *,
    feature_mean: Float[ArrayLike, "1 features"],
    feature_scale: Float[ArrayLike, "1 features"],
    member_count: int,
    relation_count: int,
    l2_penalty: float,
    step_count: int,
    on_loss: Callable[[int, float], object],
) -> Ensemble:
    """Minimises each member's mean binary cross-entropy + `l2_penalty` · Σ w², over its weight matrices w.

    The rows of a chunk have the shape `[members, steps, batch]`, and the chunks' steps sum to `step_count`.
    `on_loss` gets the number of steps so far and the mean loss of each chunk.
    """
    params, opt_state = _init_members(key, feature_mean, member_count, relation_count, step_count)
    chunk_iterator, chunk_index, step = iter(chunks), 0, 0
    chunk = next(chunk_iterator, None)
    while chunk is not None:
        ensemble, chunk_key = Ensemble(params, feature_mean, feature_scale), jax.random.fold_in(key, chunk_index)
        (params, opt_state), losses = _train_chunk(chunk_key, ensemble, opt_state, chunk, l2_penalty, step_count)
        chunk = next(chunk_iterator, None)  # The host gathers it while the device computes.
        chunk_index, step = chunk_index + 1, step + losses.shape[1]
        on_loss(step, float(np.mean(np.asarray(losses))))
    return jax.device_get(Ensemble(params, feature_mean, feature_scale))


@jax.jit
def predict(
    ensemble: Ensemble,
    features: Float[ArrayLike, "batch features"],
    relations: Int[ArrayLike, ""] | Int[ArrayLike, " batch"],
) -> Float[Array, " batch"]:
    """Returns the members' mean log rate. `relations` is one index for all rows, or one for each row."""
    inputs = (jnp.asarray(features) - ensemble.feature_mean) / ensemble.feature_scale

    def predict_member(params: Params) -> Float[Array, " batch"]:
        return _apply_network(params, inputs, jnp.atleast_1d(relations))

    with jax.default_matmul_precision("highest"):
        return lax.map(predict_member, ensemble.params).mean(axis=0)

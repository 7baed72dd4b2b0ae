"""The train step, and an epoch of steps under one `scan`. The caller owns the loop over epochs."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import lax
from jax.sharding import Mesh
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from crvae_jax.models import objective
from crvae_jax.models.adadelta import adadelta
from crvae_jax.models.entity_features import build_graph_features
from crvae_jax.models.indices import (
    as_triple_batch,
    check_in_range,
)
from crvae_jax.models.model import Model, Params
from crvae_jax.models.network import get_tile_size
from crvae_jax.ops import devices
from crvae_jax.ops.compilation import FAST_COMPILATION, LOW_OPTIMIZATION
from crvae_jax.ops.tiling import map_tiles

OPTIMIZERS: dict[str, Callable[..., optax.GradientTransformation]] = {
    "adadelta": functools.partial(adadelta, rho=0.95, eps=1e-8),  # With eps=1e-6 the full-size network diverges.
    "adagrad": optax.adagrad,
    "adam": optax.adam,
    "rmsprop": optax.rmsprop,
}
_DEFAULT_NEGATIVE_COUNT = 2000
_ACTIVE_UNIT_VARIANCE = 0.01  # Burda et al.'s (2016) threshold for an active unit.
_EDGE_DROPOUT_GROUP_SIZE = 6  # Edge dropout removes one triple from each group of this many.
_MAX_WARMUP_STEPS = 10


class State(NamedTuple):
    """The training state: the network's parameters and the optimizer's state."""

    params: Params
    optimizer: optax.OptState


class StepMetrics(NamedTuple):
    """Means over the triples of a batch.

    Attributes:
        loss: -log P(head, tail | relation), or with the squared-error likelihood its bound, -ELBO at β = 1.
            It does not depend on the β used for training.
        kl: The KL divergence of the posterior from the prior.
    """

    loss: Float[Array, ""]
    kl: Float[Array, ""]


@functools.cache
def make_optimizer(name: str, learning_rate: float, decay_steps: int | None) -> optax.GradientTransformation:
    """Adds warmup and cosine decay if `decay_steps` is given. Cached, since `jit` recompiles for each new object."""
    if decay_steps is None:
        return OPTIMIZERS[name](learning_rate)
    warmup_steps = min(_MAX_WARMUP_STEPS, decay_steps // 2)
    schedule = optax.warmup_cosine_decay_schedule(learning_rate / 10, learning_rate, warmup_steps, decay_steps)
    return OPTIMIZERS[name](schedule)


@functools.partial(jax.jit, static_argnames="optimizer")
def init(model: Model, optimizer: optax.GradientTransformation) -> State:
    """Creates the initial state for `train_step`.

    Args:
        model: Supplies the initial parameters.
        optimizer: Any Optax optimizer. Static under `jit`, so create it once.

    Returns:
        `params`, which equal `model.params`, and the `optimizer` state.

    >>> import crvae_jax
    >>> model = crvae_jax.make_model(jax.random.key(0), [[0, 0, 2], [1, 0, 3]], jnp.eye(4))
    >>> init(model, optax.adam(1e-3)).params["translate"]["Dense_0"]["bias"].shape
    (128,)
    """
    return State(model.params, optimizer.init(model.params))


def train_step(
    key: PRNGKeyArray,
    state: State,
    model: Model,
    batch: Int[ArrayLike, "batch 3"],
    optimizer: optax.GradientTransformation,
    beta: float | Array | None = None,
    negatives: int = _DEFAULT_NEGATIVE_COUNT,
) -> tuple[State, StepMetrics]:
    """Takes one optimizer step on the batch's mean loss.

    With the squared-error likelihood, the loss is reconstruction + β KL (Eq. 8). With the softmax likelihood, it is
    -log P(head, tail | relation) + 0.1 (reconstruction + β KL).

    Args:
        key: The PRNG key for z, dropout and the negatives.
        state: The result of `init` or of the previous step.
        model: Supplies the entity features and known triples. `model.params` is ignored.
        batch: (head, relation, tail) indices, `[batch, 3]`. Each triple is masked out of its own entities' features.
        optimizer: Any Optax optimizer. Static under `jit`, so create it once.
        beta: The weight of the KL term. The default is 0.25 with the softmax likelihood, and otherwise 1.
        negatives: The number of entities in the sampled softmax. Static under `jit`.

    Returns:
        The next state, and the scalar metrics `loss` and `kl`.

    Raises:
        ValueError: If `batch` is empty or has an index out of range. If `batch` is traced, such an index makes the
            metrics and all gradients NaN instead, which `optax.apply_if_finite` can turn into a skipped step.

    >>> import crvae_jax
    >>> model = crvae_jax.make_model(jax.random.key(0), [[0, 0, 2], [1, 0, 3]], jnp.eye(4))
    >>> optimizer = optax.sgd(0.01)
    >>> state, metrics = train_step(jax.random.key(0), init(model, optimizer), model, model.pairs, optimizer)
    >>> bool(metrics.loss > 0)
    True
    """
    triples = as_triple_batch(batch, "batch")
    check_in_range(batch, model.index_limits, "batch")
    return _train_step(key, state, model, triples, optimizer, beta, negatives)


@functools.partial(jax.jit, static_argnames=("optimizer", "negative_count"))
def _train_step(
    key: PRNGKeyArray,
    state: State,
    model: Model,
    triples: Int[Array, "batch 3"],
    optimizer: optax.GradientTransformation,
    beta: float | Array | None,
    negative_count: int,
) -> tuple[State, StepMetrics]:
    gradients, metrics = _compute_gradients(key, model.replace(params=state.params), triples, beta, negative_count)
    is_valid = model.is_in_range(triples).all()
    gradients, metrics = jax.tree.map(lambda x: jnp.where(is_valid, x, jnp.nan), (gradients, metrics))
    return _apply_gradients(state, gradients, optimizer), metrics


def _compute_gradients(
    key: PRNGKeyArray, model: Model, triples: Int[Array, "batch 3"], beta: float | Array | None, negative_count: int
) -> tuple[Params, StepMetrics]:
    noise_key, negative_key, dropout_key = jax.random.split(key, 3)
    negatives = model.likelihood.sample_negatives(negative_key, model, negative_count)
    kl_weight = model.likelihood.default_beta if beta is None else beta

    def compute_loss(params: Params) -> tuple[Array, StepMetrics]:
        terms = objective.compute_loss_terms(noise_key, model.replace(params=params), triples, negatives, dropout_key)
        negative_elbo = terms.reconstruction + kl_weight * terms.kl
        return jnp.mean(terms.marginal + model.likelihood.elbo_weight * negative_elbo), _compute_metrics(model, terms)

    return jax.grad(compute_loss, has_aux=True)(model.params)


def _apply_gradients(state: State, gradients: Params, optimizer: optax.GradientTransformation) -> State:
    updates, optimizer_state = optimizer.update(gradients, state.optimizer, state.params)
    return State(optax.apply_updates(state.params, updates), optimizer_state)


def _train_epoch(
    key: PRNGKeyArray,
    state: State,
    model: Model,
    batches: Int[ArrayLike, "steps batch 3"],
    optimizer: optax.GradientTransformation,
    beta: float | Array,
    negative_count: int,
    mesh: Mesh,
) -> tuple[State, StepMetrics]:
    """Takes one step for each batch, sharded over `mesh`, and averages the metrics.

    The indices must be in range. `state` is donated.
    """

    def train_batch(state: State, inputs: tuple[Array, Array]) -> tuple[State, StepMetrics]:
        step_key, batch = inputs
        batch = devices.constrain_sharded(batch, mesh)
        gradients, metrics = _compute_gradients(
            step_key, model.replace(params=state.params), batch, beta, negative_count
        )
        return devices.constrain_replicated((_apply_gradients(state, gradients, optimizer), metrics), mesh)

    batches = jnp.asarray(batches)
    state, metrics = lax.scan(train_batch, state, (jax.random.split(key, len(batches)), batches))
    return state, jax.tree.map(jnp.mean, metrics)


_jit_epoch = functools.partial(
    jax.jit, _train_epoch, static_argnames=("optimizer", "negative_count", "mesh"), donate_argnames="state"
)
train_epoch = _jit_epoch(compiler_options=LOW_OPTIMIZATION)
train_short_epoch = _jit_epoch(compiler_options=FAST_COMPILATION)


def drop_edges(key: PRNGKeyArray, model: Model) -> Model:
    """Edge dropout: recomputes the graph features from a random subset of the triples, to prevent memorization.

    A model without graph features is returned unchanged.
    """
    return _drop_edges(key, model) if model.likelihood.uses_graph_features else model


@functools.partial(jax.jit, compiler_options=LOW_OPTIMIZATION)
def _drop_edges(key: PRNGKeyArray, model: Model) -> Model:
    """Compiled separately, since inside `train_epoch` XLA would hold two copies of the new features."""
    group_size = _EDGE_DROPOUT_GROUP_SIZE
    group_count = len(model.pairs) // group_size
    # Dropping one triple from each consecutive group keeps the rest sorted. The incomplete last group loses none.
    positions = jnp.arange(len(model.pairs) - group_count)
    dropped_offsets = jax.random.randint(key, (group_count + 1,), 0, group_size).at[-1].set(group_size)
    groups = jnp.minimum(positions // (group_size - 1), group_count)
    is_after_dropped = positions - groups * (group_size - 1) >= dropped_offsets[groups]
    triples = model.pairs[positions + groups + jnp.where(is_after_dropped, 1, 0)]
    features = build_graph_features(model.entities.name_vectors, triples, model.architecture.relation_count)
    return model.replace(entities=features, known=model.known._replace(triples=triples))


@functools.partial(jax.jit, static_argnames="negative_count", compiler_options=FAST_COMPILATION)
def compute_validation_metrics(
    key: PRNGKeyArray, model: Model, triples: Int[Array, "triples 3"], negative_count: int
) -> tuple[StepMetrics, Int[Array, ""]]:
    """The metrics on held-out `triples`, and the number of active latent units."""
    negatives = model.likelihood.sample_negatives(key, model, negative_count)

    def compute_tile_terms(indices: Array) -> objective.LossTerms:
        return objective.compute_loss_terms(jax.random.fold_in(key, indices[0]), model, triples[indices], negatives)

    terms = map_tiles(compute_tile_terms, jnp.arange(len(triples)), get_tile_size())
    return _compute_metrics(model, terms), jnp.sum(terms.posterior_mean.var(axis=0) > _ACTIVE_UNIT_VARIANCE)


def _compute_metrics(model: Model, terms: objective.LossTerms) -> StepMetrics:
    loss = terms.marginal if model.likelihood.has_closed_form_density else terms.reconstruction + terms.kl
    return StepMetrics(jnp.mean(loss), jnp.mean(terms.kl))

"""The loop over epochs: β annealing, validation, early stopping and checkpoints."""

import logging
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
import optax
from jaxtyping import Float
from ml_collections import ConfigDict

from crvae_jax.errors import DivergedError
from crvae_jax.graph.triples import Triples
from crvae_jax.models import optimization
from crvae_jax.models.likelihoods import get_likelihood
from crvae_jax.models.model import Model, Params, init_params
from crvae_jax.ops import devices
from crvae_jax.run import Epoch
from crvae_jax.storage.checkpoints import load_checkpoint, save_checkpoint

_MAX_LOSS = 1e9
_STEPS_PER_PARTIAL_EPOCH = 500
_MAX_VALIDATION_TRIPLES = 2**15
_MAX_SHORT_RUN_STEPS = 200  # Up to this many steps, faster compilation outweighs slower steps.
_log = logging.getLogger(__name__)


class Split(NamedTuple):
    """One network's triples, and any weights of its `training` triples. With one per relation, `member` is that."""

    member: int
    training: Triples
    validation: Triples
    weights: Float[np.ndarray, " training"] | None = None

    def select_relation(self, relation: int) -> "Split":
        is_selected = self.training[:, 1] == relation
        weights = None if self.weights is None else self.weights[is_selected]
        return Split(relation, self.training[is_selected], self.validation[self.validation[:, 1] == relation], weights)

    def sample_epoch(self, rng: np.random.Generator) -> Triples:
        """The shuffled training triples. Systematic resampling makes each one's count proportional to its weight."""
        rows = np.arange(len(self.training))
        if self.weights is not None:
            cumulative = np.cumsum(self.weights, dtype=np.float64)
            rows = np.searchsorted(cumulative[:-1], (rows + rng.random()) * cumulative[-1] / len(rows))
        return self.training[rng.permutation(rows)]


class Schedule(NamedTuple):
    """An epoch has `step_count` batches of equal size, which are sampled without replacement."""

    epoch_count: int
    step_count: int
    batch_size: int
    optimizer: optax.GradientTransformation


def make_schedule(config: ConfigDict, triple_count: int) -> Schedule:
    """An epoch is one pass over the triples, unless that exceeds `max_steps`.

    Then the epochs are partial, so that β is still annealed, and their steps sum to at most twice `max_steps`.
    """
    settings = config.train
    min_step_count = min(get_likelihood(config.model.likelihood).min_steps_per_epoch, triple_count)
    step_count = max(math.ceil(triple_count / settings.batch_size), min_step_count)
    batch_size, total_step_count = triple_count // step_count, settings.max_steps
    if step_count > max(settings.max_steps, _STEPS_PER_PARTIAL_EPOCH):
        step_count, total_step_count = _STEPS_PER_PARTIAL_EPOCH, min(step_count, 2 * settings.max_steps)
    epoch_count = min(settings.epochs, math.ceil(total_step_count / step_count))
    decay_steps = epoch_count * step_count if settings.decay else None
    optimizer = optimization.make_optimizer(settings.optimizer, settings.learning_rate, decay_steps)
    return Schedule(epoch_count, step_count, batch_size, optimizer)


def run_epochs(
    model: Model, split: Split, config: ConfigDict, checkpoint: Path | None, on_epoch: Callable[[int, Epoch], object]
) -> tuple[Params, list[Epoch]]:
    """Trains new weights for a model that reads no validation triple. Returns the best epoch's at the final β.

    An epoch's random keys derive from its number, so a resumed run ends as an uninterrupted one does.
    `on_epoch` gets the number of steps so far and the metrics, for resumed epochs too.
    """
    schedule, settings, mesh = make_schedule(config, len(split.training)), config.train, devices.make_mesh()
    member_key = jax.random.fold_in(jax.random.key(config.seed), split.member)
    init_key, train_key, validation_key = jax.random.split(member_key, 3)
    # A network cannot memorize triples that it sees only once.
    repeats_triples = schedule.epoch_count * schedule.step_count * schedule.batch_size > 1.5 * len(split.training)
    validation_triples = split.validation if len(split.validation) else split.training
    validation_triples = validation_triples[:: math.ceil(len(validation_triples) / _MAX_VALIDATION_TRIPLES)]
    best_params = _copy_to_host(init_params(init_key, model.architecture))
    state = optimization.init(model.replace(params=best_params), schedule.optimizer)
    is_short = schedule.epoch_count * schedule.step_count <= _MAX_SHORT_RUN_STEPS
    train_epoch = optimization.train_short_epoch if is_short else optimization.train_epoch
    history: list[Epoch] = []
    if checkpoint is not None and (saved := load_checkpoint(checkpoint, (state, best_params))):
        (state, best_params), history = saved
        _log.info("Resuming after epoch %d.", len(history))
    for finished in history:
        on_epoch(finished.epoch * schedule.step_count, finished)
    state, replicated = devices.replicate((state, model), mesh)

    for epoch in range(len(history), schedule.epoch_count):
        if epoch - _find_best_epoch(history) > settings.patience:
            break
        beta = min(round(settings.beta_start + epoch * settings.beta_step, 9), settings.beta_end)
        triples = split.sample_epoch(np.random.default_rng([config.seed, split.member, epoch]))
        batches = triples[: schedule.step_count * schedule.batch_size].reshape(schedule.step_count, -1, 3)
        epoch_key, dropout_key = jax.random.split(jax.random.fold_in(train_key, epoch))
        thinned = optimization.drop_edges(dropout_key, replicated) if repeats_triples else replicated
        state, train_metrics = train_epoch(
            epoch_key, state, thinned, batches, schedule.optimizer, beta, settings.rivals, mesh
        )
        del thinned  # Frees its entity features before the next epoch allocates its own.
        params = _copy_to_host(state.params)
        validation_metrics, active_units = optimization.compute_validation_metrics(
            validation_key, model.replace(params=params), validation_triples, settings.rivals
        )
        # Processes round differently, and one that stopped early alone would deadlock the others.
        metrics = devices.broadcast_from_first_process(np.array([*train_metrics, *validation_metrics, active_units]))
        history.append(Epoch._make([split.member, epoch + 1, beta, *metrics[:-1].tolist(), int(metrics[-1])]))
        _check_finite(history[-1], checkpoint)
        if _find_best_epoch(history) == epoch:
            best_params = params
        if checkpoint is not None:
            save_checkpoint(checkpoint, (state, best_params), history)
        on_epoch((epoch + 1) * schedule.step_count, history[-1])
    return best_params, history


def get_final_losses(history: Sequence[Epoch]) -> tuple[float, float]:
    """The training and validation loss of the best epoch, averaged over a run's networks."""
    histories = [[epoch for epoch in history if epoch.member == member] for member in range(history[-1].member + 1)]
    best = [epochs[_find_best_epoch(epochs)] for epochs in histories]
    return sum(epoch.loss for epoch in best) / len(best), sum(epoch.validation_loss for epoch in best) / len(best)


def _copy_to_host(params: Params) -> Params:
    return jax.tree.map(np.array, params)


def _find_best_epoch(history: list[Epoch]) -> int:
    """The index of the lowest validation loss since β last changed."""
    comparable = [index for index, epoch in enumerate(history) if epoch.beta == history[-1].beta]
    return min(comparable, key=lambda index: history[index].validation_loss, default=0)


def _check_finite(epoch: Epoch, checkpoint: Path | None) -> None:
    if not math.isfinite(epoch.loss + epoch.validation_loss) or epoch.loss > _MAX_LOSS:
        if checkpoint is not None:
            checkpoint.unlink(missing_ok=True)
        raise DivergedError(
            f"Training diverged: the loss in epoch {epoch.epoch} is {epoch.loss:.3g}. Lower config.train.learning_rate."
        )

"""Pure functions from each stored format to the next. They work in memory, and leave the files unchanged.

They use NumPy and their own constants alone, so that no change to the rest of the package can alter their result.
"""

import json
from collections.abc import Callable
from typing import Any

import numpy as np

from crvae_jax.storage.schema import FORMAT, SavedModel

CACHED_IN_FORMAT_1 = ("ranker/", "likeness/")
_FIELDS_NEW_IN_2 = {
    "data.directed": [],
    "train.beta_end": 1.0,
    "ranker.folds": 5,
    "ranker.hidden_pairs": 60_000,
    "ranker.ease_columns": 2048,
    "ranker.rules": 96,
    "ranker.answers": 64,
}
_FIELDS_NEW_IN_3 = {"ranker.walks": 48, "ranker.diffusion": 0, "ranker.query_negatives": 0}
_ERROR_DIMENSION = 200  # From format 2 on, `model.error_weight` applies to an error over this many coordinates.
_ACTIVATIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "elu": lambda x: np.where(x > 0, x, np.expm1(np.minimum(x, 0))),
    "relu": lambda x: np.maximum(x, 0),
    "sigmoid": lambda x: (1 + np.tanh(x / 2)) / 2,
    "tanh": np.tanh,
}


def migrate_model(saved: SavedModel) -> SavedModel:
    while saved.manifest["format"] < FORMAT:
        saved = _STEPS[saved.manifest["format"]](saved)
    return saved


def migrate_updates(added: dict[str, Any], model: SavedModel) -> dict[str, Any]:
    """Format 2's added.npz has all updates merged, by index and without a time. It becomes one update."""
    if "updates" in added:
        return added
    entities = json.loads(added["entities"].tobytes())
    all_entities, triples = model.entities + entities, np.concatenate([added["pairs"], added["negated"]])
    used, mentions = np.unique(triples[:, ::2], return_inverse=True)
    used_relations, relations = np.unique(triples[:, 1], return_inverse=True)
    header = {
        "time": "",
        "mentions": [all_entities[index] for index in used],
        "relations": [model.manifest["relations"][index] for index in used_relations],
        "entities": entities,
        "types": [],
        "texts": [],
    }
    dates = np.full(len(triples), np.iinfo(np.int32).min, np.int32)
    dates[: len(added["dates"])] = added["dates"]
    update = {
        "header": np.frombuffer(json.dumps(header).encode(), np.uint8),
        "vectors": added["vectors"],
        "pairs": np.insert(mentions.reshape(-1, 2), 1, relations, axis=1).astype(np.int32),
        "negated": np.arange(len(triples)) >= len(added["pairs"]),
        "dates": dates,
    }
    return {"updates": {"0": update}}


def _migrate_1_to_2(saved: SavedModel) -> SavedModel:
    """Stores what format 1 left implicit, and gives a softmax model its terms with and without z."""
    manifest, entities, arrays = saved
    config, relation_count = manifest["config"] | _FIELDS_NEW_IN_2, len(manifest["relations"])
    traits = arrays["traits"] | {"entails": np.zeros((relation_count, 2 * relation_count), bool)}
    validation = _split_as_format_1(arrays["pairs"], traits["symmetric"], config["data.validation"], config["seed"])
    params = arrays["weights"]["params"]
    if config["model.likelihood"] == "softmax":
        params = _fold_inactive_latent(params, config["model.latent"], config["model.activation"])
    else:
        config["model.error_weight"] *= arrays["vectors"].shape[1] / _ERROR_DIMENSION
        if config["generate.sampling"] == "density":
            config["generate.sampling"] = "normal"  # Format 1's "density" sampled N(0, I).
    new_keys = {
        "format": 2,
        "config": config,
        "vector_source": "given" if "coverage" in manifest["notes"] else "spelling",
        "trained_names": len(entities),
        "synonyms": {},
    }
    new_arrays = {"traits": traits, "validation": validation, "weights": arrays["weights"] | {"params": params}}
    return SavedModel(manifest | new_keys, entities, arrays | new_arrays)


def _split_as_format_1(triples: np.ndarray, symmetric: np.ndarray, fraction: float, seed: int) -> np.ndarray:
    """Reproduces the validation split, which format 1 did not store."""
    heads, relations, tails = triples.T
    is_reversed = symmetric[relations] & ((heads > tails) != ((heads + tails) % 2 == 0))
    triples = np.unique(np.where(is_reversed[:, None], triples[:, ::-1], triples), axis=0)
    rng, parts = np.random.default_rng(seed), []
    for relation in np.unique(relations):
        rows = triples[triples[:, 1] == relation]
        is_selected = (np.arange(len(rows)) + 0.5) / len(rows) / fraction < 1
        parts.append(rows[rng.permutation(len(rows))[is_selected]])
    return np.concatenate(parts)


def _fold_inactive_latent(params: dict[str, Any], latent: int, activation: str) -> dict[str, Any]:
    """In format 1, inverse map's output is a constant for each relation. This folds it into the next layers.

    With one model per relation, every array has a leading axis.
    """
    first = params["inverse_map"]["Dense_0"]["kernel"]
    conditions = first.shape[-2] - latent
    x = np.eye(max(conditions, 1), latent + conditions, latent, np.float32)  # z = 0, and each relation's indicator.
    for number in range(len(params["inverse_map"])):
        layer = params["inverse_map"][f"Dense_{number}"]
        x = _ACTIVATIONS[activation](x @ layer["kernel"] + layer["bias"][..., None, :])
    heads, tails = np.split(x, 2, axis=-1)
    width = heads.shape[-1]

    def fold_constants(
        layer: dict[str, np.ndarray], start: int, constants: np.ndarray, indicator_gain: float
    ) -> dict[str, np.ndarray]:
        before, of_z, of_relation = np.split(layer["kernel"], [start, start + width], axis=-2)
        if not conditions:
            return {"kernel": before, "bias": layer["bias"] + (constants @ of_z)[..., 0, :]}
        return layer | {"kernel": np.concatenate([before, of_relation + constants @ of_z / indicator_gain], axis=-2)}

    members = first.shape[:-2]
    zeros = {
        "kernel": np.zeros((*members, width, latent), np.float32),
        "bias": np.zeros((*members, latent), np.float32),
    }
    return {name: layer for name, layer in params.items() if name != "head_scale"} | {
        "head_prior": fold_constants(params["head_scale"], 0, heads / 8, indicator_gain=1),
        "link": fold_constants(params["link"], width, tails / 4, indicator_gain=6),
        "code": zeros,
        "steer": zeros,
    }


def _migrate_2_to_3(saved: SavedModel) -> SavedModel:
    """A table without a time is older than every update and review."""
    manifest, entities, arrays = saved
    traits = arrays["traits"] | {"bipartite": np.zeros(len(manifest["relations"]), bool)}
    new_arrays = {"traits": traits, "weights": _convert_to_float32(arrays["weights"])}
    new_keys = {
        "format": 3,
        "config": manifest["config"] | _FIELDS_NEW_IN_3,
        "time": "",
        "descriptions": {},
        "similarities": [],
    }
    return SavedModel(manifest | new_keys, entities, arrays | new_arrays)


def _convert_to_float32(weights: Any) -> Any:
    """NumPy stores bfloat16 as two raw bytes, which are the upper half of a float32."""
    if isinstance(weights, dict):
        return {key: _convert_to_float32(value) for key, value in weights.items()}
    if weights.dtype.kind == "V":
        return (weights.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
    return weights.astype(np.float32, copy=False)


_STEPS: dict[int, Callable[[SavedModel], SavedModel]] = {1: _migrate_1_to_2, 2: _migrate_2_to_3}

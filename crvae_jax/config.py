"""Configs: the presets, and the validation of their values."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from ml_collections import ConfigDict

from crvae_jax.errors import InputError

_DEFAULT = {
    "seed": 0,
    "data": {
        "merge_names": True,
        "symmetric": (),
        "directed": (),
        "transitive": (),
        "dimension": 256,
        "validation": 0.1,
        "vocabulary": "entities",
    },
    "model": {
        "likelihood": "softmax",
        "translated": 128,
        "hidden": (64,),
        "latent": 16,
        "activation": "elu",
        "conditional": True,
        "per_relation": False,
        "dropout": 0.3,
        "error_weight": 0.5,
    },
    "train": {
        "optimizer": "adam",
        "learning_rate": 6e-3,
        "decay": True,
        "batch_size": 512,
        "epochs": 14,
        "max_steps": 1500,
        "patience": 5,
        "beta_start": 0.0,
        "beta_step": 0.05,
        "beta_end": 0.25,
        "rivals": 2000,  # With 2048, cache conflicts make a step on a CPU take 1.5 times as long.
    },
    "generate": {"sampling": "density"},
    "ranker": {
        "enabled": True,
        "folds": 5,
        "hidden_pairs": 60_000,
        "members": 4,
        "steps": 2000,
        "ease_columns": 2048,
        "rules": 96,
        "answers": 64,
        "walks": 48,
        "diffusion": 0,
        "query_negatives": 0,
        "random_gaps": False,
    },
}

_PAPER = {
    "data.dimension": 200,
    "data.validation": 0.3,
    "model.likelihood": "squared_error",
    "model.translated": 640,
    "model.hidden": (1792, 640, 640, 512, 256, 64),
    "model.latent": 200,
    "model.dropout": 0.0,
    "model.error_weight": 2.0,
    "train.optimizer": "adadelta",
    "train.learning_rate": 1.0,
    "train.decay": False,
    "train.batch_size": 64,
    "train.epochs": 15,
    "train.max_steps": 1_000_000,
    "train.beta_start": 0.0,
    "train.beta_step": 0.1,
    "train.beta_end": 1.0,
    "ranker.enabled": False,
}
_NO_WARM_UP = {"train.beta_start": 1.0}
VARIANTS: dict[str, Mapping[str, Any]] = {  # Section 3.3, as changes to the paper's best config.
    "crvae-wa": {},
    "crvae-normal": {"generate.sampling": "normal"},
    "crvae": _NO_WARM_UP,
    "crvae-mono": _NO_WARM_UP | {"model.per_relation": True},
    "crvae-rand": {**_NO_WARM_UP, "generate.sampling": "random"},
    "rvae": _NO_WARM_UP | {"model.conditional": False},
}
_THOROUGH: Mapping[str, Any] = {  # Larger budgets, for an accelerator or a longer run.
    "train.epochs": 20,
    "train.max_steps": 3000,
    "ranker.folds": 10,
    "ranker.hidden_pairs": 300_000,
    "ranker.members": 6,
    "ranker.steps": 12_000,
    "ranker.ease_columns": 4096,
    "ranker.rules": 400,
    "ranker.answers": 192,
    "ranker.walks": 160,
    "ranker.diffusion": 256,
    "ranker.query_negatives": 4,
}
PRESETS: dict[str, Mapping[str, Any]] = {"default": {}, "thorough": _THOROUGH, "paper": _PAPER} | {
    name: {**_PAPER, **changes} for name, changes in VARIANTS.items()
}

_CHOICES = {
    "data.vocabulary": ("entities", "words"),
    "model.likelihood": ("softmax", "squared_error"),
    "model.activation": ("elu", "relu", "sigmoid", "tanh"),
    "train.optimizer": ("adadelta", "adagrad", "adam", "rmsprop"),
    "generate.sampling": ("density", "normal", "random"),
}
_RANGES = {
    "seed": (0, 2**31 - 1),
    "data.validation": (0.01, 0.5),
    "data.dimension": (2, 16_384),
    "ranker.folds": (2, 100),
    "ranker.walks": (1, 1024),
    "ranker.diffusion": (0, 4096),
    "ranker.query_negatives": (0, 1000),
    "model.dropout": (0, 0.95),
    "train.beta_start": (0, 1),
    "train.beta_step": (0, 1),
    "train.beta_end": (0, 1),
}


def preset(name: str = "default") -> ConfigDict:
    """Returns a new config to modify and pass to `train`. It is locked, so a misspelled field is an error.

    Args:
        name: One of the presets in `docs/configs.md`.

    >>> preset("paper").model.latent
    200
    """
    if name.lower() not in PRESETS:
        raise InputError(f"There is no preset {name!r}. Choose from {', '.join(PRESETS)}, or give a .py file.")
    return override_config(ConfigDict(_DEFAULT).lock(), PRESETS[name.lower()])


class ConfigRequest(NamedTuple):
    """The settings that a user gave: a preset's name or a whole config, if any, and single fields by dotted name."""

    base: ConfigDict | str | None = None
    overrides: Mapping[str, Any] = {}

    def build(self) -> ConfigDict:
        base = preset(self.base or "default") if self.base is None or isinstance(self.base, str) else self.base
        return override_config(base, self.overrides)

    def find_conflicts(self, saved: Mapping[str, Any], is_same_release: bool) -> dict[str, Any]:
        """The `saved` values that contradict what the user gave.

        Another release may have other defaults. So a preset is compared by identity, as the one that is closest
        to the saved values, and a whole config only in the fields where it departs from its own closest preset.
        """
        requested = flatten_config(self.build())
        saved = {name: tuple(value) if isinstance(value, list) else value for name, value in saved.items()}
        differing = {name: saved[name] for name in requested.keys() & saved.keys() if saved[name] != requested[name]}
        if isinstance(self.base, ConfigDict) and is_same_release:
            return differing
        given = set(self.overrides)
        if self.base is not None:
            name = self.base.lower() if isinstance(self.base, str) else _find_closest_presets(requested)[0]
            given |= {field for field, value in flatten_config(preset(name)).items() if requested[field] != value}
            if name not in _find_closest_presets({x: value for x, value in saved.items() if x not in given}):
                return differing
        return {name: value for name, value in differing.items() if name in given}


def _find_closest_presets(values: Mapping[str, Any]) -> list[str]:
    distances = {
        name: sum(values.get(field, value) != value for field, value in flatten_config(preset(name)).items())
        for name in PRESETS
    }
    return [name for name, distance in distances.items() if distance == min(distances.values())]


def restore_config(values: Mapping[str, Any]) -> ConfigDict:
    """Restores a saved config. It must be complete, so that no later default can replace one of its values."""
    if missing := flatten_config(preset()).keys() - values.keys():
        raise KeyError(f"config.{min(missing)}")
    return override_config(preset(), values)


def flatten_config(config: ConfigDict, prefix: str = "") -> dict[str, Any]:
    """Every value under its dotted name."""
    flat: dict[str, Any] = {}
    for key, value in config.items():
        flat |= flatten_config(value, f"{prefix}{key}.") if isinstance(value, ConfigDict) else {prefix + key: value}
    return flat


def override_config(config: ConfigDict, values: Mapping[str, Any]) -> ConfigDict:
    """A validated copy of the config, with the fields of these dotted names replaced."""
    result = ConfigDict(_DEFAULT).lock()
    defaults = flatten_config(result)
    for name, value in (flatten_config(config) | dict(values)).items():
        if name not in defaults:
            raise InputError(f"The config has no field {name!r}. Its fields are {', '.join(defaults)}.")
        result.update_from_flattened_dict({name: _validate_value(name, value, defaults[name])})
    return result


def parse_value(name: str, text: str) -> Any:
    """A field's value from the command line. A list is written with commas, as in 256,64."""
    default = flatten_config(ConfigDict(_DEFAULT)).get(name)
    try:
        if isinstance(default, bool):
            return {"true": True, "false": False}[text.lower()]
        if isinstance(default, tuple):
            items = [item.strip(" '\"") for item in text.strip("()[]").split(",") if item.strip()]
            return tuple(map(int, items) if default else items)
        return text if default is None else type(default)(text)
    except (KeyError, ValueError):
        return text  # `override_config` reports the error.


def _validate_value(name: str, value: Any, default: Any) -> Any:
    if isinstance(default, tuple) and isinstance(value, list):
        value = tuple(value)
    if type(default) is float and type(value) is int:
        value = float(value)
    expected = None
    if type(value) is not type(default):
        expected = {bool: "true or false", int: "a whole number", float: "a number", str: "text", tuple: "a list"}[
            type(default)
        ]
    elif name in _CHOICES and value not in _CHOICES[name]:
        expected = f"one of {', '.join(_CHOICES[name])}"
    elif name in _RANGES:
        expected = None if _RANGES[name][0] <= value <= _RANGES[name][1] else "from {} to {}".format(*_RANGES[name])
    elif name == "model.hidden":
        expected = None if all(type(width) is int and width > 0 for width in value) else "positive whole numbers"
    elif type(value) in (int, float) and not 0 < value < math.inf:
        expected = "above 0"
    if expected:
        raise InputError(f"config.{name} is {value!r}, but must be {expected}.")
    return value

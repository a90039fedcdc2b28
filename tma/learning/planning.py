"""Training-stage planning shared by all studies. It does not import TensorFlow, so plans load without it."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from tma.engine.canonical import Json
from tma.engine.stage import Stage
from tma.learning.adoption import MODEL_FILES
from tma.plan.schema import strip_defaults

ADOPT_FUNCTION = "tma.learning.adoption:adopt_model"
RECIPE_KEYS = (
    *("train_seed", "train_scope", "threads", "budget", "batch_size", "length_bucketing", "bucket_batches"),
    *("optimizer", "learning_rate", "schedule", "warmup_share", "clip_norm"),
)
_UNCLAIMED_KEYS = ("shape", "threads", "function", "settings")  # Claims handle a user's function separately.
TRAINER_REVISION = 1  # Covers batching, optimisers, learning-rate schedules and stopping rules.
SMOKE_BATCH_SIZE, SMOKE_STEPS = 8, 2


class ModelKind(NamedTuple):
    backbone: str
    shape: tuple[str, ...]  # The setting keys that the backbone reads.
    cost_us: float  # Approximate training time per sequence.
    causal: bool = True
    revision: int = 1  # Increment when the kind's output changes. See `tma.evidence.claims`.


_DENSE_LAYER_KEYS = ("dense_units", "mixing_layers")
LSTM = ModelKind("tma.learning.recurrent:Recurrent", ("units", "layers", *_DENSE_LAYER_KEYS), 330)
FEED_FORWARD = ModelKind("tma.learning.feed_forward:FeedForward", ("hidden_units", *_DENSE_LAYER_KEYS), 300)
TRANSFORMER = ModelKind(
    "tma.learning.transformer:Transformer",
    ("width", "blocks", "heads", "inner_width", "context_rows", *_DENSE_LAYER_KEYS),
    1200,
)


def extract_recipe(model: Json, study_keys: Iterable[str]) -> Json:
    """Return the settings of `model` that the trainer reads, plus those in `study_keys`."""
    return {key: model[key] for key in (*RECIPE_KEYS, *study_keys) if key in model}


def get_recorded_files(name: str) -> dict[str, str]:
    return {file: f"models/{name}{{cell}}/{file}" for file in MODEL_FILES}


def build_training_stage(name: str, function: str, settings: Json, schema: str, revisions: Mapping[str, int]) -> Stage:
    """Build a training stage. `settings` holds the `network` and the `recipe`, whose defaults are in `schema`."""
    network, recipe = settings["network"], settings["recipe"]
    claim = {key: value for key, value in (network | network["shape"] | recipe).items() if key not in _UNCLAIMED_KEYS}
    # A decaying learning rate depends on the total step count. Otherwise the budget only decides when training stops.
    schedule_budget = {
        key: recipe["budget"].get(key) for key in ("max_epochs", "max_steps") if recipe["schedule"] == "decay"
    }
    return Stage(
        f"train/{name}",
        function,
        settings,
        revisions={"trainer": TRAINER_REVISION, **revisions},
        claim=strip_defaults(claim, schema),
        threads=recipe["threads"],
        resumable_with=settings | {"recipe": recipe | {"budget": schedule_budget}},
        owner=name,
        recorded=get_recorded_files(name),
    )


def build_smoke_model(model: Json) -> Json:
    budget = {"max_epochs": 2, "max_steps": SMOKE_STEPS}
    return model | {"batch_size": min(model["batch_size"], SMOKE_BATCH_SIZE), "threads": 1, "budget": budget}

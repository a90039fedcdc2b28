"""Reduce a plan to smoke-test size, with data from a separate seed."""

from copy import deepcopy

from tma.engine.canonical import Json
from tma.learning.planning import build_smoke_model
from tma.plan.plan import SMOKE_SEED

EPISODE_COUNT, STEP_COUNT, WINDOW_FRAMES, ROLLOUT_COUNT = 8, 200, 16, 2  # Shorter episodes would skip some experiments.


def build_smoke_settings(settings: Json) -> Json:
    smoke_settings = deepcopy(settings)
    for split in smoke_settings["dataset"]["splits"].values():
        longest = max(split["episodes"], key=lambda kind: kind["steps"])
        split |= {"seed": SMOKE_SEED, "episodes": [longest | {"count": EPISODE_COUNT, "steps": STEP_COUNT}]}
    models = {
        name: build_smoke_model(model) | {"window_frames": WINDOW_FRAMES}
        for name, model in smoke_settings["models"].items()
    }
    return smoke_settings | {"vae": build_smoke_model(smoke_settings["vae"]), "models": models, "dreams": ROLLOUT_COUNT}

"""The names of subjects and metrics, as used in plans, gates and reports."""

from tma.learning.planning import FEED_FORWARD, LSTM, TRANSFORMER
from tma.stats.bins import format_bin_names

MODELS = {"lstm": LSTM, "transformer": TRANSFORMER, "feed_forward": FEED_FORWARD}
VAE, SIMULATOR = REFERENCES = "vae", "simulator"

RECALL_EDGES, LONG_ROLLOUT_EDGES = (0, 10, 25, 50, 100, 200, float("inf")), (0, 10, 50, 100, 200)
BEFORE_ANY_FLIP = "before"
FRAMES_PAST_CONTACT, TEMPERATURES = (1, 4), (0, 1)
STRIP_STEPS = (1, *range(5, 61, 5))

# METRIC_POINTS maps slice -> measure -> points. Each experiment is one slice of the metrics.
_PAST_CONTACT_POINTS = [f"+{frames}" for frames in FRAMES_PAST_CONTACT]
METRIC_POINTS: dict[str, dict[str, tuple[str, ...]]] = {
    "vae": dict.fromkeys(("active_units", "pixel_error", "mcc"), ("all",)),
    "one-frame": {"sign_accuracy": ("all", "matched"), "leak": ("height", "position"), "sign_over_leak": ("all",)},
    "decodable": {"r2": ("x", "y", "paddle_x", "vx", "vy")},
    "standard": dict.fromkeys(
        ("nll", "contact_pr_auc", "reward_r2", "latent_error", "steps_on_track", "action_gap"), ("all",)
    ),
    "alive": dict.fromkeys(("well_formed", "height_spread", "reward_follows"), tuple(f"T={t}" for t in TEMPERATURES)),
    "recall": {"sign_accuracy": (*format_bin_names(RECALL_EDGES), BEFORE_ANY_FLIP)},
    "memory": dict.fromkeys(("after_flip", "cold_start", "half_life"), ("all",)),
    "curvature": dict.fromkeys(("right_sign", "size", "fitted"), ("all",)),
    "counterfactual": dict.fromkeys(("opposite", "both_right", "fitted"), tuple(_PAST_CONTACT_POINTS)),
    "counterfactual-by-kind": {
        "opposite": tuple(kind + past for kind in ("hit", "miss") for past in _PAST_CONTACT_POINTS)
    },
    "long-dream": {"sign_accuracy": tuple(format_bin_names(LONG_ROLLOUT_EDGES)), "contacts": ("all",)},
}

"""The tables of memory.md, from the records of plans/gravity and plans/phase4/memory.yaml."""

from docs.marked import format_markdown_table
from docs.record_metrics import load_record
from tma.report.tables import format_number, format_with_interval

GRAVITY_MODELS = {
    "lstm": "LSTM",
    "transformer": "Transformer, context 128",
    "transformer-32": "Transformer, context 32",
    "feed-forward": "Feed-forward",
}
# Each value is (slice, point, metric, the figure published by anirudhmazumder/latent-physics-wm).
GRAVITY_MEASURES = {
    "R² of vx": ("decodable", "vx", "r2", "0.74-0.89; feed-forward below 0"),
    "R² of vy": ("decodable", "vy", "r2", "As vx"),
    "One-step negative log likelihood": ("standard", "all", "nll", "2.50; 1.87; 1.78"),
    "Error of dreamed latents": ("standard", "all", "latent_error", "Context 32 is best"),
    "Steps on track": ("standard", "all", "steps_on_track", "22; 19; 3"),
    "Contact PR-AUC": ("standard", "all", "contact_pr_auc", "0.55; 0.59"),
    "(a) Recall at 0-10 frames": ("recall", "0-10", "sign_accuracy", "0.51"),
    "(a) Recall at 25-50 frames": ("recall", "25-50", "sign_accuracy", "0.79"),
    "(a) Recall at 100-200 frames": ("recall", "100-200", "sign_accuracy", "0.64"),
    "(b) After a cold start": ("memory", "all", "cold_start", "0.73, not balanced"),
    "(c) Dreams curve the right way": ("curvature", "all", "right_sign", "0.59-0.67"),
    "(c) Dreamed over true curvature": ("curvature", "all", "size", "1.3-2.1"),
    "(d) Opposite ways, 4 frames on": ("counterfactual", "+4", "opposite", "0.25-0.50"),
    "(e) The sign in dreamed steps 0-10": ("long-dream", "0-10", "sign_accuracy", "Chance"),
    "(e) The sign in dreamed steps 100-200": ("long-dream", "100-200", "sign_accuracy", "Chance"),
}
VARIANTS = {
    "wind-lstm": "Sideways gravity",
    "wind-lstm-event": "Sideways gravity, and a loss for the event",
    "fixed-lstm": "A fixed first sign",
    "fixed-lstm-event": "A fixed first sign, and a loss for the event",
    "fixed-lstm-sign": "A fixed first sign, and trained on the sign",
}
VARIANT_COLUMNS = {
    "Recall at 0-10 frames": ("recall", "0-10", "sign_accuracy"),
    "Recall at 25-50 frames": ("recall", "25-50", "sign_accuracy"),
    "Opposite ways, 4 frames on": ("counterfactual", "+4", "opposite"),
}
BEARINGS_MODELS = {
    "lstm": "LSTM",
    "transformer": "Transformer",
    "transformer-short": "Transformer, 18 rows",
    "feed-forward": "Feed-forward",
    "one-row": "One row's features",
}
BEARINGS_COLUMNS = {
    "Range error %, `tracking`": ("sigma=1", "tracking", "range_pct"),
    **{f"Turn read at {bin_} s": ("turn-recall", bin_, "turn_accuracy") for bin_ in ("0-60", "120-180", "300-600")},
    "Fraction followed, 300-600 s": ("turn-response", "300-600", "followed"),
}


def format_cell(plan: str, estimator: str, *key: str) -> str:
    """Format the value at `key`, a (slice, point, metric), with its 95% interval and any counterfactual null."""
    rows = [
        row
        for row in load_record(plan).metrics
        if (row["estimator"], row["slice"], row["point"], row["metric"]) == (estimator, *key)
    ]
    if not rows:
        return ""
    row = next(row for row in rows if row["statistic"] != "null")
    nulls = [row["value"] for row in rows if row["statistic"] == "null" and row["slice"] == "counterfactual"]
    return format_with_interval(row) + "".join(f", null {format_number(null)}" for null in nulls)


def render_model_table(plan: str, models: dict[str, str], columns: dict[str, tuple[str, ...]]) -> str:
    rows = ([label, *(format_cell(plan, name, *key) for key in columns.values())] for name, label in models.items())
    return format_markdown_table(["Model", *columns], rows)


def render_tables() -> dict[str, str]:
    gravity_rows = (
        [label, *(format_cell("gravity-a", name, *key) for name in GRAVITY_MODELS), published]
        for label, (*key, published) in GRAVITY_MEASURES.items()
    )
    return {
        "gravity": format_markdown_table(["Measure", *GRAVITY_MODELS.values(), "The original"], gravity_rows),
        "gravity-variants": render_model_table("gravity-b", VARIANTS, VARIANT_COLUMNS),
        "turn-memory": render_model_table("p4-memory", BEARINGS_MODELS, BEARINGS_COLUMNS),
    }

"""Model defaults and backbone shape checks, shared by all studies."""

from collections.abc import Iterator

from tma.errors import Diagnostic
from tma.plan.document import Document, KeyPath


def apply_model_defaults(plan: Document, source: Document, keys: KeyPath) -> None:
    """Fill in the model at `keys`. Precedence: its own settings, then `model_defaults` and `budget` of `source`."""
    if source.data.get("model_defaults"):
        plan.merge_defaults(keys, source, ("model_defaults",))
    plan[keys].setdefault("budget", {})
    if "budget" in source.data:
        plan.merge_defaults((*keys, "budget"), source, ("budget",))


def check_model_shape(plan: Document, keys: KeyPath) -> Iterator[Diagnostic]:
    model = plan[keys]
    if model["model_kind"] == "transformer" and model["width"] % model["heads"]:
        message = f"expected width to be divisible by heads={model['heads']}, found {model['width']}"
        yield plan.make_diagnostic("out-of-range", (*keys, "width"), message, "Make it a multiple of `heads`.")

"""Reject an estimator that does not support all of the measurements, so that none is silently ignored."""

from collections.abc import Collection

from tma.studies.bearings.estimator_traits import get_kind_traits, list_standalone_kinds
from tma.tracking.contents import CONTENT_DESCRIPTIONS


def check_measurement_support(
    name: str, kind: str, supported: Collection[str], contents: Collection[str], source: str
) -> tuple[str, str] | None:
    """Return (message, fix) if the `contents` of `source` are not all `supported`, or else None."""
    if not (unsupported := sorted(set(contents) - set(supported))):
        return None
    message = (
        f"'{name}' cannot use {' or '.join(CONTENT_DESCRIPTIONS[content] for content in unsupported)}, "
        f"found in {source}"
    )
    if kind == "python":
        return message, f"If it does use them, declare that with `reads: [{', '.join(sorted(contents))}]`."
    capable_kinds = [other for other in list_standalone_kinds() if set(contents) <= set(get_kind_traits(other).reads)]
    return message, f"Use a kind that can ({', '.join(capable_kinds)}), or pass only ownship's bearings."

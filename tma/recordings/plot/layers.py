"""Drawing many contacts with few artists: one for each colour, rather than one for each contact."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tma.recordings.scene.builder import DISTRUST_COLOUR
from tma.recordings.scene.contact_view import ContactView

MAX_LABELS = 8  # More sensors or legs than this are drawn without labels.


def group_by_colour(views: Iterable[ContactView]) -> dict[str, list[ContactView]]:
    """Group `views`, with the distrusted ones last so that they are drawn on top."""
    groups: dict[str, list[ContactView]] = {}
    for view in sorted(views, key=lambda view: view.colour == DISTRUST_COLOUR):
        groups.setdefault(view.colour, []).append(view)
    return groups


def join_lines(lines: Iterable[NDArray[Any]]) -> NDArray[Any]:
    """Concatenate `lines`, each followed by a NaN at which Matplotlib breaks the line."""
    return np.concatenate([[], *(part for line in lines for part in (line, [np.nan]))])

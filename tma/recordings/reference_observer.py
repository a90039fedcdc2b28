"""The reference observer: the host that a contact's range and bearing are measured from."""

import numpy as np
from numpy.typing import NDArray

from tma.arrays import Floats, Points
from tma.recordings.navigation.fixes import compute_extent_m
from tma.recordings.read_options import match_names


def select_observer(hosts: NDArray[np.object_], time_s: Floats, platform_m: Points, ownship: str | None) -> str:
    """Select the observer among the `hosts` of a contact's measurements.

    It is the first that `ownship` lists. Without such a list, it is the one with the latest measurement, among those
    whose track extent is at least a quarter of the largest.
    """
    is_finite = np.isfinite(platform_m)
    names: list[str] = sorted(set(hosts[is_finite].tolist() or hosts.tolist()))
    if len(names) == 1 or not is_finite.any():
        return names[0]
    if ownship and "," in ownship and (matches := match_names(names, ownship.split(",")[0])):
        return matches[0]
    rows = {name: is_finite & (hosts == name) for name in names}
    extents_m = {name: compute_extent_m(platform_m[rows[name]]) for name in names}
    moving_hosts = [name for name in names if extents_m[name] >= 0.25 * max(extents_m.values())]
    return max(reversed(moving_hosts), key=lambda name: time_s[rows[name]][-1])

"""A ship's role depends on the hash of its name, and not on the seed, the file or the window."""

import hashlib
from collections.abc import Mapping

ROLES = ("train", "heldout", "validation", "test")  # In the order in which they partition the hash range.


def hash_ship_name(name: str) -> float:
    """Return a number in [0, 1) that identifies the ship."""
    return int.from_bytes(hashlib.sha256(f"ship/{name}".encode()).digest()[:6]) / 2**48


def compute_hash_range(shares: Mapping[str, float], role: str) -> tuple[float, float]:
    """Return the half-open range of the hashes of the ships in `role`."""
    low = sum(shares[earlier] for earlier in ROLES[: ROLES.index(role)])
    return low, low + shares[role]

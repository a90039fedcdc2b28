"""The names of an estimator's variants. A plan's own names cannot contain `~`, so these never collide with them."""

REPLICA_MARKER = "~seed"


def format_replica_name(name: str, seed: int) -> str:
    """Return the name of the replica of `name` that has `seed`, such as `lstm~seed2`."""
    return f"{name}{REPLICA_MARKER}{seed}"


def format_trial_name(name: str, trial_index: int) -> str:
    """Return the name of a tuning trial, such as `lstm~1` for the first."""
    return f"{name}~{trial_index + 1}"


def get_base_name(name: str) -> str:
    """Return the plan's own name for a replica or a trial."""
    return name.partition("~")[0]


def is_replica(name: str) -> bool:
    return REPLICA_MARKER in name

"""The paths of the schemas, the registry and the plans: inside an installed wheel, or at the root of a checkout."""

from pathlib import Path

_PACKAGE_DIRECTORY = Path(__file__).parent
_DATA_DIRECTORY = _PACKAGE_DIRECTORY / "data" if (_PACKAGE_DIRECTORY / "data").is_dir() else _PACKAGE_DIRECTORY.parent

SCHEMAS = _DATA_DIRECTORY / "schemas"
REGISTRY = _DATA_DIRECTORY / "registry"
PLANS = _DATA_DIRECTORY / "plans"

"""A declarative experiment runner for bearings-only target motion analysis.

The public names are listed in `__init__.pyi`. Each is imported lazily, so a command loads only the modules it needs.
"""

import lazy_loader

__version__ = "0.3.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

"""Import Keras with the TensorFlow backend, overriding the environment and `keras.json`, which it reads on import."""

import os
import sys
from importlib import import_module
from typing import Any

from tma.errors import build_refusal

if "keras" not in sys.modules:
    os.environ["KERAS_BACKEND"] = "tensorflow"
keras: Any = import_module("keras")
tf: Any = import_module("tensorflow")

if keras.backend.backend() != "tensorflow":
    message = f"tma's networks need Keras on TensorFlow, but this process imported it with {keras.backend.backend()}"
    raise build_refusal("keras-backend", message, "Run the network in another process, for instance with `tma solve`.")

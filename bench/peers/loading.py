"""Finding the peers that are C libraries."""

import ctypes
import ctypes.util
import sys
from pathlib import Path


def load_library(name: str, mode: int = ctypes.DEFAULT_MODE) -> ctypes.CDLL:
    """The one in this Python's environment, or else the system's. Raises ImportError, as a missing module does."""
    beside_python = max(Path(sys.prefix, "lib").glob(f"lib{name}.so.[0-9]"), default=None)
    path = beside_python or ctypes.util.find_library(name)
    if path is None:
        raise ImportError(f"lib{name} was not found")
    try:
        return ctypes.CDLL(str(path), mode)
    except OSError as error:
        raise ImportError(str(error)) from error

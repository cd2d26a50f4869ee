"""NumPy, which has one thread whatever is asked."""

import numpy as np


class NumPy:
    def __init__(self, threads: int) -> None:
        self.version = np.__version__

"""NumPy, which has one thread whatever is asked."""

import numpy as np


class NumPy:
    def __init__(self, threads: int) -> None:
        self.version = np.__version__
        self.threads = threads  # For the passes that widen an FFT's input, which are the same for every peer.

"""SciPy, for its threaded FFT."""

import importlib


class SciPy:
    def __init__(self, threads: int) -> None:
        self.version: str = importlib.import_module("scipy").__version__
        self.fft = importlib.import_module("scipy.fft")
        self.threads = threads

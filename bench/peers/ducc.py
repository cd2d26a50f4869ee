"""ducc0, for its blocked and threaded transposition, and its FFT."""

import importlib


class Ducc:
    def __init__(self, threads: int) -> None:
        self.lib = importlib.import_module("ducc0")
        self.version: str = self.lib.__version__
        self.threads = threads
        self.lib.misc.resize_thread_pool(threads)

"""PyTorch in eager mode, on tensors that share their memory with the task's arrays."""

import importlib
from typing import Any

from bench.arrays import Array, as_integers, dtype_named


class Torch:
    def __init__(self, threads: int) -> None:
        self.lib = importlib.import_module("torch")
        self.version = str(self.lib.__version__)
        self.threads = threads
        self.lib.set_num_threads(threads)

    def tensor(self, array: Array) -> Any:
        # By way of integers, because from_numpy does not know ml_dtypes' types.
        return self.lib.from_numpy(as_integers(array)).view(getattr(self.lib, array.dtype.name))

    def array(self, tensor: Any) -> Array:
        dtype = dtype_named(str(tensor.dtype).removeprefix("torch."))
        if dtype.itemsize <= 8:
            tensor = tensor.view(getattr(self.lib, f"int{8 * dtype.itemsize}"))
        array: Array = tensor.numpy().view(dtype)
        return array

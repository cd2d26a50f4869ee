"""Converting a PyTorch model into the files that another engine loads."""

import importlib
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from torch import Tensor, nn

from bench.models.networks import Network
from bench.models.worker import how_it_ended


def _to_onnx(model: nn.Module, inputs: tuple[Tensor, ...], folder: Path, opset: int) -> None:
    torch.onnx.export(model, inputs, folder / "model.onnx", dynamo=True, opset_version=opset, verbose=False)


def _to_openvino(model: nn.Module, inputs: tuple[Tensor, ...], folder: Path) -> None:
    openvino = importlib.import_module("openvino")
    converted = openvino.convert_model(model, example_input=inputs, input=[list(x.shape) for x in inputs])
    openvino.save_model(converted, folder / "model.xml", compress_to_fp16=False)


def _to_ncnn(model: nn.Module, inputs: tuple[Tensor, ...], folder: Path) -> None:
    torch.jit.trace(model, inputs, check_trace=False).save(folder / "model.pt")
    shapes = ",".join(f"{list(x.shape)}{'f32' if x.is_floating_point() else 'i64'}" for x in inputs)
    # The package's own function ignores the program's exit status, and then runs the Python code that it wrote.
    command = [
        importlib.import_module("pnnx").EXEC_PATH,
        "model.pt",
        f"inputshape={shapes.replace(' ', '')}",
        "fp16=0",
    ]
    if status := subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, check=False).returncode:
        raise RuntimeError(f"pnnx {how_it_ended(status)}")
    for path in folder.iterdir():
        if path.name not in ("model.ncnn.param", "model.ncnn.bin"):
            path.unlink()


@dataclass(frozen=True)
class Conversion:
    write: Callable[[nn.Module, tuple[Tensor, ...], Path], None]
    imports: tuple[str, ...]

    def run(self, build: Callable[[], Network], folder: Path) -> float:
        """Returns the seconds that it took, without the imports and the building of the model."""
        for name in self.imports:
            importlib.import_module(name)
        model, inputs = build()
        began = time.perf_counter()
        with torch.no_grad():
            self.write(model, inputs, folder)
        return time.perf_counter() - began


CONVERSIONS = {
    "onnx-20": Conversion(partial(_to_onnx, opset=20), ("onnxscript",)),
    # This operator set has attention and group norm as single nodes.
    "onnx-23": Conversion(partial(_to_onnx, opset=23), ("onnxscript",)),
    "openvino": Conversion(_to_openvino, ("openvino",)),
    "ncnn": Conversion(_to_ncnn, ("pnnx",)),
}

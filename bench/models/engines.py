"""The engines that run a converted model. They need no PyTorch."""

import importlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from bench.arrays import Array
from bench.models.runner import Running


def start_onnxruntime(folder: Path, inputs: Sequence[Array], threads: int) -> Running:
    runtime = importlib.import_module("onnxruntime")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = threads
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_ENABLE_ALL
    session = runtime.InferenceSession(folder / "model.onnx", options, providers=["CPUExecutionProvider"])
    binding = session.io_binding()
    for declared, array in zip(session.get_inputs(), inputs, strict=True):
        binding.bind_cpu_input(declared.name, array)
    (result,) = session.get_outputs()
    output = np.empty(result.shape, np.float32)
    binding.bind_output(result.name, "cpu", 0, output.dtype, output.shape, output.ctypes.data)
    return Running(lambda: session.run_with_iobinding(binding), lambda _: output)


def start_openvino(folder: Path, inputs: Sequence[Array], threads: int, *, in_float32: bool) -> Running:
    """Unless it is held to float32, OpenVINO computes in a 16-bit type wherever the processor has one."""
    openvino = importlib.import_module("openvino")
    settings = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": threads}
    if in_float32:
        settings["INFERENCE_PRECISION_HINT"] = "f32"
    (path,) = (*folder.glob("model.xml"), *folder.glob("model.onnx"))
    request = openvino.Core().compile_model(path, "CPU", settings).create_infer_request()
    for index, array in enumerate(inputs):
        request.set_input_tensor(index, openvino.Tensor(array, shared_memory=True))
    return Running(lambda: request.infer(share_outputs=True), lambda results: results[0])


def start_ncnn(folder: Path, inputs: Sequence[Array], threads: int) -> Running:
    ncnn = importlib.import_module("ncnn")
    net = ncnn.Net()
    net.opt.num_threads = threads
    for narrow in ("fp16_packed", "fp16_storage", "fp16_arithmetic", "bf16_packed", "bf16_storage"):
        setattr(net.opt, f"use_{narrow}", False)
    if net.load_param(str(folder / "model.ncnn.param")) or net.load_model(str(folder / "model.ncnn.bin")):
        # A line begins with a layer's type. What pnnx could not convert keeps its dotted name from PyTorch.
        layers = {line.partition(" ")[0] for line in (folder / "model.ncnn.param").read_text().splitlines()}
        left = ", ".join(sorted(layer for layer in layers if "." in layer or "::" in layer))
        raise RuntimeError(f"pnnx did not convert {left}" if left else "ncnn cannot load the converted model")
    arrays = [array.astype(np.int32) if array.dtype == np.int64 else array for array in inputs]
    matrices = [ncnn.Mat(array, batch_index=0).clone() for array in arrays]

    def run() -> Any:
        with net.create_extractor() as extractor:
            for index, matrix in enumerate(matrices):
                extractor.input(f"in{index}", matrix)
            status, output = extractor.extract("out0")
        if status:
            raise RuntimeError(f"ncnn's extractor returned {status}")
        return output

    return Running(run, lambda output: np.array(output.numpy(batch_index=0)))

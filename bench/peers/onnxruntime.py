"""ONNX Runtime: a session built once for fixed shapes, with its inputs and outputs bound in place."""

import importlib
import re
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from bench.arrays import Array, DType, is_narrow_float
from bench.task import Form


class OnnxRuntime:
    def __init__(self, threads: int) -> None:
        self._runtime = importlib.import_module("onnxruntime")
        self._onnx = importlib.import_module("onnx")
        self._errors = importlib.import_module("onnxruntime.capi.onnxruntime_pybind11_state")
        self.version: str = self._runtime.__version__
        self._threads = threads

    def type_code(self, dtype: DType) -> int:
        return int(self._onnx.helper.np_dtype_to_tensor_dtype(dtype))

    def forms(
        self,
        name: str,
        nodes: str,
        inputs: Sequence[Array],
        outputs: Sequence[Array],
        *,
        own_layouts: bool = True,
        constants: Sequence[int] = (),
        opset: int = 19,
    ) -> Iterator[Form]:
        """Runs `nodes`, in ONNX's text syntax, from x0, x1, ... to y0, y1, ...

        Yields nothing if the runtime has no kernel for these types, or an array is not dense and row-major.
        Every graph optimisation is on, except without `own_layouts` those that reorder tensors for a kernel.
        The inputs whose indices are in `constants` become initializers, which the runtime may pack once.
        """
        if not all(array.flags.c_contiguous and array.dtype.kind != "c" for array in (*inputs, *outputs)):
            return
        sources = {f"x{index}": array for index, array in enumerate(inputs) if index not in constants}
        results = {f"y{index}": array for index, array in enumerate(outputs)}
        model = self._onnx.parser.parse_model(
            f'<ir_version: 9, opset_import: ["": {opset}, "com.microsoft": 1]>'
            f"task ({self._declare(sources)}) => ({self._declare(results)}) {{ {nodes} }}"
        )
        model.graph.initializer.extend(self._onnx.numpy_helper.from_array(inputs[i], f"x{i}") for i in constants)
        options, levels = self._runtime.SessionOptions(), self._runtime.GraphOptimizationLevel
        options.intra_op_num_threads = self._threads
        options.graph_optimization_level = levels.ORT_ENABLE_ALL if own_layouts else levels.ORT_ENABLE_EXTENDED
        options.log_severity_level = 4  # A missing kernel is expected now and then, and is not news.
        try:
            session = self._runtime.InferenceSession(
                model.SerializeToString(), options, providers=["CPUExecutionProvider"]
            )
        except (self._errors.NotImplemented, self._errors.InvalidGraph):
            return
        binding = session.io_binding()
        for bind, arrays in ((binding.bind_input, sources), (binding.bind_output, results)):
            for key, array in arrays.items():
                bind(key, "cpu", 0, self.type_code(array.dtype), array.shape, array.ctypes.data)
        binding.kept_alive = inputs, outputs  # It knows only their addresses.
        yield Form(name, partial(session.run_with_iobinding, binding))

    def arithmetic_forms(
        self,
        name: str,
        nodes: str,
        inputs: Sequence[Array],
        output: Array,
        constants: Sequence[int] = (),
        opset: int = 19,
    ) -> Iterator[Form]:
        """Runs `nodes` from a0, a1, ... to b: as they are, and for 16-bit inputs between casts to float32."""
        dtype = inputs[0].dtype
        if dtype == output.dtype:
            direct = re.sub(r"\bb\b", "y0", re.sub(r"\ba(\d)\b", r"x\1", nodes))
            yield from self.forms(name, direct, inputs, [output], constants=constants, opset=opset)
        if is_narrow_float(dtype):
            wide = self.type_code(np.dtype(np.float32))
            widen = " ".join(f"a{index} = Cast<to={wide}>(x{index})" for index in range(len(inputs)))
            narrow = f"y0 = Cast<to={self.type_code(output.dtype)}>(b)"
            yield from self.forms(
                f"{name} via float32",
                f"{widen} {nodes} {narrow}",
                inputs,
                [output],
                constants=constants,
                opset=opset,
            )

    def _declare(self, arrays: dict[str, Array]) -> str:
        def type_of(array: Array) -> str:
            element: str = self._onnx.TensorProto.DataType.Name(self.type_code(array.dtype)).lower()
            return f"{element}{list(array.shape)}" if array.ndim else element

        return ", ".join(f"{type_of(array)} {key}" for key, array in arrays.items())

"""The files of one model, which are kept between runs: its inputs, the right result, and its conversions."""

import hashlib
import importlib.metadata
import pickle
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

from bench.arrays import Array
from bench.models.conversions import CONVERSIONS
from bench.models.networks import Network
from bench.models.pytorch import InPyTorch
from bench.models.worker import Worker, WorkerError

_PACKAGES = ("torch", "timm", "transformers", "diffusers", "onnxscript", "onnxruntime", "openvino", "pnnx", "ncnn")
_SOURCES = ("networks.py", "unet.py", "weights.py", "conversions.py", "pytorch.py")


def installed_versions() -> dict[str, str]:
    found = {name: next(iter(importlib.metadata.distributions(name=name)), None) for name in _PACKAGES}
    return {name: package.version for name, package in found.items() if package}


def _fingerprint(build: Callable[[], Network]) -> str:
    sources = [Path(__file__).with_name(name).read_bytes() for name in _SOURCES]
    return hashlib.sha256(
        b"".join([*sources, pickle.dumps(build), repr(installed_versions()).encode()])
    ).hexdigest()


def _write_reference(build: Callable[[], Network], training: bool, inputs_file: Path, expected_file: Path) -> None:
    model, inputs = build()
    eager = InPyTorch(training=training)(model, inputs)
    np.savez(inputs_file, *(x.numpy() for x in inputs))
    np.save(expected_file, eager.as_array(eager.run()))


class Store:
    """The folder is emptied whenever the model's code or a package has changed. The work is done by workers."""

    def __init__(
        self, folder: Path, build: Callable[[], Network], environment: Mapping[str, str], *, training: bool
    ) -> None:
        self.folder, self.log, self.expected = folder, folder / "log.txt", folder / "expected.npy"
        self._build, self._environment = build, environment
        self._conversion_seconds: dict[str, float] = {}
        self._failures: dict[str, WorkerError] = {}
        stamp, fingerprint, inputs_file = folder / "fingerprint", _fingerprint(build), folder / "inputs.npz"
        if not stamp.exists() or stamp.read_text() != fingerprint:
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            with Worker(environment, self.log) as worker:
                worker.call(_write_reference, build, training, inputs_file, self.expected)
            stamp.write_text(fingerprint)
        self.log.write_text("")
        with np.load(inputs_file) as arrays:
            self.inputs: list[Array] = list(arrays.values())

    def converted(self, conversion: str) -> Path:
        """The folder of the converted model, which may be from an earlier run."""
        if not (self.folder / conversion).exists():
            self.conversion_seconds(conversion)
        return self.folder / conversion

    def conversion_seconds(self, conversion: str) -> float:
        """Converts the model afresh, unless this run already has."""
        if conversion in self._failures:
            raise self._failures[conversion]
        if conversion not in self._conversion_seconds:
            finished, unfinished = self.folder / conversion, self.folder / f"{conversion}.unfinished"
            for folder in (finished, unfinished):
                shutil.rmtree(folder, ignore_errors=True)
            unfinished.mkdir()
            try:
                with Worker(self._environment, self.log) as worker:
                    seconds = worker.call(CONVERSIONS[conversion].run, self._build, unfinished)
            except WorkerError as error:
                self._failures[conversion] = WorkerError(f"in the conversion, {error}")
                raise self._failures[conversion] from None
            unfinished.rename(finished)
            self._conversion_seconds[conversion] = seconds
        return self._conversion_seconds[conversion]

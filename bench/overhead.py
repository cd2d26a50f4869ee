"""What a call costs when there is next to nothing to do."""

import subprocess

import numpy as np

import tilewright
from bench.ceiling import native_file
from bench.peers import Torch
from bench.report import microseconds, table
from bench.timing import Schedule, calling, interleave


def _native_readings(program: str) -> dict[str, list[float]]:
    output = subprocess.run([native_file(program)], check=True, stdout=subprocess.PIPE, text=True).stdout
    return {op: list(map(float, seconds)) for op, *seconds in (line.split("\t") for line in output.splitlines())}


def _from_cpp(markdown: bool) -> str:
    rows = [[op, microseconds(seconds)] for op, (seconds,) in _native_readings("plan_overhead").items()]
    return table(["C++, an existing plan", "Ours"], rows, "<>", markdown=markdown)


def _through_cann(markdown: bool) -> str:
    rows = [
        [op, *map(microseconds, (plan, repeated - plan, both_phases))]
        for op, (plan, repeated, both_phases) in _native_readings("cann_overhead").items()
    ]
    header = ["CANN's API", "The C++ plan", "Added by a repeatable executor", "Both phases"]
    return table(header, rows, "<>>>", markdown=markdown)


def _from_python(torch: Torch, schedule: Schedule, markdown: bool) -> str:
    x = np.array([[1, 2], [3, 4]], np.float32)
    lib, tensor = torch.lib, torch.tensor(x)
    pairs = {
        "transpose": (lambda: tilewright.transpose(x), lambda: tensor.t().contiguous()),
        "broadcast_to": (
            lambda: tilewright.broadcast_to(x, (2, 2, 2)),
            lambda: tensor.expand(2, 2, 2).contiguous(),
        ),
        "cast": (lambda: tilewright.cast(x, np.float16), lambda: tensor.to(lib.float16)),
        "softmax": (lambda: tilewright.softmax(x, -1), lambda: lib.softmax(tensor, -1)),
        "group_norm": (lambda: tilewright.group_norm(x, 1), lambda: lib.group_norm(tensor, 1)),
        "lp_norm": (lambda: tilewright.lp_norm(x), lambda: lib.linalg.vector_norm(tensor)),
        "sum": (lambda: tilewright.sum(x), lambda: lib.sum(tensor)),
        "activate": (lambda: tilewright.activate(x, "silu"), lambda: lib.nn.functional.silu(tensor)),
    }
    rows = []
    for op, calls in pairs.items():
        ours, theirs = interleave(dict(enumerate(map(calling, calls))), schedule).values()
        rows.append([op, microseconds(ours), microseconds(theirs)])
    return table(["Python, one shot", "Ours on NumPy", "PyTorch"], rows, "<>>", markdown=markdown)


def _when_enabled(torch: Torch, schedule: Schedule, markdown: bool) -> str:
    from bench.models.prediction import routed  # It imports PyTorch.

    lib = torch.lib
    x, image = lib.ones(2, 2), lib.ones(1, 1, 2, 2)
    calls = {
        "clone": x.clone,
        "softmax": lambda: lib.softmax(x, -1),
        "group_norm": lambda: lib.group_norm(x, 1),
        "conv2d": lambda: lib.conv2d(image, image),
        "vector_norm": lambda: lib.linalg.vector_norm(x),
        "max_pool2d": lambda: lib.max_pool2d(image, 2),
    }
    rows = []
    for op, call in calls.items():
        own, enabled = interleave({"own": calling(call), "enabled": routed(calling(call))}, schedule).values()
        rows.append([op, microseconds(own), microseconds(enabled - own)])
    return table(["Through PyTorch", "Its own", "Added by enable()"], rows, "<>>", markdown=markdown)


def overhead_report(torch: Torch, schedule: Schedule, *, markdown: bool) -> str:
    title = "Microseconds for a whole call on a 2 x 2 float32 tensor."
    with_torch = (measure(torch, schedule, markdown) for measure in (_from_python, _when_enabled))
    return "\n\n".join([title, _from_cpp(markdown), _through_cann(markdown), *with_torch])

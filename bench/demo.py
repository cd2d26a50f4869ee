"""The operators on model-sized tensors, without peers: what scripts/demo shows."""

import sys

import numpy as np

import tilewright
from bench import workloads
from bench.arrays import Array
from bench.contest import hold_contest
from bench.families import operator_of
from bench.ours import our_call, our_forms
from bench.process import Crowding, restart_with_settings
from bench.report import cpu_name, microseconds, percent, table
from bench.results import OURS, CaseResult
from bench.timing import Schedule
from bench.workloads import Case

_SHOWN = [
    "transpose/attention-heads",
    "transpose/matrix",
    "transpose/nchw-to-nhwc",
    "transpose/rgb-to-planar",
    "broadcast/grouped-query",
    "broadcast/grey-to-rgb",
    "cast/f32-to-bf16",
    "pad/reflect",
    "pad/reflect-small-planes",
    "pad_grad/planes-14x14",
    "max_pool/yolo-sppf",
    "max_pool_values/squeezenet-one-image",
    "max_pool_grad/k2",
    "softmax/attention",
    "softmax/attention-bf16",
    "softmax/vocabulary",
    "softmax/router",
    "softmax/segmentation",
    "softmax/log-vocabulary",
    "softmax_grad/vocabulary",
    "group_norm/diffusion",
    "group_norm/diffusion-silu-f16",
    "group_norm_grad/small-planes",
    "lp_norm/p3",
    "fft/1000",
    "fft/real-speech",
]


def _error(result: Array, reference: Array) -> str:
    if result.tobytes() == reference.tobytes():
        return "exact"
    wide = reference.astype(np.complex128 if reference.dtype.kind == "c" else np.float64)
    return f"{np.abs(result.astype(wide.dtype) - wide).max() / np.abs(wide).max():.1e}"


def _row(case: Case, threads: int) -> tuple[list[str], CaseResult]:
    task = operator_of(case).prepare(case)
    strategy, forms = our_forms(task)
    entries = hold_contest(task, {OURS: forms}, threads, Schedule(rounds=3, turn_seconds=0.02))
    result = CaseResult(case.id, case.op, strategy, entries)
    results = [our_call(task, backend=backend)() for backend in ("cpu", "reference")]
    error = _error(*(arrays[0] if isinstance(arrays, tuple) else arrays for arrays in results))
    tensor = f"{case.dtype} {'x'.join(map(str, case.shape))}"
    return [
        case.id,
        tensor,
        strategy,
        microseconds(result.seconds(OURS)),
        percent(result.ceiling_share),
        error,
    ], result


def main() -> int:
    threads = tilewright.get_num_threads()
    restart_with_settings(threads)
    cases = {
        case.id: case
        for path in (workloads.STANDARD_WORKLOADS, workloads.EXTRA_WORKLOADS)
        for case in workloads.load(path)
    }
    print(f"{cpu_name()}, threads: {threads} ", end="", flush=True)
    measured, crowding = [], Crowding()
    for name in _SHOWN:
        measured.append(_row(cases[name], threads))
        print(".", end="", flush=True)
    header = ["Case", "Input", "Strategy", "Microseconds", "Of ceiling", "Error"]
    print("\n\n" + table(header, [row for row, _ in measured], "<<<>>>"))
    print(
        "\nCeiling: a loop that only reads and writes as many bytes; some operators have arithmetic too.\n"
        "Error: the largest difference from the reference back end, over the largest output."
    )
    if warning := crowding.warning(threads):
        print(warning)
    faults = [
        f"WRONG: {result.id}: {entry.fault}" for _, result in measured for entry in result.entries if entry.fault
    ]
    for fault in faults:
        print(fault, file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())

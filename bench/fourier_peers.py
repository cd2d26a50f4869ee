"""The peers' forms of an FFT. Each gives the scaled result in its own memory, and leaves the input as it was."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bench.arrays import Array, aligned_like
from bench.fourier import Transform
from bench.passes import copying, scaling
from bench.peers import Ducc, Fftw, Mkl, NumPy, SciPy, Torch
from bench.task import Form, Step, Task, in_turn

# Up to this many elements one thread may beat several. Above it, measuring a second plan would be wasted time.
_SMALL = 1 << 17

# Yields a peer's forms for a source of the type that its kernels read, and room for the result.
Ways = Callable[[Any, Transform, Array, Array], Iterator[Form]]


def _thread_counts(threads: int, source: Array) -> dict[str, int]:
    """By what they add to a form's name."""
    return {"": threads, ", one thread": 1} if threads > 1 and source.size <= _SMALL else {"": threads}


def _fftw(fftw: Fftw, transform: Transform, source: Array, out: Array) -> Iterator[Form]:
    # FFTW never scales. That takes a pass over the result, unless it is done while copying the input.
    factor = transform.scale
    for suffix, threads in _thread_counts(fftw.threads, source).items():
        scale = [scaling(out, out, factor, fftw.threads)] if factor != 1 else []
        yield from in_turn(f"measured{suffix}", fftw.plan(transform, source, out, threads, destroy=False), *scale)
        if transform.name == "rfftn":
            continue
        room = aligned_like(source) if transform.real else out
        copy = scaling(source, room, factor, fftw.threads) if scale else copying(source, room, fftw.threads)
        plan = fftw.plan(transform, room, out, threads, destroy=True)
        yield from in_turn(f"measured, on a copy{suffix}", copy, plan)


def _mkl(mkl: Mkl, transform: Transform, source: Array, out: Array) -> Iterator[Form]:
    for suffix, threads in _thread_counts(mkl.threads, source).items():
        yield Form(f"descriptor{suffix}", mkl.plan(transform, source, out, threads))
        if not transform.real:
            steps = copying(source, out, mkl.threads), mkl.plan(transform, out, out, threads)
            yield from in_turn(f"descriptor, on a copy{suffix}", *steps)


def _ducc(ducc: Ducc, transform: Transform, source: Array, out: Array) -> Iterator[Form]:
    name = "c2c" if not transform.real else "c2r" if transform.inverse else "r2c"
    options = {"axes": transform.axes, "forward": not transform.inverse, "inorm": transform.halvings, "out": out}
    if name == "c2r":
        options["lastsize"] = transform.lengths[-1]
    for suffix, threads in _thread_counts(ducc.threads, source).items():
        yield Form(name + suffix, partial(getattr(ducc.lib.fft, name), source, **options, nthreads=threads))


def _scipy(scipy: SciPy, transform: Transform, source: Array, _: Array) -> Iterator[Form]:
    for suffix, threads in _thread_counts(scipy.threads, source).items():
        yield Form(f"allocating{suffix}", transform.call(scipy.fft, source, workers=threads), np.asarray)


def _torch(torch: Torch, transform: Transform, source: Array, out: Array) -> Iterator[Form]:
    x = torch.tensor(source)
    yield Form("out=", transform.call(torch.lib.fft, x, out=torch.tensor(out)))
    if out.flags.c_contiguous:
        allocating = transform.call(torch.lib.fft, x)
        # Its result has the transformed axes innermost, wherever they were.
        yield Form("allocating", lambda: allocating().contiguous(), torch.array)


def _numpy(_: NumPy, transform: Transform, source: Array, out: Array) -> Iterator[Form]:
    yield Form("out=", transform.call(np.fft, source, out=out))


def _after(first: Step, second: Step) -> object:
    first()
    return second()


def _forms(ways: Ways, peer: Any, task: Task) -> Iterator[Form]:
    """No peer transforms 16-bit floats on a CPU, so each pays for widening them."""
    transform, (x,), (out,) = Transform.of(task.case), task.inputs, task.outputs
    if x.dtype == transform.source_dtype:
        yield from ways(peer, transform, x, out)
        return
    wide = aligned_like(x, transform.source_dtype)
    widen = copying(x, wide, peer.threads)
    for form in ways(peer, transform, wide, out):
        yield replace(form, name=f"{form.name} via {wide.dtype}", run=partial(_after, widen, form.run))


_WAYS: dict[str, Ways] = {
    "torch": _torch,
    "numpy": _numpy,
    "ducc": _ducc,
    "fftw": _fftw,
    "mkl": _mkl,
    "scipy": _scipy,
}
FORMS = {name: partial(_forms, ways) for name, ways in _WAYS.items()}

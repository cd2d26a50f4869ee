"""PyTorch's own samples and mistakes for every operator that we stand in for."""

from collections import Counter

import pytest
import torch

import tilewright.torch as twt
from tilewright.torch._routes import ROUTES
from torch_agreement import FLOATS, assert_close, check_all_agree, op_infos, tensors_in

F = "nn.functional."
REAL_FFT, COMPLEX_FFT = ["_fft_r2c", "_fft_c2c"], ["_fft_c2c"]
INSTANCE_NORM = ["native_batch_norm", "native_batch_norm_backward"]
# Each OpInfo, and the routes that its samples must reach.
REACHED = {
    "softmax": ["_softmax", "_softmax_backward_data"],
    "log_softmax": ["_log_softmax", "_log_softmax_backward_data"],
    "_softmax_backward_data": ["_softmax_backward_data"],
    F + "softmin": ["_softmax"],
    F + "cross_entropy": ["_log_softmax"],
    F + "max_pool1d": ["max_pool1d", "max_pool2d_with_indices"],
    **{
        f"{F}max_pool{n}d": [f"max_pool{n}d{ending}" for ending in ("", "_with_indices", "_with_indices_backward")]
        for n in (2, 3)
    },
    "max_pool2d_with_indices_backward": ["max_pool2d_with_indices_backward"],
    F + "pad": ["_pad_circular"]
    + [
        f"{mode}_pad{n}d{end}"
        for mode in ("reflection", "replication")
        for n in (1, 2, 3)
        for end in ("", "_backward")
    ],
    F + "group_norm": ["group_norm", "native_group_norm", "native_group_norm_backward"],
    F + "instance_norm": INSTANCE_NORM,
    F + "batch_norm": [],
    "native_batch_norm": [],
    **{name: ["linalg_vector_norm"] for name in ("linalg.vector_norm", "linalg.norm", "norm", F + "normalize")},
    **{f"{F}conv_transpose{n}d": ["convolution", "convolution_backward"] for n in (1, 2, 3)},
    F + "conv2d": [],
    **{f"fft.{name}{n}": COMPLEX_FFT for name in ("fft", "ifft") for n in ("", "2", "n")},
    **{f"fft.{name}{n}": REAL_FFT for name in ("rfft", "ihfft") for n in ("", "2", "n")},
    **{f"fft.{name}{n}": ["_fft_c2r", "_fft_r2c"] for name in ("irfft", "hfft") for n in ("", "2", "n")},
    "stft": REAL_FFT,
    "istft": ["_fft_c2r"],
    **{name: ["clone"] for name in ("contiguous", "clone")},
}
# Pooling has thousands of samples. All are run in float32, and this many in the other types.
MOST_SAMPLES = 150


def case_of(info, sample):
    def call():
        # Running statistics are updated in place.
        args = [arg.clone() if is_statistic(arg) else arg for arg in sample.args]
        return info.op(sample.input, *args, **sample.kwargs)

    def is_statistic(arg):
        return "batch_norm" in info.name and isinstance(arg, torch.Tensor) and not arg.requires_grad

    return f"{info.full_name} {sample.summary()}", call, tensors_in((sample.input, sample.args, sample.kwargs))


def check_samples(info, dtype, requires_grad):
    torch.manual_seed(0)
    # The reference inputs add strided ones, which alone make a copy worth routing.
    make = info.reference_inputs if REACHED[info.name] == ["clone"] else info.sample_inputs
    samples = list(make("cpu", dtype, requires_grad=requires_grad))
    if dtype != torch.float32:
        samples = samples[:: len(samples) // MOST_SAMPLES | 1]
    order = 2 if dtype.to_real() == torch.float64 and info.supports_gradgrad else 1
    if REACHED[info.name] == ["linalg_vector_norm"] and dtype.itemsize == 2:
        order = 0  # PyTorch's gradient rounds and overflows between its steps; a test below has a better judge.
    return check_all_agree([case_of(info, sample) for sample in samples], order)


@pytest.mark.parametrize("name", REACHED)
def test_samples_agree(name):
    taken = Counter()
    for info in op_infos(name):
        for dtype in (*FLOATS, torch.complex64, torch.complex128, torch.int64):
            if dtype not in info.supported_dtypes("cpu"):
                continue
            taken += check_samples(info, dtype, requires_grad=False)
            if info.supports_autograd and dtype in info.supported_backward_dtypes("cpu"):
                taken += check_samples(info, dtype, requires_grad=True)
        if info.error_inputs_func:
            check_all_agree([case_of(info, error.sample_input) for error in info.error_inputs("cpu")])
    assert not set(REACHED[name]) - set(taken)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_the_16_bit_gradient_of_a_norm_agrees_with_float64(dtype):
    (info,) = op_infos("linalg.vector_norm")
    torch.manual_seed(0)
    for sample in info.sample_inputs("cpu", dtype, requires_grad=True):
        x, wide = sample.input, sample.input.detach().double().requires_grad_()
        if x.numel() > 1 and sample.kwargs.get("ord") != 0:
            with twt.enabled(only_if_faster=False):
                info.op(x, **sample.kwargs).sum().backward()
            info.op(wide, **sample.kwargs).sum().backward()
            assert_close(x.grad, wide.grad.to(dtype), sample.summary())


def test_every_route_has_samples():
    assert {name for names in REACHED.values() for name in names} == {route.name for route in ROUTES}

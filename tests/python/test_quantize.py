"""Integer convolution and the write-back of its sums, which must be exact."""

import copy
import pickle
from typing import Any

import numpy as np
import pytest
import torch

import tilewright as tw
from convolutions import pick, random_case, random_output, scatter, written_back
from support import Array, assert_same_bits, every_way


def full_range(rng: np.random.Generator, shape: tuple[int, ...], dtype: str) -> Array:
    limits = np.iinfo(dtype)
    return rng.integers(limits.min, limits.max, shape, endpoint=True).astype(dtype)


@pytest.mark.parametrize("seed", range(80))
def test_quantized_conv_transpose_is_exact(seed: int) -> None:
    rng = np.random.default_rng(seed)
    case, dtype = random_case(rng, transposed=True), pick(rng, "int8", "uint8")
    x, weight = full_range(rng, case.x_shape, dtype), full_range(rng, case.weight_shape, "int8")
    bias = pick(rng, [], [rng.integers(-30_000, 30_000, case.out_channels).astype(np.int32)])
    zero_point = pick(rng, 0, int(full_range(rng, (), dtype)))
    outputs = [random_output(rng, case.out_channels) for _ in range(1 + seed % 2)]
    sums = case.exact(x.astype(np.int32) - zero_point, weight, *bias)

    arrays = [scatter(rng, array) for array in (case.in_layout(x), weight, *bias)]
    options = {**case.options(), "outputs": outputs, "x_zero_point": zero_point}
    for label, results in every_way(tw.quantized_conv_transpose, *arrays, **options):
        assert isinstance(results, tuple)
        for result, output in zip(results, outputs, strict=True):
            assert_same_bits(result, case.in_layout(written_back(sums, output)), label)


@pytest.mark.parametrize("seed", range(40))
def test_quantize_is_exact(seed: int) -> None:
    rng = np.random.default_rng(seed)
    shape = tuple(pick(rng, 1, 3, 8, 19) for _ in range(pick(rng, 2, 3, 4)))
    sums = full_range(rng, shape, "int32") >> rng.integers(0, 28, shape, np.int32)
    output = random_output(rng, shape[1])
    for layout, axis in ("channels_first", 1), ("channels_last", -1):
        for label, result in every_way(
            tw.quantize, scatter(rng, np.moveaxis(sums, 1, axis)), output, layout=layout
        ):
            assert_same_bits(result, np.moveaxis(written_back(sums, output), 1, axis), label)


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        (tw.Output("int8", 0.5), [-128, -2, 0, 0, 2, 127]),
        (tw.Output("int8", 0.5, 1), [-128, -1, 1, 1, 3, 127]),  # Rounded before the zero point is added.
        (tw.Output("int8", 1, -200), [-128, -128, -128, -128, -128, 55]),  # Clamped before it, too.
        (tw.Output("uint8", -1, 10, relu=True), [10, 10, 10, 9, 7, 0]),
        (tw.Output("float16"), [-65504, -3, -1, 1, 3, 65504]),
    ],
    ids=repr,
)
def test_the_order_of_the_write_back(output: tw.Output, expected: list[int]) -> None:
    for label, result in every_way(tw.quantize, np.array([-70000, -3, -1, 1, 3, 70000], np.int32), output):
        assert result.tolist() == expected, label


@pytest.mark.parametrize(
    ("weight", "output", "expected"),
    [
        ([127], tw.Output("int32"), [129540]),
        ([127], tw.Output("int8", 1 / 1024), [127]),
        ([127, 127], tw.Output("int8", [1 / 1024, 1 / 2048]), [127, 63]),
        ([-127], tw.Output("int8", 1 / 1024, 10, relu=True), [10]),
    ],
)
def test_products_at_full_range_do_not_saturate(weight: list[int], output: tw.Output, expected: list[int]) -> None:
    x, weights = np.full((1, 4, 2, 2), 255, np.uint8), np.array([weight] * 4, np.int8)[..., None, None]
    for label, (y,) in every_way(tw.quantized_conv_transpose, x, weights, outputs=output):
        assert y.reshape(-1, 4).T.tolist() == [expected] * 4, label


def test_sums_wrap() -> None:
    one, bias = np.ones((1, 1, 1), np.int8), np.array([2**31 - 1], np.int32)
    for label, (y,) in every_way(tw.quantized_conv_transpose, one, one, bias, outputs=tw.Output("int32")):
        assert y.item() == -(2**31), label


@pytest.mark.parametrize("offset_x", [-128, -5, 77])
def test_canns_offset_x_is_a_zero_point_and_a_term_of_the_bias(offset_x: int) -> None:
    rng = np.random.default_rng(0)
    x, weight = full_range(rng, (2, 6, 4, 5), "int8"), full_range(rng, (6, 2, 3, 3), "int8")
    bias, groups = rng.integers(-1000, 1000, 4).astype(np.int32), 2

    # CANN fills the border, and the holes that a stride of 2 opens, with offset_x, and subtracts nothing.
    stuffed = np.full((2, 6, 7 + 2, 9 + 2), offset_x, np.float64)
    stuffed[..., 1:-1:2, 1:-1:2] = x
    operands = (torch.tensor(array, dtype=torch.float64) for array in (stuffed, weight, bias))
    expected = torch.nn.functional.conv_transpose2d(*operands, padding=2, groups=groups).numpy()

    totals = weight.reshape(groups, -1, 2, 9).sum((1, 3), dtype=np.int32).ravel()
    options: dict[str, Any] = {"groups": groups, "outputs": tw.Output("int32"), "x_zero_point": offset_x}
    (y,) = tw.quantized_conv_transpose(x, weight, bias + offset_x * totals, 2, 1, **options)
    assert_same_bits(y, expected.astype(np.int32))


def test_empty_tensors() -> None:
    x, weight = np.ones((0, 2, 3), np.int8), np.ones((2, 4, 2), np.int8)
    results = tw.quantized_conv_transpose(x, weight, outputs=[tw.Output("int8"), tw.Output("float16")])
    assert [(y.dtype, y.shape) for y in results] == [(np.int8, (0, 4, 4)), (np.float16, (0, 4, 4))]
    assert tw.quantize(np.ones((0, 2), np.int32), tw.Output("uint8", [1, 2])).shape == (0, 2)


def test_one_result_is_still_a_tuple() -> None:
    x, output = torch.full((1, 1, 2), 3, dtype=torch.int8), tw.Output(torch.int32)
    out = (torch.zeros(1, 1, 3, dtype=torch.int32),)
    assert tw.quantized_conv_transpose(x, x, outputs=output, out=out) is out
    (planned,) = tw.plan(tw.quantized_conv_transpose, x, x, outputs=output)(x, x)
    assert out[0].tolist() == planned.tolist() == [[[9, 18, 9]]]


@pytest.mark.parametrize("form", [list, tuple, np.array, torch.tensor])
def test_an_output_reads_any_sequence(form: Any) -> None:
    output = tw.Output(np.int8, form([0.5, 2]), form([1, -2]), relu=True)
    assert (output.dtype, output.scale, output.zero_point, output.relu) == ("int8", (0.5, 2), (1, -2), True)
    assert tw.Output("int8", form([0.5])[0], form([3])[0]) == tw.Output("int8", 0.5, 3)


def test_an_output_is_a_value() -> None:
    output = tw.Output("uint8", [0.5, 2], 3)
    assert repr(output) == "Output('uint8', scale=(0.5, 2.0), zero_point=3, relu=False)"
    assert len({output, copy.deepcopy(output), pickle.loads(pickle.dumps(output))}) == 1
    assert output not in (tw.Output("uint8", [0.5, 2], 4), None)


def test_scale_words() -> None:
    words = [0x00007FA03F000000, 0x00005FE0BF801FFF]
    assert tw.Output.from_scale_words("int8", words[0]) == tw.Output("int8", 0.5, -3)
    assert tw.Output.from_scale_words("float16", words[0], True) == tw.Output("float16", 0.5, relu=True)
    for form in words, np.array(words, np.uint64), np.array(words, np.int64), torch.tensor(words):
        assert tw.Output.from_scale_words("int8", form) == tw.Output("int8", [0.5, -1], [-3, 255])

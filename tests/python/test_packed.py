import math
from typing import Any

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tilewright as tw
from support import Array, assert_same_bits, check_moves, draw_view, every_way, random_bits, shapes

RANKS = {"NC1HWC0": (4, 4), "NDC1HWC0": (5, 5), "FRACTAL_NZ": (2, 4), "FRACTAL_Z": (4, 4), "FRACTAL_Z_3D": (5, 5)}
DTYPES = st.sampled_from(["int8", "float16", "float32", "int64"])
Cells = tuple[tuple[int, ...], tuple[Array, ...]]


def blocks(length: int, block: int) -> int:
    return -(-length // block)


def filter_cells(shape: tuple[int, ...], c0: int, groups: int) -> Cells:
    outputs, b, *window = shape
    depth, height, width = [1, *window][-3:]
    o, c, d, h, w = (i.reshape(shape) for i in np.indices((outputs, b, depth, height, width)))
    a = outputs // groups
    merged = min(groups, math.lcm(math.lcm(b, c0) // b, math.lcm(a, 16) // a))
    group, o = divmod(o, a)
    o, c = group % merged * a + o, group % merged * b + c
    c1 = blocks(merged * b, c0)
    rows = depth * c1 * height * width
    row = group // merged * rows + ((d * c1 + c // c0) * height + h) * width + w
    return (blocks(groups, merged) * rows, blocks(merged * a, 16), 16, c0), (row, o // 16, o % 16, c % c0)


def stored_cells(format: str, shape: tuple[int, ...], c0: int, groups: int = 1) -> Cells:
    """The stored shape, and the stored index of each logical element."""
    if format == "NC1HWC0":
        n, c, h, w = np.indices(shape)
        return (shape[0], blocks(shape[1], c0), *shape[2:], c0), (n, c // c0, h, w, c % c0)
    if format == "NDC1HWC0":
        n, c, d, h, w = np.indices(shape)
        return (shape[0], shape[2], blocks(shape[1], c0), *shape[3:], c0), (n, d, c // c0, h, w, c % c0)
    if format == "FRACTAL_NZ":
        *batch, i, j = np.indices(shape)
        stored = (*shape[:-2], blocks(shape[-1], c0), blocks(shape[-2], 16), 16, c0)
        return stored, (*batch, j // c0, i // 16, i % 16, j % c0)
    return filter_cells(shape, c0, groups)


def check_both_directions(data: st.DataObject, format: str, shape: tuple[int, ...], groups: int) -> None:
    x = draw_view(data, random_bits(shape, data.draw(DTYPES, label="dtype")))
    c0 = data.draw(st.sampled_from([None, 1, 3, 8, 16]), label="c0")
    stored_shape, index = stored_cells(format, shape, c0 or 32 // x.itemsize, groups)
    expected = np.zeros(stored_shape, x.dtype)
    expected[index] = x
    check_moves(data, expected, tw.to_packed, x, format, c0, groups=groups)

    # Its padding cells are not zero, and must be dropped all the same.
    packed = draw_view(data, random_bits(stored_shape, x.dtype))
    check_moves(data, packed[index], tw.from_packed, packed, format, shape, groups=groups)


@pytest.mark.parametrize("format", RANKS)
@given(data=st.data())
def test_layout_matches_its_definition(format: str, data: st.DataObject) -> None:
    shape = data.draw(shapes(*RANKS[format], most_elements=600), label="shape")
    check_both_directions(data, format, shape, groups=1)


@given(
    groups=st.sampled_from([2, 3, 5, 8, 17]),
    a=st.sampled_from([1, 2, 3, 8, 16, 20]),
    b=st.sampled_from([1, 2, 4, 5, 16]),
    window=st.sampled_from([(1, 1), (3, 2), (2, 1, 3)]),
    data=st.data(),
)
def test_grouped_filters_are_merged_along_the_diagonal(
    groups: int, a: int, b: int, window: tuple[int, ...], data: st.DataObject
) -> None:
    format = "FRACTAL_Z" if len(window) == 2 else "FRACTAL_Z_3D"
    check_both_directions(data, format, (groups * a, b, *window), groups)


def test_depthwise_filter_becomes_a_diagonal() -> None:
    taps = np.arange(1, 17, dtype=np.float16)
    packed = tw.to_packed(taps.reshape(16, 1, 1, 1), "FRACTAL_Z", groups=16)
    assert_same_bits(packed, np.diag(taps).reshape(1, 1, 16, 16))


@pytest.mark.parametrize(
    ("format", "shape"),
    [("NC1HWC0", (4, 35, 56, 57)), ("FRACTAL_NZ", (1000, 777)), ("FRACTAL_Z", (250, 130, 3, 3))],
)
def test_sizes_that_are_split_over_threads(format: str, shape: tuple[int, ...]) -> None:
    x = random_bits(shape, "float16")
    stored_shape, index = stored_cells(format, shape, 16)
    expected = np.zeros(stored_shape, x.dtype)
    expected[index] = x
    for label, packed in every_way(tw.to_packed, x, format):
        assert_same_bits(packed, expected, label)
    for label, unpacked in every_way(tw.from_packed, expected, format, shape):
        assert_same_bits(unpacked, x, label)


def test_empty() -> None:
    packed = tw.to_packed(np.empty((0, 3, 2, 2), np.float16), "NC1HWC0")
    assert packed.shape == (0, 1, 2, 2, 16)
    assert tw.from_packed(packed, "NC1HWC0", (0, 3, 2, 2)).shape == (0, 3, 2, 2)


@pytest.mark.parametrize(
    ("options", "culprit"),
    [
        ({"format": "NHWC"}, "NHWC"),
        ({"format": "NDC1HWC0"}, "NDC1HWC0"),
        ({"format": "NC1HWC0", "c0": 0}, "c0"),
        ({"format": "NC1HWC0", "groups": 2}, "groups"),
        ({"format": "FRACTAL_Z", "groups": 0}, "groups"),
        ({"format": "FRACTAL_Z", "groups": 3}, "groups"),
    ],
    ids=str,
)
def test_bad_options_are_refused(options: dict[str, Any], culprit: str) -> None:
    with pytest.raises(ValueError, match=rf"^to_packed: .*{culprit}"):
        tw.to_packed(np.zeros((4, 3, 2, 2), np.float16), **options)


def test_shape_must_match_the_packed_array() -> None:
    with pytest.raises(ValueError, match=r"^from_packed: .*shape"):
        tw.from_packed(np.zeros((1, 1, 2, 2, 16), np.float16), "NC1HWC0", (1, 17, 2, 2))

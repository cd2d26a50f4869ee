"""NumPy's arrays as inputs and results: every dtype, odd layouts, and how results are allocated."""

import sys
import tracemalloc
from typing import Any

import ml_dtypes
import numpy as np
import pytest

import tilewright as tw
from support import assert_same_bits, misaligned, random_bits, run_python

NOT_NUMBERS = [
    "S5",
    "U3",
    "V7",
    "datetime64[ns]",
    "timedelta64[D]",
    "longdouble",
    ">f4",
    ">i8",
    [("a", "u1"), ("b", "f8", (2,))],
    ml_dtypes.int4,
    ml_dtypes.float8_e4m3fnuz,
]


@pytest.mark.parametrize("dtype", NOT_NUMBERS, ids=str)
class TestTypesThatAreOnlyMoved:
    def test_movement_keeps_the_dtype(self, dtype: Any) -> None:
        x = np.arange(12).astype(np.dtype(dtype)) if dtype == "longdouble" else random_bits([12], dtype)
        x = x.reshape(3, 4)
        assert_same_bits(tw.transpose(tw.transpose(x, out=np.empty((4, 3), dtype))), x)
        assert_same_bits(tw.broadcast_to(x, (2, 3, 4))[1], x)
        assert_same_bits(tw.from_packed(tw.to_packed(x, "FRACTAL_NZ", 2), "FRACTAL_NZ", (3, 4)), x)

    def test_arithmetic_is_refused(self, dtype: Any) -> None:
        with pytest.raises(TypeError, match=r"^softmax: x has dtype .*(swapped byte order|not compute)"):
            tw.softmax(np.zeros(3, dtype))
        with pytest.raises(TypeError, match=r"^cast: x has dtype "):
            tw.cast(np.zeros(3, dtype), "float32")

    def test_out_must_have_the_same_dtype_not_just_its_size(self, dtype: Any) -> None:
        x = np.zeros(3, dtype)
        with pytest.raises(TypeError, match=r"^transpose: out has dtype "):
            tw.transpose(x, out=np.zeros(3, [("other", f"V{x.itemsize}")]))


@pytest.mark.parametrize("dtype", [object, [("a", object)], "V0"], ids=str)
def test_objects_and_empty_elements_are_refused(dtype: Any) -> None:
    with pytest.raises(TypeError, match=r"^transpose: x has dtype .*plain bytes"):
        tw.transpose(np.zeros(3, dtype))


def test_misaligned_data_is_moved_but_not_computed_with() -> None:
    values = np.arange(600, dtype=np.float32).reshape(20, 30)
    x = misaligned(values)
    assert_same_bits(tw.transpose(x), values.T)
    assert_same_bits(tw.transpose(x, out=np.empty((30, 20), np.float32)), values.T)
    with pytest.raises(TypeError, match=r"^softmax: x is misaligned"):
        tw.softmax(x)
    with pytest.raises(TypeError, match=r"^softmax: out is misaligned"):
        tw.softmax(values, out=x)
    with pytest.raises(TypeError, match=r"^softmax: x is misaligned"):
        tw.plan(tw.softmax, values)(x)


def test_strides_that_are_not_whole_elements() -> None:
    records = np.zeros((3, 4), [("value", "f4"), ("flag", "u1")])
    field = records["value"]
    field[...] = np.arange(12).reshape(3, 4)
    assert_same_bits(tw.transpose(field), field.T)
    assert_same_bits(tw.softmax(field), tw.softmax(field.copy()))
    with pytest.raises(ValueError, match=r"^softmax: out has strides of \(20, 5\) bytes"):
        tw.softmax(field.copy(), out=field)


def test_subclass_gives_a_plain_array_but_a_mask_is_never_dropped() -> None:
    assert type(tw.transpose(np.ones((2, 3)).view(np.recarray))) is np.ndarray
    with pytest.raises(TypeError, match=r"^softmax: x is a masked array"):
        tw.softmax(np.ma.MaskedArray([1.0, 2.0], [True, False]))


def test_rank_33_is_refused() -> None:
    with pytest.raises(ValueError, match=r"^transpose: x has 33 axes; at most 32"):
        tw.transpose(np.ones((1,) * 33))


@pytest.mark.parametrize("dtype", ["uint8", "float32", "U1"])
def test_large_results_are_aligned_and_ordinary(dtype: str) -> None:
    x = np.arange(5).astype(dtype)
    results = [tw.broadcast_to(x, (rows, 5)) for rows in range(14_000, 1_000_000, 120_001)]
    while results:
        y = results.pop()
        assert y.ctypes.data % 64 == 0
        assert (y.flags.owndata, y.flags.writeable, y.base) == (True, True, None)
        for rows in (len(y) * 3, 2):
            kept = min(rows, len(y))
            y.resize((rows, 5), refcheck=False)
            assert (y[:kept] == x).all()


def test_other_arrays_keep_numpys_allocator() -> None:
    multiarray: Any = sys.modules["numpy._core.multiarray"]
    before = multiarray.get_handler_name()
    tw.transpose(np.ones((300, 300)))
    with pytest.raises(MemoryError):
        tw.broadcast_to(np.ones(1), 2**57)
    assert multiarray.get_handler_name() == before


def test_inputs_are_not_copied() -> None:
    x = np.ones((1000, 1000), np.float32)[::-1, ::2]
    out = np.empty((500, 1000), np.float32)
    tracemalloc.start()
    try:
        tw.transpose(x, out=out)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < out.nbytes // 100


def test_no_references_are_kept() -> None:
    x, out = np.zeros((2, 3), "S3"), np.zeros((3, 2), "S3")
    before = [sys.getrefcount(held) for held in (x, out, x.dtype)]
    plan = tw.plan(tw.transpose, x, out=out)
    for _ in range(10):
        tw.transpose(x)
        plan(x, out=out)
    assert [sys.getrefcount(held) for held in (x, out, x.dtype)] == before


def test_numpy_is_all_that_is_needed() -> None:
    run_python("""
        import sys
        sys.modules["ml_dtypes"] = None
        import numpy as np
        import tilewright as tw

        half = tw.cast(np.zeros(4), "bfloat16")
        assert isinstance(half, tw.Array)
        assert tw.cast(tw.softmax(half), "float32").tolist() == [0.25] * 4
        assert tw.view_as(tw.softmax(half), "uint16").tolist() == [0x3E80] * 4
        assert tw.transpose(b"ab").shape == (2,)
        assert "torch" not in sys.modules
        try:
            np.asarray(half)
        except TypeError as error:
            assert "ml_dtypes" in str(error)
        else:
            sys.exit("bfloat16 was passed off as another type")
    """)

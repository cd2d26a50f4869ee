"""The kinds of option that padding and pooling have, and operators with several results."""

import io
from pathlib import Path
from typing import Any

import numpy as np
import pytest
import torch

from .shell import FAILURE, WRONG_ARGUMENTS, Shell, random_array

X = random_array((3, 4))
IMAGES = random_array((2, 3, 7, 8))
POOL = "run max_pool images.npy --kernel 2"


@pytest.fixture(autouse=True)
def _input_files(shell: Shell) -> None:
    np.save("x.npy", X)
    np.save("images.npy", IMAGES)


@pytest.mark.parametrize(
    ("text", "pads"),
    [
        ("2", 2),
        ("1,2", (1, 2)),
        ("1:2", (1, 2)),
        ("'((1, 2),)'", (1, 2)),
        ("0:1,2:3", ((0, 1), (2, 3))),
        ("'(0,1),(2,3)'", ((0, 1), (2, 3))),
        ("'[[0, 1], [2, 3]]'", ((0, 1), (2, 3))),
        ("'((1,), (2,))'", ((1,), (2,))),
    ],
)
def test_pads(shell: Shell, text: str, pads: Any) -> None:
    np.testing.assert_array_equal(shell.result(f"pad x.npy --pads {text} --mode circular"), np.pad(X, pads, "wrap"))


def test_negative_pads_and_the_gradient(shell: Shell) -> None:
    expected = np.pad(X, ((0, 0), (2, 0)), "edge")[1:, :-1]
    np.testing.assert_array_equal(shell.result("pad --pads -1:0,2:-1 x.npy --mode edge"), expected)
    np.save("grad.npy", np.ones_like(expected))
    dx = shell.result("pad_grad grad.npy --pads=-1:0,2:-1 --mode edge")
    assert dx.tolist() == [[0, 0, 0, 0], [3, 1, 1, 0], [3, 1, 1, 0]]


@pytest.mark.parametrize(
    ("dtype", "text", "value"),
    [
        ("int64", "9007199254740993", 9007199254740993),
        ("int64", "-9223372036854775808", -(2**63)),
        ("uint64", "18446744073709551615", 2**64 - 1),
        ("int16", "1e3", 1000),
        ("bool", "true", True),
        ("float64", "0.1", 0.1),
        ("float32", "-0.0", -0.0),
        ("float32", "-inf", -np.inf),
        ("float16", "nan", np.nan),
        ("complex64", "-2j", complex(0, -2)),
        ("complex128", "1e-3-infj", complex(1e-3, -np.inf)),
        ("complex128", "'(1+2j)'", 1 + 2j),
        ("S3", "0", b""),
        ("S3", "bytes:61fF00", b"a\xff"),
    ],
)
def test_fill_values(shell: Shell, dtype: str, text: str, value: Any) -> None:
    np.save("empty.npy", np.zeros(0, dtype))
    result = shell.result(f"pad empty.npy --pads 1,0 --value {text}")
    assert (result.dtype, result.tobytes()) == (np.dtype(dtype), np.array([value], dtype).tobytes())


@pytest.mark.parametrize(
    ("text", "sides"),
    [
        ("valid", [(0, 0), (0, 0)]),
        ("same", [(1, 1), (0, 1)]),
        ("1", [(1, 1), (1, 1)]),
        ("1,2", [(1, 1), (2, 2)]),
        ("1:2", [(1, 2), (1, 2)]),
        ("1,0:2", [(1, 1), (0, 2)]),
        ("'((0, 1), 2)'", [(0, 1), (2, 2)]),
    ],
)
def test_padding(shell: Shell, text: str, sides: list[tuple[int, int]]) -> None:
    padded = torch.tensor(np.pad(IMAGES, [(0, 0), (0, 0), *sides], constant_values=-np.inf))
    result = shell.result(f"max_pool images.npy --kernel 3 --stride 2 --padding {text}")
    np.testing.assert_array_equal(result, torch.nn.functional.max_pool2d(padded, 3, 2))


@pytest.mark.parametrize("order", ["C", "F"])
def test_indices_and_both_gradients(shell: Shell, order: Any) -> None:
    np.save("images.npy", IMAGES.copy(order))
    x = torch.tensor(IMAGES, requires_grad=True)
    y, indices = torch.nn.functional.max_pool2d(x, 2, ceil_mode=True, return_indices=True)
    (expected,) = torch.autograd.grad(y, x, y)
    # A flag takes no value, so a file's name may follow it.
    window = "--kernel 2 --ceil-mode"
    shell.output(f"run max_pool {window} images.npy --return-indices --index-dtype int32 -o y.npy -o i.bin")
    np.testing.assert_array_equal(np.load("y.npy"), y.detach())
    np.testing.assert_array_equal(np.fromfile("i.bin", np.int32), indices.ravel())

    np.testing.assert_array_equal(shell.result(f"max_pool_grad images.npy y.npy {window}"), expected)
    raw = "i.bin --input-shape indices=2,3,4,4 --input-dtype indices=int32"
    dx = shell.result(f"max_pool_grad_with_argmax y.npy {raw} --shape 2,3,7,8 {window}")
    np.testing.assert_array_equal(dx, expected)


def test_results_may_share_the_standard_output(shell: Shell) -> None:
    stream = io.BytesIO(shell.output(f"{POOL} --return-indices --index-base batch -o - -o -"))
    y, indices = np.load(stream), np.load(stream)
    np.testing.assert_array_equal(IMAGES.ravel()[indices], y)


def test_no_result_is_written_unless_all_can_be(shell: Shell) -> None:
    Path("y.npy").write_bytes(b"an earlier result")
    assert "missing/i.npy" in shell.error(f"{POOL} --return-indices -o y.npy -o missing/i.npy", FAILURE)


def test_explain_shows_the_results_that_the_plan_has(shell: Shell) -> None:
    def results(call: str) -> list[tuple[str, str, list[int]]]:
        return [(out["name"], out["dtype"], out["shape"]) for out in shell.json(f"explain {call}")["outputs"]]

    pool = "max_pool --input-shape 1,8,8,3 --kernel 2 --layout channels_last"
    assert results(pool) == [("out", "float32", [1, 4, 4, 3])]
    assert results(f"{pool} --return-indices")[1] == ("indices", "int64", [1, 4, 4, 3])
    assert results("max_pool_grad_with_argmax --input-shape 1,3,4 --shape 1,3,9 --kernel 2")[0][2] == [1, 3, 9]
    assert results("pad --input-shape '()' --pads '()'") == [("out", "float32", [])]


def test_info_names_the_kinds_of_option(shell: Shell) -> None:
    kinds = {option["flag"]: option["kind"] for op in shell.json("info")["operators"] for option in op["options"]}
    flags = ["--pads", "--value", "--padding", "--ceil-mode"]
    assert [kinds[flag] for flag in flags] == ["margins", "scalar", "padding", "flag"]


@pytest.mark.parametrize(
    "text", ["1,1,2,2", "1,2:3", "1:2:3", "1:", "1.5", "same", "((1,2)", "(((1,2)))", "(1,2,3),"]
)
def test_wrong_pads(shell: Shell, text: str) -> None:
    assert f"--pads: '{text}' is not" in shell.error(f"run pad x.npy --pads '{text}' -o y.npy", WRONG_ARGUMENTS)


@pytest.mark.parametrize(
    "text",
    ["one", "1,2", "1+2", "1j+2", "1e999", "0x10", "-9223372036854775809", "bytes:", "bytes:123", "bytes:0g"],
)
def test_wrong_value(shell: Shell, text: str) -> None:
    message = shell.error(f"run pad x.npy --pads 1 --value {text} -o y.npy", WRONG_ARGUMENTS)
    assert f"--value: '{text}' is not" in message


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        ("run pad x.npy -o y.npy", "--pads is required"),
        ("run pad x.npy -o y.npy --pads 1:1,1:1,1:1", "pad: pads is"),
        ("run pad x.npy -o y.npy --pads 1 --value bytes:00", "pad: value is"),
        ("explain pad --input-shape 2 --input-dtype uint8 --pads 1 --value 256", "pad: value is 256"),
        (f"{POOL} -o y.npy --padding full", "--padding: 'full' is not same"),
        (f"{POOL} -o y.npy --padding -1", "max_pool: padding is"),
        (f"{POOL} -o y.npy --ceil-mode=false", "ceil-mode"),
        (f"{POOL} -o y.npy --ceil-mode true", "true"),
        (f"{POOL} -o y.npy -o i.npy", "give one for each result of max_pool: out\n"),
        (f"{POOL} -o y.npy --return-indices", "give one for each result of max_pool: out, indices"),
        (f"{POOL} -o y.npy -o ./y.npy --return-indices", "./y.npy is given twice"),
    ],
)
def test_wrong_arguments(shell: Shell, call: str, cause: str) -> None:
    assert cause in shell.error(call, WRONG_ARGUMENTS)

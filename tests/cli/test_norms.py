"""Optional inputs and real options, as group norm and the reductions have them."""

from typing import Any

import ml_dtypes
import numpy as np
import pytest
import torch
from numpy.typing import NDArray

from .shell import FAILURE, WRONG_ARGUMENTS, Shell, random_array

X = random_array((2, 6, 5)) - 50
WEIGHT, BIAS = random_array((2, 6)) / 50
NORM = "run group_norm x.npy -o y.npy --groups 3"


@pytest.fixture(autouse=True)
def _input_files(shell: Shell) -> None:
    for name, array in {"x": X, "weight": WEIGHT, "bias": BIAS}.items():
        np.save(name, array)


def exact(array: NDArray[Any]) -> torch.Tensor:
    return torch.tensor(array.astype(np.float64), requires_grad=True)


def assert_accurate(actual: NDArray[Any], expected: torch.Tensor) -> None:
    assert (actual.dtype.name, actual.shape) == ("float32", tuple(expected.shape))
    np.testing.assert_allclose(actual, expected.detach(), rtol=0, atol=4e-6 * expected.abs().max().item())


@pytest.mark.parametrize("names", [[], ["weight"], ["bias"], ["bias", "weight"]], ids=str)
def test_any_of_the_optional_inputs(shell: Shell, names: list[str]) -> None:
    flags = " ".join(f"--{name} {name}.npy" for name in names)
    weight, bias = WEIGHT if "weight" in names else np.ones(6), BIAS if "bias" in names else np.zeros(6)
    expected = torch.nn.functional.group_norm(exact(X), 3, exact(weight), exact(bias), 100)
    assert_accurate(shell.result(f"group_norm {flags} x.npy --groups 3 --eps 1e2"), expected)


def test_statistics_feed_the_gradients(shell: Shell) -> None:
    leaves = [exact(array) for array in (X, WEIGHT, BIAS)]
    y = torch.nn.functional.group_norm(leaves[0], 3, leaves[1], leaves[2])
    y = y * torch.sigmoid(1.5 * y)
    dx, dweight, dbias = torch.autograd.grad(y, leaves, y)

    np.save("x.npy", X.swapaxes(1, 2).copy())
    BIAS.tofile("bias.bin")
    options = (
        "--groups 3 --layout channels_last --activation silu --slope 1.5 --weight weight.npy "
        "--bias bias.bin --input-shape bias=6 --input-dtype bias=f32"
    )
    shell.output(f"run group_norm x.npy {options} --return-stats -o y.npy -o mean.npy -o rstd.npy")
    shell.output(f"run group_norm_grad x.npy y.npy mean.npy rstd.npy {options} -o dx.npy -o dw.npy -o db.npy")
    for name, expected in {"y": y.mT, "dx": dx.mT, "dw": dweight, "db": dbias}.items():
        assert_accurate(np.load(f"{name}.npy"), expected)


@pytest.mark.parametrize("p", ["0", "1.5", "-2", "inf", "-inf"])
def test_exponents(shell: Shell, p: str) -> None:
    expected = torch.linalg.vector_norm(exact(X), float(p), (0, 2), keepdim=True).clamp_min(0.5)
    assert_accurate(shell.result(f"lp_norm x.npy --p {p} --axes 0,-1 --keepdims --floor 0.5"), expected)


def test_full_norm_feeds_its_gradient(shell: Shell) -> None:
    x = exact(X)
    norm = torch.linalg.vector_norm(x, 3)
    shell.output("run lp_norm x.npy --p=3 -o norm.npy")
    assert_accurate(np.load("norm.npy"), norm)
    assert_accurate(
        shell.result("lp_norm_grad x.npy norm.npy norm.npy --p 3"), torch.autograd.grad(norm, x, norm)[0]
    )


def test_sum_and_activate(shell: Shell) -> None:
    np.save("ones.npy", np.ones((1001, 2), ml_dtypes.bfloat16))
    assert shell.result("sum ones.npy --input-dtype bf16 --axes 0 --dtype f32").tolist() == [1001, 1001]
    np.testing.assert_array_equal(shell.result("activate x.npy --activation relu"), np.maximum(X, 0))


def test_explain_takes_an_optional_inputs_shape(shell: Shell) -> None:
    plan = shell.json(
        "explain group_norm_grad --groups 4 --input-shape 2,8,9 --input-shape mean=2,4 --input-shape rstd=2,4 "
        "--bias 8 --input-dtype f16 --input-dtype bias=f32 --input-strides bias=2"
    )
    assert [tensor["name"] for tensor in plan["inputs"]] == ["x", "grad", "mean", "rstd", "bias"]
    assert [plan["inputs"][-1][key] for key in ("dtype", "shape", "strides")] == ["float32", [8], [2]]
    results = [(tensor["name"], tensor["dtype"]) for tensor in plan["outputs"]]
    assert results == [("dx", "float16"), ("dweight", "float32"), ("dbias", "float32")]


def test_help_and_info_say_what_an_optional_input_is(shell: Shell) -> None:
    assert b"--weight FILE" in shell.output("run group_norm --help")
    assert b"--weight SHAPE" in shell.output("explain group_norm --help")
    kinds = {option["flag"]: option["kind"] for op in shell.json("info")["operators"] for option in op["options"]}
    assert kinds["--weight"] == "tensor"


def test_missing_optional_file(shell: Shell) -> None:
    assert "absent.npy" in shell.error(f"{NORM} --bias absent.npy", FAILURE)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        ("run group_norm x.npy -o y.npy", "--groups is required"),
        (f"{NORM} --weight x.npy", "group_norm: weight has shape (2, 6, 5)"),
        (f"{NORM} --weight weight.npy --weight bias.npy", "--weight"),
        (f"{NORM} --input-dtype bias=f32", "bias is an input only if --bias is given"),
        (f"{NORM} --eps -1", "group_norm: eps is -1"),
        (f"{NORM} --slope 2", "group_norm: slope is 2"),
        (f"{NORM} --return-stats", "give one for each result of group_norm: out, mean, rstd"),
        ("explain group_norm --input-shape 2,6 --groups 3 --weight weight.npy", "--weight: 'weight.npy' is not"),
        ("run lp_norm x.npy -o y.npy --p fro", "--p: 'fro' is not"),
        ("run lp_norm x.npy -o y.npy --p 2j", "must be a real number"),
        ("run lp_norm x.npy -o y.npy --p nan", "lp_norm: p is nan"),
        ("run activate x.npy -o y.npy", "--activation is required"),
    ],
)
def test_wrong_arguments(shell: Shell, call: str, cause: str) -> None:
    assert cause in shell.error(call, WRONG_ARGUMENTS)

import numpy as np
import pytest

from .shell import WRONG_ARGUMENTS, random_array

X = random_array((3, 4))


def test_an_operator_takes_a_list_of_files(shell):
    np.save("x", X)
    np.save("y", X[:1])
    assert (shell.result("concat x.npy y.npy x.npy --axis 0") == np.concatenate([X, X[:1], X])).all()
    assert (shell.result("elementwise x.npy y.npy --expr '-a + b'") == X[:1] - X).all()


def test_explain_takes_a_shape_for_each(shell):
    plan = shell.json("explain concat --input-shape 2,3 --input-shape 2,5 --input-dtype f16 --axis 1")
    assert [tensor["name"] for tensor in plan["inputs"]] == ["x0", "x1"]
    assert plan["outputs"][0]["shape"] == [2, 8]


def test_an_epilogue_has_operands(shell):
    np.save("x", X)
    np.save("w", X.T)
    np.save("r", X[:, :3])
    result = shell.result("matmul x.npy w.npy --epilogue 'a / 100 - b' --operand r.npy")
    np.testing.assert_allclose(result, X @ X.T / 100 - X[:, :3], rtol=1e-5)
    assert "needs --epilogue" in shell.error("run matmul x.npy w.npy --operand r.npy -o z.npy", WRONG_ARGUMENTS)
    assert "tan" in shell.error("run elementwise x.npy --expr 'tan(a)' -o z.npy", WRONG_ARGUMENTS)


def test_a_list_of_real_numbers(shell):
    np.save("x", X[None, None])
    assert shell.result("resize x.npy --scale 2,0.5").shape == (1, 1, 6, 2)
    assert "real numbers" in shell.error("run resize x.npy --scale 2,x -o z.npy", WRONG_ARGUMENTS)


def test_a_flag_that_is_true_by_default_can_be_turned_off(shell):
    np.save("x", np.ones((1, 1, 2), np.float32))
    assert shell.result("avg_pool x.npy --kernel 2 --padding 1").tolist() == [[[0.5, 0.5]]]
    assert shell.result("avg_pool x.npy --kernel 2 --padding 1 --no-count-include-pad").tolist() == [[[1, 1]]]


def test_the_shapes_of_a_list_may_be_named(shell):
    plan = shell.json("explain concat --input-shape x1=2,5 --input-shape x0=2,3 --axis 1")
    assert [tensor["shape"] for tensor in plan["inputs"]] == [[2, 3], [2, 5]]


@pytest.mark.parametrize(
    ("first", "second"), [("M8[s]", "M8[D]"), ("<M8[s]", ">M8[s]"), ("S8", "U2"), ("i4,f4", "f4,i4")]
)
def test_types_that_are_only_moved_are_not_mixed(shell, first, second):
    np.save("x", np.ones(3, first))
    np.save("y", np.ones(3, second))
    assert "must have that of x.npy" in shell.error("run concat x.npy y.npy -o z.npy", WRONG_ARGUMENTS)
    joined = shell.result("concat y.npy y.npy")
    assert joined.dtype == second
    assert (joined == np.ones(6, second)).all()

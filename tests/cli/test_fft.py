import numpy as np

from .shell import Shell, random_array

X = random_array((3, 10), np.float32)


def test_a_real_transform_and_its_inverse(shell: Shell) -> None:
    np.save("x", X)
    spectrum = shell.result("rfftn x.npy --s 12 --axes 1 --norm ortho")
    np.testing.assert_allclose(spectrum, np.fft.rfft(X, 12, norm="ortho"), atol=1e-5 * np.abs(spectrum).max())
    np.save("y", spectrum)
    np.testing.assert_allclose(shell.result("irfftn y.npy --axes 1 --norm ortho")[:, :10], X, atol=1e-5 * X.max())


def test_split_parts(shell: Shell) -> None:
    np.save("x", X)
    assert shell.output("run fftn_split x.npy x.npy --inverse -o re.npy -o im.npy") == b""
    np.testing.assert_allclose(
        np.load("re.npy") + 1j * np.load("im.npy"), np.fft.ifftn(X + 1j * X), atol=1e-5 * X.max()
    )

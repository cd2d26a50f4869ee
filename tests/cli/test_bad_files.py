"""A damaged or foreign input gets a message that names the file and the cause."""

import gzip
import io
import pickle
import random
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pytest

from .shell import FAILURE, Shell


def saved(array: Any, save: Callable[..., None] = np.save) -> bytes:
    save(file := io.BytesIO(), array)
    return file.getvalue()


def with_header(text: str) -> bytes:
    return b"\x93NUMPY\2\0" + len(text).to_bytes(4, "little") + text.encode() + bytes(64)


def with_fields(descr: str = "'<f4'", order: str = "False", shape: str = "(2,)") -> bytes:
    return with_header(f"{{'descr': {descr}, 'fortran_order': {order}, 'shape': {shape}}}")


GOOD = saved(np.zeros((2, 3), np.float32))
BAD_FILES = [
    ("the file is empty", b""),
    ("zip archive", saved([1], np.savez)),
    ("gzip", gzip.compress(GOOD)),
    ("a Python pickle", pickle.dumps(np.zeros(3))),
    ("text, not a .npy file", b"1.0, 2.0\n3.0, 4.0\n"),
    ("give --input-shape and --input-dtype", np.ones(8).tobytes()),
    ("Python objects", saved(np.array([{}, 1], object))),
    ("Python objects", saved(np.zeros(2, [("a", "i4"), ("b", "O")]))),
    ("a size of 0 bytes", saved(np.zeros(2, []))),
    ("takes 24 bytes, but there are 23", GOOD[:-1]),
    ("version 4.0", b"\x93NUMPY\4" + GOOD[7:]),
    ("claims to be 4294967295 bytes long", b"\x93NUMPY\2\0\xff\xff\xff\xff{}"),
    ("claims to be 0 bytes long", b"\x93NUMPY\1\0\0\0{}"),
    ("not a dictionary", with_header("[1]")),
    ("unexpected text", with_header("{} {}")),
    ("a string does not end", with_header("{'descr\\")),
    ("expected ':'", with_header("{'descr'}")),
    ("no 'shape'", with_header("{'descr': '<f4', 'fortran_order': False}")),
    ("nested too deeply", with_fields(descr="[" * 100_000)),
    ("unknown element type '<f3'", with_fields(descr="'<f3'")),
    ("unknown element type ''", with_fields(descr="''")),
    ("unknown element type '?[2J'", with_fields(descr="'\x1b[2J'")),
    ("unknown element type '|S-1'", with_fields(descr="'|S-1'")),
    ("unknown element type ('a',)", with_fields(descr="[('a',)]")),
    ("fortran_order is 'no'", with_fields(order="'no'")),
    ("not a tuple of integers", with_fields(shape="('2',)")),
    ("negative length", with_fields(shape="(-1, -2)")),
    ("too large for 64 bits", with_fields(shape=f"({2**64},)")),
    ("too large for any memory", with_fields(shape=f"({2**31}, {2**31})")),
    ("too large for any memory", with_fields(shape=f"({2**62}, {2**62}, 0)", order="True")),
    ("too large for any memory", with_fields(descr=f"[('a', '<f8', ({2**62},))]")),
    ("too large", with_fields(shape=f"({2**60},)")),
    ("truncated", with_fields(shape=f"({2**50},)")),
    ("has 33 axes; at most 32", with_fields(shape=str((1,) * 33))),
]


@pytest.mark.parametrize(("cause", "contents"), BAD_FILES, ids=[cause for cause, _ in BAD_FILES])
def test_bad_contents(shell: Shell, cause: str, contents: bytes) -> None:
    Path("x.npy").write_bytes(contents)
    Path("y.npy").write_bytes(b"an earlier result")
    message = shell.error("run transpose x.npy -o y.npy", FAILURE)
    assert message.startswith("tilewright: x.npy: ")
    assert cause in message


def test_truncated_anywhere(shell: Shell) -> None:
    for length in [*range(1, 14), 127, 128, 129, len(GOOD) - 1]:
        Path("x.npy").write_bytes(GOOD[:length])
        assert "x.npy: truncated" in shell.error("run transpose x.npy -o y.npy", FAILURE)
        assert "standard input: truncated" in shell.error("run transpose - -o y.npy", FAILURE, input=GOOD[:length])


def test_not_a_file(shell: Shell) -> None:
    Path("folder").mkdir()
    assert "folder: cannot read: Is a directory" in shell.error("run transpose folder -o y.npy", FAILURE)
    assert "x.npy: cannot open: No such file" in shell.error("run transpose x.npy -o y.npy", FAILURE)


@pytest.mark.parametrize(("size", "cause"), [(23, "too short"), (25, "too long")])
@pytest.mark.parametrize("source", ["x.bin", "-"])
def test_raw_file_of_the_wrong_size(shell: Shell, source: str, size: int, cause: str) -> None:
    Path("x.bin").write_bytes(bytes(size))
    call = f"run transpose {source} --input-shape 2,3 --input-dtype f32 -o y.bin"
    assert f"{cause}: float32 (2, 3) takes 24 bytes" in shell.error(call, FAILURE, input=bytes(size))


def test_random_damage_to_a_header_never_crashes(shell: Shell) -> None:
    original = saved(np.zeros((2, 3), [("a", "<i4", (2,)), ("b", [("c", "<U2")])]))
    generator = random.Random(0)
    for _ in range(100):
        damaged = bytearray(original)
        for _ in range(generator.randint(1, 3)):
            damaged[generator.randrange(6, original.index(b"}"))] = generator.choice(b"\0\xff()[]{}'\\,:-019 OVU")
        result = shell.start("run transpose - -o -", input=damaged)
        refused = result.returncode == FAILURE and result.stderr.startswith(b"tilewright: standard input: ")
        assert result.returncode == 0 or refused, (damaged, result.stderr)

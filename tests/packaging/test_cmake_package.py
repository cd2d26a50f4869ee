"""The library as a C++ project meets it."""

import os
import re
import subprocess
from pathlib import Path

import pytest


def build(source: Path, folder: Path, *options: str) -> None:
    subprocess.run(["cmake", "-S", source, "-B", folder, *options], check=True)
    subprocess.run(["cmake", "--build", folder, "--parallel", str(len(os.sched_getaffinity(0)))], check=True)


def run_examples(checkout: Path, prefix: Path, folder: Path) -> None:
    build(checkout / "examples", folder, f"-DCMAKE_PREFIX_PATH={prefix}", "-DCMAKE_CXX_FLAGS=-Wall -Wextra -Werror")
    assert f"tilewright_DIR:PATH={prefix}" in (folder / "CMakeCache.txt").read_text()
    subprocess.run(["ctest", "--test-dir", folder, "--output-on-failure", "--no-tests=error"], check=True)


def assert_command_runs(prefix: Path) -> None:
    assert "softmax" in subprocess.check_output([prefix / "bin" / "tilewright", "info"], text=True)


def test_examples_run_against_a_moved_installation(checkout: Path, prefix: Path, tmp_path: Path) -> None:
    run_examples(checkout, prefix, tmp_path)


def test_installed_command_runs(prefix: Path) -> None:
    assert_command_runs(prefix)


def test_package_does_not_point_into_the_checkout(checkout: Path, prefix: Path) -> None:
    files = list(prefix.rglob("*.cmake"))
    assert files
    assert [file.name for file in files if f"{checkout}/" in file.read_text()] == []


def test_each_header_compiles_alone(checkout: Path, prefix: Path) -> None:
    headers = sorted((prefix / "include").rglob("*.h"))
    assert [h.name for h in headers] == [h.name for h in sorted((checkout / "include").rglob("*.h"))]
    flags = ["-std=c++20", "-fsyntax-only", "-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Wconversion", "-Werror"]
    compiler = [os.environ.get("CXX", "c++"), *flags, f"-I{prefix / 'include'}", "-xc++", "-"]
    for header in headers:
        subprocess.run(compiler, input=f'#include "{header}"\n', text=True, check=True)


def test_headers_need_no_other_library(prefix: Path) -> None:
    for header in (prefix / "include").rglob("*.h"):
        for name in re.findall(r'^#include [<"](.*)[>"]', header.read_text(), re.MULTILINE):
            assert name.startswith("tilewright/") or name.isidentifier(), f"{header.name} includes {name}"


def test_missing_dependencies_are_named(checkout: Path, tmp_path: Path) -> None:
    """Hides every header from CMake, then follows each message's advice until none is left."""
    nowhere = [f"-DCMAKE_FIND_ROOT_PATH={tmp_path / 'empty'}", "-DCMAKE_FIND_ROOT_PATH_MODE_INCLUDE=ONLY"]
    configure = ["cmake", "-S", str(checkout), "-B", str(tmp_path), *nowhere]
    packages = []
    while (result := subprocess.run(configure, capture_output=True, text=True, check=False)).returncode != 0:
        advice = re.search(r"apt-get install (\S+).*(-D\w+=)", result.stderr, re.DOTALL)
        assert advice is not None, result.stderr
        assert advice[1] not in packages
        packages.append(advice[1])
        configure.append(f"{advice[2]}{tmp_path}")
    assert {"libcli11-dev", "nlohmann-json3-dev"} <= set(packages)


@pytest.mark.slow
def test_add_subdirectory(checkout: Path, tmp_path: Path, one_instruction_set: str) -> None:
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.22)
        project(host LANGUAGES CXX)
        add_subdirectory("{checkout}" tilewright)
        add_executable(host "{checkout}/examples/plan_once.cpp")
        target_link_libraries(host PRIVATE tilewright::tilewright)
        install(TARGETS host)
    """)
    build(tmp_path, tmp_path / "build", one_instruction_set, "-DTILEWRIGHT_BUILD_CUDA=OFF")
    subprocess.run(["cmake", "--install", tmp_path / "build", "--prefix", tmp_path / "prefix"], check=True)
    subprocess.run([tmp_path / "prefix" / "bin" / "host"], check=True)
    # A guest neither installs its own files nor chooses the build type.
    assert [file.name for file in (tmp_path / "prefix").rglob("*") if file.is_file()] == ["host"]
    assert "CMAKE_BUILD_TYPE:STRING=\n" in (tmp_path / "build" / "CMakeCache.txt").read_text()


@pytest.mark.slow
def test_shared_library(checkout: Path, tmp_path: Path, one_instruction_set: str) -> None:
    build(checkout, tmp_path / "build", "-DBUILD_SHARED_LIBS=ON", one_instruction_set)
    subprocess.run(["cmake", "--install", tmp_path / "build", "--prefix", tmp_path / "installed"], check=True)
    (tmp_path / "build").rename(tmp_path / "out of reach")
    prefix = (tmp_path / "installed").rename(tmp_path / "moved")
    assert list(prefix.rglob("libtilewright.so*"))
    assert_command_runs(prefix)
    run_examples(checkout, prefix, tmp_path / "examples")

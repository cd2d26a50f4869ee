"""The CANN layer as a program written for CANN meets it. tests/compat has what the functions do."""

import os
import re
import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

CXX = os.environ.get("CXX", "c++")
STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]
CPP_ONLY = {"asdsip.h", "fft_api.h", "aspb_status.h"}


@pytest.fixture(scope="module")
def home(prefix: Path) -> Path:
    (folder,) = prefix.rglob("tilewright-cann")
    return folder


def contents(*folders: Path) -> dict[Path, bytes]:
    return {file.relative_to(folder): file.read_bytes() for folder in folders for file in folder.rglob("*.h")}


def build_and_run(source: Path, options: list, folder: Path, **environment: str) -> str:
    subprocess.run([CXX, *STRICT, source, *options, "-o", folder / "program"], check=True)
    return subprocess.check_output([folder / "program"], text=True, env={**os.environ, **environment})


def test_the_installed_headers_are_those_that_are_tested(checkout: Path, home: Path) -> None:
    assert contents(home / "include") == contents(*checkout.glob("compat/*/include"))


def test_nothing_shadows_a_real_cann(prefix: Path, home: Path) -> None:
    outside = [file.name for file in prefix.rglob("*") if not file.is_relative_to(home)]
    assert [name for name in outside if re.search("acl|ascendcl|opapi|nnop|asdsip", name)] == []


def test_each_header_compiles_alone(home: Path) -> None:
    def compile_alone(header: Path) -> None:
        for language in [["-xc++", "-std=c++11"]] + [["-xc", "-std=c99"]] * (header.name not in CPP_ONLY):
            command = [CXX, "-fsyntax-only", *STRICT, f"-I{home / 'include'}", *language, "-"]
            subprocess.run(command, input=f'#include "{header}"\nint main(void);\n', text=True, check=True)

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        assert list(pool.map(compile_alone, (home / "include").rglob("*.h")))


def test_what_is_declared_is_exported_and_documented(checkout: Path, home: Path) -> None:
    text = b"".join(contents(home / "include").values()).decode()
    declared = set(re.findall(r"\b((?:[aA]cl|asd)[A-Za-z]\w*)\(", text))
    listing = subprocess.check_output(
        ["nm", "-D", "--defined-only", *home.glob("lib64/libtilewright*.so")], text=True
    )
    assert set(re.findall(r" T ([^_]\w*)", listing)) == declared
    operators = {name.removesuffix("GetWorkspaceSize") for name in declared if name.endswith("GetWorkspaceSize")}
    operators.remove("asdFft")
    assert len(operators) == 45
    page = (checkout / "docs" / "cann.md").read_text()
    assert [name for name in operators if f"`{name}`" not in page] == []


def test_pkg_config(checkout: Path, prefix: Path, tmp_path: Path) -> None:
    # pkg-config cannot quote the space in the prefix's name.
    (tmp_path / "prefix").symlink_to(prefix)
    (folder,) = (tmp_path / "prefix").glob("lib*/pkgconfig")
    query = ["pkg-config", "--cflags", "--libs", "tilewright-cann"]
    options = subprocess.check_output(query, text=True, env={**os.environ, "PKG_CONFIG_PATH": str(folder)})
    assert "peak at bin 5" in build_and_run(checkout / "examples/cann/fft.cpp", shlex.split(options), tmp_path)


def test_canns_own_library_names_and_its_clients_habits(home: Path, tmp_path: Path) -> None:
    (tmp_path / "client.cpp").write_text("""
        #include <cstdio>
        #include <memory>
        #include "acl/acl.h"
        #include "aclnn_log_softmax.h"
        #include "asdsip.h"
        using namespace AsdSip;

        // It is freed after main has returned.
        std::unique_ptr<void, aclError (*)(void*)> memory(nullptr, aclrtFree);

        int main() {
          const std::array<int64_t, 1> shape{{1}};
          void* data = nullptr;
          if (aclrtMalloc(&data, sizeof(std::complex<float>), ACL_MEM_MALLOC_HUGE_FIRST) != ::ACL_SUCCESS) return 1;
          memory.reset(data);
          std::unique_ptr<std::remove_pointer<aclrtStream>::type, decltype(&aclrtDestroyStream)> stream(
              nullptr, aclrtDestroyStream);
          std::unique_ptr<aclTensor, aclnnStatus (*)(const aclTensor*)> x(
              aclCreateTensor(shape.data(), 1, aclDataType::ACL_FLOAT, nullptr, 0, aclFormat::ACL_FORMAT_ND,
                              shape.data(), 1, data), aclDestroyTensor);
          uint64_t size = 0;
          aclOpExecutor* executor = nullptr;
          asdFftHandle handle = nullptr;
          std::printf("%d %d", aclnnLogSoftmaxGetWorkspaceSize(x.get(), 0, x.get(), &size, &executor),
                      asdFftCreate(handle) - ErrorType::ACL_SUCCESS);
        }
    """)
    names = ["ascendcl", "nnopbase", "opapi", "opapi_nn", "opapi_math", "asdsip", "cann_ops_fft"]
    options = [f"-I{home}/include", f"-I{home}/include/aclnnop", f"-L{home}/lib64", *(f"-l{n}" for n in names)]
    assert build_and_run(tmp_path / "client.cpp", options, tmp_path, LD_LIBRARY_PATH=f"{home}/lib64") == "0 0"

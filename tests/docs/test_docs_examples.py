"""Runs the examples in README.md and docs/, each page in a scratch folder of its own.

```python    Every block. Those of one page share a namespace.
```cpp       Every block with a main(): built against the installed package, and must return 0.
```console   Every `$ tilewright ...` and `$ python ...` line. It must succeed, unless the output shown is an error
             ("tilewright: ..."), which it must then print. Other output is not compared, as it varies by machine.

Other blocks, such as ```sh, are not run.
"""

import os
import re
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PAGES = [*ROOT.glob("README.md"), *sorted(ROOT.glob("docs/*.md"))]
FENCE = re.compile(r"^ *```(?P<language>\w*).*\n(?P<code>(?:.*\n)*?) *```$", re.MULTILINE)
PROMPT = re.compile(
    r"^\$ (?P<line>(?:tilewright|python3?) (?:.*\\\n)*.*)\n(?P<shown>(?:[^$\n].*\n)*)", re.MULTILINE
)


@dataclass
class Block:
    page: Path
    line: int
    code: str


def blocks(page: Path, language: str) -> list[Block]:
    text = page.read_text(encoding="utf-8")
    return [
        Block(page, text.count("\n", 0, fence.start("code")) + 1, textwrap.dedent(fence["code"]))
        for fence in FENCE.finditer(text)
        if fence["language"] == language
    ]


def pages_with(language: str) -> list[Path]:
    return [page for page in PAGES if blocks(page, language)]


def cpp_programs(page: Path) -> list[Block]:
    return [block for block in blocks(page, "cpp") if re.search(r"\bint main\(", block.code)]


@pytest.mark.parametrize("page", pages_with("python"), ids=lambda page: page.name)
def test_python(page: Path, tmp_path: Path) -> None:
    script = ""
    for block in blocks(page, "python"):
        # Padded so that a traceback gives the page's own line numbers.
        script += "\n" * (block.line - 1 - script.count("\n")) + block.code
    (tmp_path / page.name).write_text(script, encoding="utf-8")
    subprocess.run([sys.executable, page.name], cwd=tmp_path, check=True)


@pytest.mark.parametrize("page", [page for page in PAGES if cpp_programs(page)], ids=lambda page: page.name)
def test_cpp(page: Path, prefix: Path, tmp_path: Path) -> None:
    project = ["cmake_minimum_required(VERSION 3.22)", "project(docs CXX)", "find_package(tilewright REQUIRED)"]
    programs = {f"line_{block.line}": block for block in cpp_programs(page)}
    library = "cann" if page.name == "cann.md" else "tilewright"
    for name, block in programs.items():
        (tmp_path / f"{name}.cpp").write_text(f'#line {block.line} "{page}"\n{block.code}', encoding="utf-8")
        project += [f"add_executable({name} {name}.cpp)", f"target_link_libraries({name} tilewright::{library})"]
    (tmp_path / "CMakeLists.txt").write_text("\n".join(project))
    subprocess.run(["cmake", "-S", ".", "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}"], cwd=tmp_path, check=True)
    subprocess.run(["cmake", "--build", "build"], cwd=tmp_path, check=True)
    for name in programs:
        subprocess.run([tmp_path / "build" / name], cwd=tmp_path, check=True)


@pytest.mark.parametrize("page", pages_with("console"), ids=lambda page: page.name)
def test_console(page: Path, command: Path, tmp_path: Path) -> None:
    # Functions, since the two programs' folders may each hold the wrong copy of the other.
    definitions = 'tilewright() { "$CLI" "$@"; }; python() { "$PYTHON" "$@"; }; python3() { python "$@"; }'
    environment = {**os.environ, "CLI": str(command), "PYTHON": sys.executable}
    for block in blocks(page, "console"):
        for prompt in PROMPT.finditer(block.code):
            shell = ["bash", "-o", "pipefail", "-c", f"{definitions}; {prompt['line']}"]
            result = subprocess.run(
                shell, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False
            )
            where = f"{page.name}:{block.line}: {prompt['line']}"
            if prompt["shown"].startswith("tilewright: "):
                assert result.stderr == prompt["shown"], where
            else:
                assert result.returncode == 0, f"{where}\n{result.stderr}"

"""Runs clang-tidy in parallel, once per file, skipping the files that have passed before as they are now.

A pass is remembered under a hash of the file, the project's headers that it includes, its flags, the configuration
and clang-tidy's major version. Paths are made relative first, so that all checkouts share the cache. A fresh
machine has no cache, so --record also writes the passes to .ci/tidy-passed, which is committed.
"""

import argparse
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "tilewright", "tidy")
RECORD = ROOT / ".ci" / "tidy-passed"
# For files that no build here compiles, such as the examples: they see the public headers alone.
PLAIN_FLAGS = [
    "-std=c++20",
    *(
        f"-I{folder}"
        for folder in [ROOT / "include", *sorted(ROOT.glob("compat/*/include")), ROOT / "sim" / "include"]
    ),
]


FUZZER_FLAGS = [*PLAIN_FLAGS, f"-I{ROOT / 'src'}", f"-I{ROOT / 'cli'}"]


def flags_of(command: str) -> list[str]:
    """The flags that say how to read a file, out of the command that compiles it."""
    flags = []
    words = iter(shlex.split(command)[1:])
    for word in words:
        if word in ("-o", "-c"):
            next(words)
        elif word.startswith(f"-I{ROOT / 'build' / 'env'}"):
            flags += ["-isystem", word.removeprefix("-I")]
        # Warnings are the compiler's job, and Clang's differ from GCC's. Clang also refuses GCC's names of passes.
        elif word != "-Werror" and not word.startswith("-fno-tree-"):
            flags.append(word)
    return flags


def flags_by_file(builds: list[Path]) -> dict[Path, list[str]]:
    """A file that is compiled several times, as kernels are for each instruction set, keeps its last command."""
    entries = [entry for build in builds for entry in json.loads((build / "compile_commands.json").read_text())]
    return {Path(entry["file"]).resolve(): flags_of(entry["command"]) for entry in entries}


def fingerprint(file: Path, flags: list[str], version: str) -> str | None:
    """None if the file cannot be preprocessed, which clang-tidy will explain."""
    rule = subprocess.run(["c++", *flags, "-MM", file], capture_output=True, text=True, check=False)
    if rule.returncode != 0:
        return None
    included = [Path(word) for word in shlex.split(rule.stdout.replace("\\\n", " "))[1:]]
    settings = [folder / ".clang-tidy" for folder in file.parents if folder.is_relative_to(ROOT)]
    digest = hashlib.sha256(" ".join([version, str(file), *flags]).replace(str(ROOT), "").encode())
    for path in included + [path for path in settings if path.exists()]:
        digest.update(hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()[:20]


def tidy(tool: str, version: str, file: Path, flags: list[str], passed: set[str]) -> tuple[str, str | None]:
    """Returns "unchanged", "passed" or "failed", and the key under which it has passed."""
    key = fingerprint(file, flags, version)
    if key in passed:
        return "unchanged", key
    start = time.monotonic()
    run = subprocess.run([tool, "--quiet", file, "--", *flags], capture_output=True, text=True, check=False)
    findings = run.stdout + re.sub(r"\d+ warnings? generated\.\n", "", run.stderr) if run.returncode else ""
    print(f"{time.monotonic() - start:5.1f} s  {file.relative_to(ROOT)}\n{findings}", end="", flush=True)
    if run.returncode != 0:
        return "failed", None
    # Hashed again, in case the file was edited meanwhile.
    if key is None or key != fingerprint(file, flags, version):
        return "passed", None
    (CACHE / key).touch()
    return "passed", key


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clang-tidy", required=True)
    parser.add_argument("--builds", type=Path, nargs="+", required=True, help="folders with compile_commands.json")
    parser.add_argument("--record", action="store_true", help="rewrite .ci/tidy-passed")
    parser.add_argument("files", type=Path, nargs="+")
    options = parser.parse_args()

    CACHE.mkdir(parents=True, exist_ok=True)
    version = re.findall(r"version \d+", subprocess.check_output([options.clang_tidy, "--version"], text=True))[0]
    passed = {entry.name for entry in CACHE.iterdir()} | set(RECORD.read_text().split())
    if os.environ.get("TILEWRIGHT_TIDY_ALL"):
        passed.clear()
    flags = flags_by_file(options.builds)
    flags |= dict.fromkeys((ROOT / "tests" / "fuzz").glob("*.cpp"), FUZZER_FLAGS)
    files = [file.resolve() for file in options.files]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(
            pool.map(
                lambda file: tidy(options.clang_tidy, version, file, flags.get(file, PLAIN_FLAGS), passed), files
            )
        )
    if options.record:
        keys = [(key, file.relative_to(ROOT)) for file, (_, key) in zip(files, results, strict=True) if key]
        RECORD.write_text("".join(f"{key} {file}\n" for key, file in keys))
    outcomes = [outcome for outcome, _ in results]
    print("clang-tidy, files: " + ", ".join(f"{name} {outcomes.count(name)}" for name in sorted(set(outcomes))))
    return 1 if "failed" in outcomes else 0


if __name__ == "__main__":
    sys.exit(main())

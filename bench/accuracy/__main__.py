"""The command line of scripts/accuracy."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

import tilewright
from bench.accuracy.errors import INPUTS, Input, error_table, measure
from bench.accuracy.subjects import SUBJECTS
from bench.peers import Torch
from bench.report import cpu_name

PAGE = Path(__file__).parents[2] / "docs" / "accuracy.md"
START, END = "<!-- scripts/accuracy writes from here -->", "<!-- to here -->"


def _around_the_table(page: Path) -> tuple[str, str]:
    before, _, rest = page.read_text().partition(START)
    _, found, after = rest.partition(END)
    if not found:
        raise SystemExit(f"scripts/accuracy: {page} lacks the line {START}, or {END} after it")
    return before + START, END + after


def generate(page: Path | None, inputs: Sequence[Input] = INPUTS) -> int:
    """Prints the table, and puts it into the page if there is one. Returns 1 if we broke our promise."""
    surroundings = _around_the_table(page) if page else ()
    threads = tilewright.get_num_threads()
    torch, rows = Torch(threads), []
    for number, subject in enumerate(SUBJECTS, 1):
        print(f"[{number}/{len(SUBJECTS)}] {subject.operator}, {subject.dtype}, {subject.variant}", file=sys.stderr)
        rows.append(measure(subject, inputs, torch))
    versions = f"tilewright {tilewright.__version__}, torch {torch.version}"
    text = f"{cpu_name()}, threads: {threads}. {versions}.\n\n{error_table(rows)}"
    print(text)
    if page:
        page.write_text(f"\n\n{text}\n\n".join(surroundings))
    broken = [(row.subject, name) for row in rows for name in row.broken_promises]
    for subject, name in broken:
        print(f"WRONG: {subject.operator}, {subject.dtype}, {subject.variant}: {name}", file=sys.stderr)
    return 1 if broken else 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        "scripts/accuracy",
        description="Measures our errors and PyTorch's, and rewrites the table in docs/accuracy.md.",
    )
    parser.add_argument("--print", action="store_true", help="only print the table")
    sys.exit(generate(None if parser.parse_args().print else PAGE))

"""Draws one core of a simulator's trace as an SVG, for a page that cannot hold Perfetto."""

import argparse
import json
from pathlib import Path
from xml.sax.saxutils import escape

WIDTH, LEFT, ROW = 760, 56, 26
COLOURS = {"MTE2": "#3b7dd8", "V": "#e08a1e", "MTE3": "#2e9e6b"}


def draw(trace: Path, core: str) -> str:
    events = json.loads(trace.read_text())["traceEvents"]
    names = {(e["name"], e["pid"], e["tid"]): e["args"]["name"] for e in events if e["ph"] == "M"}
    slices = [e for e in events if e["ph"] == "X" and names["process_name", e["pid"], 0] == core]
    if not slices:
        raise SystemExit(f"{trace} has no core named {core!r}")
    pipes = list(dict.fromkeys(names["thread_name", e["pid"], e["tid"]] for e in slices))
    end = max(e["ts"] + e["dur"] for e in slices)
    scale, height = (WIDTH - LEFT - 8) / end, ROW * (len(pipes) + 1)
    parts = [f'<rect width="{WIDTH}" height="{height}" fill="white"/>']
    parts += [f'<text x="6" y="{ROW * row + 19}">{pipe}</text>' for row, pipe in enumerate(pipes)]
    for event in slices:
        pipe = names["thread_name", event["pid"], event["tid"]]
        place = f'x="{LEFT + event["ts"] * scale:.1f}" y="{ROW * pipes.index(pipe) + 4}"'
        size = f'width="{event["dur"] * scale:.1f}" height="{ROW - 5}"'
        parts.append(f'<rect {place} {size} fill="{COLOURS.get(pipe, "#888")}" stroke="white"/>')
    parts.append(f'<text x="{LEFT}" y="{height - 8}">{escape(core)}, from 0 to an estimated {end:.1f} µs</text>')
    head = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" font-family="sans-serif"'
    return "\n".join([f'{head} font-size="13">', *parts, "</svg>"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trace", type=Path)
    parser.add_argument("--core", default="AIV 0")
    options = parser.parse_args()
    print(draw(options.trace, options.core))

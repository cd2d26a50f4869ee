"""A bar for each case's ratio to its fastest peer, as SVG."""

import math
from html import escape

from bench.report import percent, times
from bench.results import Run

_WIDTH, _BARS_LEFT, _BARS_WIDTH = 900, 280, 400
_TOP, _ROW, _BOTTOM = 64, 22, 34
_FASTER, _SLOWER, _INK, _FAINT, _GRID = "#2f6fb0", "#c8552d", "#1f2328", "#656d76", "#d8dee4"


def _text(x: float, y: float, words: str, anchor: str = "start", colour: str = _INK, size: int = 12) -> str:
    style = f'text-anchor="{anchor}" fill="{colour}" font-size="{size}"'
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(words)}</text>'


def chart(run: Run) -> str:
    """Cases without a ratio are left out."""
    bars = [(case, case.ratio) for case in run.results if case.ratio]
    longest = math.ceil(max((ratio for _, ratio in bars), default=1))
    scale, bottom = _BARS_WIDTH / longest, _TOP + _ROW * len(bars)
    height = bottom + _BOTTOM
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{height}"'
        f' viewBox="0 0 {_WIDTH} {height}" font-family="Helvetica, Arial, sans-serif">',
        f'<rect width="{_WIDTH}" height="{height}" fill="white"/>',  # Legible on a dark page too.
        _text(16, 26, "Tilewright's speed over the fastest peer of each case", size=16),
        _text(16, 46, f"{run.cpu}, threads: {run.threads}. Peers: {', '.join(run.peers)}.", colour=_FAINT),
    ]
    for tick in sorted({1, *range(0, longest + 1, math.ceil(longest / 8))}):
        x = _BARS_LEFT + tick * scale
        parts.append(f'<path d="M{x:.0f} {_TOP - 4}V{bottom + 4}" stroke="{_INK if tick == 1 else _GRID}"/>')
        parts.append(_text(x, bottom + 20, f"{tick}x", "middle", _FAINT))
    for row, (case, ratio) in enumerate(bars):
        y, colour = _TOP + row * _ROW, _FASTER if ratio >= 1 else _SLOWER
        note = f"{times(ratio)} {case.fastest_peer}, {percent(case.ceiling_share)} of ceiling"
        parts += [
            _text(_BARS_LEFT - 8, y + 15, case.id, "end"),
            f'<rect x="{_BARS_LEFT}" y="{y + 3}" width="{ratio * scale:.1f}" height="{_ROW - 6}" fill="{colour}"/>',
            _text(_BARS_LEFT + max(ratio, 1) * scale + 6, y + 15, note, size=11),
        ]
    return "\n".join([*parts, "</svg>", ""])

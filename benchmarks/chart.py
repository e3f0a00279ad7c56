#!/usr/bin/env python3
"""Draws the race's tables in docs/performance.md as SVG.

python3 benchmarks/chart.py docs/performance.md > docs/race.svg
"""

import math
import statistics
import sys
from pathlib import Path

LABELS, PANEL, ROW, TOP = 120, 330, 17, 50  # pixels
DOUBLING = 52
WIN, LOSS, GREY = "#2a7ab9", "#d9622b", "#777"


def speedups(page: str, heading: str) -> dict[str, float]:
    """From the first table under the heading."""
    section = page.split(f"\n## {heading}\n")[1]
    table = section[section.index("\n|") :].strip().split("\n\n")[0].splitlines()
    header, _, *rows = ([cell.strip() for cell in line.strip("|").split("|")] for line in table)
    return {row[0]: float(row[header.index("Speed-up")]) for row in rows}


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{words}</text>'


def panel(heading: str, names: list[str], ratios: dict[str, float], left: int) -> list[str]:
    even = left + 40
    mean = statistics.geometric_mean(ratios.values())
    shapes = [f'<g font-weight="bold">{text(even, 18, f"{heading}: {mean:.2f}× on average")}</g>']
    for doublings in range(5):
        x = even + doublings * DOUBLING
        line = f'M{x} {TOP - 6}v{ROW * len(names) + 6}" stroke="{GREY}" opacity="{0.25 if doublings else 1}'
        shapes += [f'<path d="{line}"/>', text(x, TOP - 11, f"{2**doublings}×", "middle")]
    for place, name in enumerate(names):
        y, length = TOP + place * ROW, DOUBLING * math.log2(ratios[name])
        box = f'x="{even + min(length, 0):.1f}" y="{y}" width="{abs(length):.1f}" height="{ROW - 5}"'
        shapes.append(f'<rect {box} fill="{WIN if length >= 0 else LOSS}"/>')
        shapes.append(text(even + max(length, 0) + 4, y + 10, f"{ratios[name]:.2f}"))
    return shapes


def chart(page: str) -> str:
    tables = {heading: speedups(page, heading) for heading in ("H100", "CPU")}
    names = list(tables["H100"])
    shapes = [text(LABELS, TOP + place * ROW + 10, name, "end") for place, name in enumerate(names)]
    for place, (heading, ratios) in enumerate(tables.items()):
        shapes += panel(heading, names, ratios, LABELS + place * PANEL)
    size = f'width="{LABELS + 2 * PANEL}" height="{TOP + ROW * len(names) + 8}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    return "\n".join([opening, f'<rect {size} fill="white"/>', *shapes, "</svg>"])


if __name__ == "__main__":
    print(chart(Path(sys.argv[1]).read_text()))

#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Prints the benchmarks' rows as a table or as JSON, and draws their ratios."""

import argparse
import json
import math
from html import escape
from pathlib import Path
from typing import Any

Row = dict[str, Any]


def duration(ns: float) -> str:
    for unit, size in (("s", 1e9), ("ms", 1e6), ("µs", 1e3)):
        if ns >= size * 0.9995:
            return f"{ns / size:.3g} {unit}"
    return f"{ns:.3g} ns"


def timing(contestant: Row) -> str:
    return f"{duration(contestant['median_ns'])} ({duration(contestant['p99_ns'])})"


def misses(row: Row) -> bool:
    return "goal" in row and bool(row["ratio"] > row["goal"])


def cells(row: Row) -> list[str]:
    start = [row["device"], row["work"]]
    if "skipped" in row:
        return [*start, "skipped", "", "", row["skipped"]]
    if "value" in row:
        return [*start, f"{row['value']:.4g} {row['unit']}", "", "", ""]
    ours, *peers = row["contestants"]
    goal = f"{row['goal']:.3g} {'missed' if misses(row) else 'met'}" if "goal" in row else ""
    others = "; ".join(f"{peer['name']} {timing(peer)}" for peer in peers)
    return [*start, timing(ours), f"{row['ratio']:.3g}", goal, others]


def table(rows: list[Row], markdown: bool) -> str:
    lines = [["Device", "Work", "libaccel (p99)", "Ratio", "Goal", "Peers (p99)"]]
    lines += map(cells, rows)
    if markdown:
        lines.insert(1, ["---"] * len(lines[0]))
        return "\n".join(f"| {' | '.join(line)} |" for line in lines)
    widths = [max(map(len, column)) for column in zip(*lines)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def chart(rows: list[Row]) -> str:
    rows = [row for row in rows if "ratio" in row]
    left, right, top, pitch = 440, 880, 64, 20
    bottom = top + pitch * len(rows)

    def x(ratio: float) -> float:
        """From 1/100 to 10, on a logarithmic scale."""
        return round(left + (right - left) * (math.log10(min(max(ratio, 0.01), 10)) + 2) / 3, 1)

    def text(at: float, y: float, anchor: str, words: str) -> str:
        return f'<text x="{at}" y="{y}" text-anchor="{anchor}">{escape(words)}</text>'

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="940" height="{bottom + 12}" '
        'font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        text(470, 20, "middle", "libaccel's median time over the best peer's. Left of 1 is faster; "
             "a tick marks the goal, and orange a missed one."),
    ]
    for tick in (0.01, 0.1, 1, 10):
        parts.append(f'<path d="M{x(tick)} {top - 6}V{bottom}" stroke="#bbb"/>')
        parts.append(text(x(tick), top - 12, "middle", f"{tick:g}"))
    for nth, row in enumerate(rows):
        y = top + pitch * nth + pitch / 2
        colour = "#e08214" if misses(row) else "#2b6cb0"
        parts.append(text(left - 10, y + 4, "end", f"{row['work']} [{row['device']}]"))
        parts.append(f'<path d="M{x(1)} {y}H{x(row["ratio"])}" stroke="{colour}" stroke-width="12"/>')
        if "goal" in row:
            parts.append(f'<path d="M{x(row["goal"])} {y - 8}v16" stroke="black" stroke-width="2"/>')
        parts.append(text(right + 50, y + 4, "end", f"{row['ratio']:.3g}"))
    return "\n".join([*parts, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--markdown", action="store_true")
    parser.add_argument("--chart", type=Path)
    parser.add_argument("rows", type=Path, help="one JSON object a line")
    arguments = parser.parse_args()
    rows = [json.loads(line) for line in arguments.rows.read_text().splitlines()]
    print(json.dumps(rows, indent=1) if arguments.json else table(rows, arguments.markdown))
    if arguments.chart:
        arguments.chart.write_text(chart(rows))


main()

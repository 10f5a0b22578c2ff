"""Turns the rows of `benchmarks.speed --pytorch --json FILE` into the docs' table and chart.

A row that is in several files gets the geometric means of its figures.
"""

import json
import sys
from pathlib import Path
from statistics import geometric_mean
from typing import Any

# The ceilings of an H100 or H200, from their data sheets. Transfers and launches are as measured.
OPERATIONS_PER_MS = {"fp32": 67e9, "fp16": 989e9}
BYTES_PER_MS = {"H100": 3.35e9, "H200": 4.8e9}
TRANSFERRED_PER_MS, MS_PER_LAUNCH, MS_PER_KERNEL = 50e6, 0.0055, 0.002
ROW, LEFT, UNIT = 20, 190, 130  # pixels; UNIT is a speed of 1
COLOURS = {"fp32": "#3567b5", "fp16": "#d9822b"}


def merged(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    repeats: dict[tuple[str, str, int], list[dict[str, Any]]] = {}
    for row in rows:
        repeats.setdefault((row["model"], row["precision"], row["batch"]), []).append(row)
    return [
        runs[0]
        | {"speed": geometric_mean(run["speed"] for run in runs)}
        | {"ms": {peer: geometric_mean(run["ms"][peer] for run in runs) for peer in runs[0]["ms"]}}
        for runs in repeats.values()
    ]


def table(rows: list[dict[str, Any]]) -> str:
    lines = [
        "| Model | Precision | Batch | armnn_ep | Eager | Graph | CPU provider | Speed "
        "| Floors: arithmetic, bytes, launches | Over floor |",
        "|---" * 10 + "|",
    ]
    for row in rows:
        copying = row["transferred"] / TRANSFERRED_PER_MS
        floors = (
            row["operations"] / OPERATIONS_PER_MS[row["precision"]],
            row["bytes"] / BYTES_PER_MS[row["device"].split()[1]] + copying,
            max(row["launches"] * MS_PER_LAUNCH, row["kernels"] * MS_PER_KERNEL),
        )
        times = (f"{row['ms'][peer]:.2f}" for peer in ("armnn_ep", "eager", "graph", "cpu"))
        over = row["ms"]["armnn_ep"] / max(floors)
        cells = (
            row["model"],
            row["precision"],
            row["batch"],
            *times,
            f"{row['speed']:.2f}",
            ", ".join(f"{floor:.2f}" for floor in floors),
            f"{over:.1f}",
        )
        lines.append(f"| {' | '.join(map(str, cells))} |")
    return "\n".join(lines)


def chart(rows: list[dict[str, Any]]) -> str:
    width, bottom = LEFT + UNIT * max(row["speed"] for row in rows) + 60, 34 + ROW * len(rows)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" height="{bottom + 24}" '
        'font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        '<text x="8" y="18" font-weight="bold">'
        f"Speed against the faster of PyTorch eager and CUDA graph, {rows[0]['device']}</text>",
    ]
    for number, row in enumerate(rows):
        y, length = 32 + ROW * number, UNIT * row["speed"]
        parts += [
            f'<text x="{LEFT - 8}" y="{y + 12}" text-anchor="end">'
            f"{row['model']}, {row['precision']}, batch {row['batch']}</text>",
            f'<rect x="{LEFT}" y="{y}" width="{length:.0f}" height="15" fill="{COLOURS[row["precision"]]}"/>',
            f'<text x="{LEFT + max(length, UNIT) + 6:.0f}" y="{y + 12}">{row["speed"]:.2f}</text>',
        ]
    parts.append(f'<path d="M{LEFT + UNIT} 28V{bottom}" stroke="black" stroke-dasharray="3"/>')
    parts.append(
        f'<text x="{LEFT + UNIT}" y="{bottom + 14}" text-anchor="middle">PyTorch</text></svg>\n'
    )
    return "\n".join(parts)


if __name__ == "__main__":
    measured = sorted(
        merged([row for name in sys.argv[1:] for row in json.loads(Path(name).read_text())]),
        key=lambda row: row["precision"],
        reverse=True,
    )
    Path(__file__).parents[1].joinpath("docs/speed.svg").write_text(chart(measured))
    print(table(measured))

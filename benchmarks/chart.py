"""Turns the files of `benchmarks.race --json FILE`, one for each precision, into the docs' table and chart."""

import itertools
import json
import sys
from pathlib import Path
from statistics import geometric_mean
from typing import Any

Row = dict[str, Any]

BAR, LEFT, UNIT = 9, 150, 160  # pixels; UNIT is a speed of 1
COLOURS = {"fp32": "#3567b5", "fp16": "#d9822b"}


def table(lines: list[tuple[Row, ...]]) -> str:
    """A line has a row for each precision."""
    heads = (f"{row['precision']}: ours | PyTorch | Speed" for row in lines[0])
    text = [f"| Model | Batch | {' | '.join(heads)} |", "|---|---:|" + "---:|" * 3 * len(lines[0])]
    for line in lines:
        times = ((row["ms"]["armnn_ep"], row["speed"]) for row in line)
        cells = (f"{ms:.2f} | {ms * speed:.2f} | {speed:.2f}" for ms, speed in times)
        text.append(f"| {line[0]['model']} | {line[0]['batch']} | {' | '.join(cells)} |")
    means = (geometric_mean(row["speed"] for row in rows) for rows in zip(*lines, strict=True))
    return "\n".join([*text, "| Geometric mean | |" + "".join(f" | | {m:.2f} |" for m in means)])


def chart(lines: list[tuple[Row, ...]]) -> str:
    rows, pitch = [*itertools.chain(*lines)], BAR * len(lines[0]) + 5
    width, bottom = LEFT + UNIT * max(row["speed"] for row in rows) + 20, 34 + pitch * len(lines)
    legend = ", ".join(
        f'<tspan fill="{COLOURS[row["precision"]]}">{row["precision"]}</tspan>' for row in lines[0]
    )
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" height="{bottom + 24}" '
        'font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        '<text x="8" y="18" font-weight="bold">'
        f"Speed against PyTorch's best mode, {rows[0]['device']}: {legend}</text>",
    ]
    for number, line in enumerate(lines):
        top, label = 32 + pitch * number, f"{line[0]['model']}, batch {line[0]['batch']}"
        parts.append(f'<text x="{LEFT - 8}" y="{top + 13}" text-anchor="end">{label}</text>')
        parts += [
            f'<rect x="{LEFT}" y="{top + BAR * place}" width="{UNIT * row["speed"]:.0f}" '
            f'height="{BAR}" fill="{COLOURS[row["precision"]]}"/>'
            for place, row in enumerate(line)
        ]
    parts.append(f'<path d="M{LEFT + UNIT} 28V{bottom}" stroke="black" stroke-dasharray="3"/>')
    parts.append(
        f'<text x="{LEFT + UNIT}" y="{bottom + 14}" text-anchor="middle">PyTorch</text></svg>\n'
    )
    return "\n".join(parts)


if __name__ == "__main__":
    measured = [*zip(*(json.loads(Path(name).read_text()) for name in sys.argv[1:]), strict=True)]
    Path(__file__).parents[1].joinpath("docs/speed.svg").write_text(chart(measured))
    print(table(measured))

"""Turns the files of `benchmarks.race --json FILE` into the docs' table and chart.

Of two rows for one model, batch and precision, the later counts.
"""

import json
import sys
from collections import defaultdict
from pathlib import Path
from statistics import geometric_mean
from typing import Any

Lines = dict[tuple[str, int], dict[str, dict[str, Any]]]  # rows, by model and batch, then precision

BAR, PITCH, LEFT, UNIT = 9, 23, 150, 160  # pixels; UNIT is a speed of 1
COLOURS = {"fp32": "#3567b5", "fp16": "#d9822b"}


def table(lines: Lines) -> str:
    def cells(row: dict[str, Any] | None) -> str:
        if not row:
            return "- | - | -"
        ours, *peers = row["ms"].values()
        return f"{ours:.2f} | {min(peers):.2f} | {row['speed']:.2f}"

    def mean(precision: str) -> float:
        return geometric_mean(
            rows[precision]["speed"] for rows in lines.values() if precision in rows
        )

    heads = "".join(f" {precision}: ours | PyTorch | Speed |" for precision in COLOURS)
    text = [f"| Model | Batch |{heads}", "|---|" + "---:|" * (1 + 3 * len(COLOURS))]
    for (model, batch), rows in lines.items():
        text.append(f"| {model} | {batch} | {' | '.join(cells(rows.get(p)) for p in COLOURS)} |")
    text.append("| Geometric mean | |" + "".join(f" | | {mean(p):.2f} |" for p in COLOURS))
    return "\n".join(text)


def chart(lines: Lines) -> str:
    every = [row for rows in lines.values() for row in rows.values()]
    width, bottom = LEFT + UNIT * max(row["speed"] for row in every) + 20, 34 + PITCH * len(lines)
    legend = ", ".join(f'<tspan fill="{fill}">{name}</tspan>' for name, fill in COLOURS.items())
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" height="{bottom + 24}" '
        'font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        '<text x="8" y="18" font-weight="bold">'
        f"Speed against PyTorch's best mode, {every[0]['device']}: {legend}</text>",
    ]
    for number, ((model, batch), rows) in enumerate(lines.items()):
        top, label = 32 + PITCH * number, f"{model}, batch {batch}"
        parts.append(f'<text x="{LEFT - 8}" y="{top + 13}" text-anchor="end">{label}</text>')
        parts += [
            f'<rect x="{LEFT}" y="{top + BAR * place}" width="{UNIT * row["speed"]:.0f}" '
            f'height="{BAR}" fill="{fill}"/>'
            for place, (precision, fill) in enumerate(COLOURS.items())
            if (row := rows.get(precision))
        ]
    parts.append(f'<path d="M{LEFT + UNIT} 28V{bottom}" stroke="black" stroke-dasharray="3"/>')
    parts.append(
        f'<text x="{LEFT + UNIT}" y="{bottom + 14}" text-anchor="middle">PyTorch</text></svg>\n'
    )
    return "\n".join(parts)


if __name__ == "__main__":
    measured: Lines = defaultdict(dict)
    for each in (row for name in sys.argv[1:] for row in json.loads(Path(name).read_text())):
        measured[each["model"], each["batch"]][each["precision"]] = each
    Path(__file__).parents[1].joinpath("docs/speed.svg").write_text(chart(measured))
    print(table(measured))

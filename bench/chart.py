#!/usr/bin/env python3
"""Draw the README's chart, docs/speed.svg, with the geometric means of docs/benchmarks.md."""

import html
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"
WIDTH, LABEL_WIDTH, ROW_HEIGHT, MARGIN = 800, 350, 28, 12
HEADLINES = [
    ("PyTorch Geometric models, in inference", 7.0),
    ("Whole text, image, graph and ranking models", 2.7),
    ("Large model fragments", 3.4),
    ("Large fragments that nothing was tuned on", 3.4),
    ("Small fragments, against Inductor alone", 2.2),
    ("Large eager scatters, against eager mode (Zen 5)", 3.3),
]


def chart(rows):
    unit = (WIDTH - LABEL_WIDTH - 60) / max(ratio for _, ratio in rows)
    bottom = MARGIN + ROW_HEIGHT * len(rows)
    shapes = ['<rect width="100%" height="100%" fill="#fff"/>']
    for k, (label, ratio) in enumerate(rows):
        top, length = MARGIN + ROW_HEIGHT * k, round(ratio * unit)
        shapes += [
            f'<text x="{LABEL_WIDTH - 8}" y="{top + 16}" text-anchor="end">{html.escape(label)}</text>',
            f'<rect x="{LABEL_WIDTH}" y="{top + 2}" width="{length}" height="20" fill="#2f6fb3"/>',
            f'<text x="{LABEL_WIDTH + length + 6}" y="{top + 16}">{ratio:.1f}x</text>',
        ]
    even = round(LABEL_WIDTH + unit)
    shapes += [
        f'<path d="M{even} {MARGIN}V{bottom}" stroke="#222" stroke-dasharray="3 3"/>',
        f'<text x="{even - 6}" y="{bottom + 16}">1x: the faster of eager mode and Inductor</text>',
    ]
    size = f'width="{WIDTH}" height="{bottom + ROW_HEIGHT}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="14" fill="#222">'
    return "\n".join([opening, *shapes, "</svg>\n"])


if __name__ == "__main__":
    (DOCS / "speed.svg").write_text(chart(HEADLINES))

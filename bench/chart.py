"""One bar chart, as SVG that reads in light and dark."""

from collections.abc import Mapping

LABELS, BARS, ROW, TOP = 190, 440, 30, 36
STYLE = (
    "text{font:14px sans-serif;fill:#1f2328}rect{fill:#8c959f}.own{fill:#1a7f37}.back{fill:#fff}"
    "@media(prefers-color-scheme:dark){text{fill:#e6edf3}.own{fill:#3fb950}.back{fill:#0d1117}}"
)


def bar_chart(title: str, seconds: Mapping[str, float], own: str) -> str:
    """The scale is linear, so the shortest bars are slivers."""
    width, height, longest = LABELS + BARS + 80, TOP + ROW * len(seconds) + 8, max(seconds.values())
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" role="img">',
        f"<title>{title}</title><style>{STYLE}</style>",
        f'<rect class="back" width="{width}" height="{height}"/>',
        f'<text x="8" y="22" style="font-weight:bold">{title}</text>',
    ]
    for position, (name, time) in enumerate(seconds.items()):
        top, length = TOP + ROW * position, max(1.0, BARS * time / longest)
        kind = ' class="own"' if name == own else ""
        lines += [
            f'<text x="8" y="{top + 16}">{name}</text>',
            f'<rect{kind} x="{LABELS}" y="{top}" width="{length:.1f}" height="22"/>',
            f'<text x="{LABELS + length + 8:.1f}" y="{top + 16}">{time:.3g} s</text>',
        ]
    return "\n".join([*lines, "</svg>", ""])

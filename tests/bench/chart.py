"""The best peer's time over Howdah's, as bars on a log scale."""

import math
from collections.abc import Sequence
from html import escape

from .results import Record

WIDTH, LEFT, RIGHT, TOP, LINE = 880, 420, 830, 48, 16
# The chart has its own background, so it is readable on any page. The dark one is a courtesy.
STYLE = """
text { font: 12px sans-serif; fill: #1f2328 } .paper { fill: #fff } line { stroke: #8884 }
.even { stroke: #888 } .ours { fill: #2f81f7 } .theirs { fill: #db6d28 }
@media (prefers-color-scheme: dark) { text { fill: #e6edf3 } .paper { fill: #0d1117 } }
"""


def draw(records: Sequence[Record]) -> str:
    bars = {
        record.title: min(ratios)
        for record in records
        if not record.failed
        and (ratios := [ratio for peer in record.peers if (ratio := record.ratio(peer))])
    }
    low = math.floor(math.log2(min([0.5, *bars.values()])))
    high = math.ceil(math.log2(max([2, *bars.values()])))
    height = TOP + LINE * len(bars) + 8

    def x(ratio: float) -> float:
        return round(LEFT + (RIGHT - LEFT) * (math.log2(ratio) - low) / (high - low), 1)

    def text(across: float, down: int, anchor: str, words: str) -> str:
        return f'<text x="{across:g}" y="{down}" text-anchor="{anchor}">{escape(words)}</text>'

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" viewBox="0 0 {WIDTH} {height}">',
        f"<style>{STYLE}</style>",
        f'<rect class="paper" width="{WIDTH}" height="{height}"/>',
        text(RIGHT, 16, "end", "The best peer's time over Howdah's. Past 1x, Howdah is faster."),
    ]
    for power in range(low, high + 1):
        at, kind = x(2**power), ' class="even"' if power == 0 else ""
        parts.append(f'<line{kind} x1="{at}" x2="{at}" y1="{TOP - 4}" y2="{height - 8}"/>')
        parts.append(
            text(at, TOP - 10, "middle", f"1/{2**-power}" if power < 0 else f"{2**power}x")
        )
    for index, (title, ratio) in enumerate(bars.items()):
        top, (start, end) = TOP + LINE * index, sorted([x(1), x(ratio)])
        kind, width = "ours" if ratio >= 1 else "theirs", round(end - start, 1)
        parts += [
            text(LEFT - 10, top + 11, "end", title),
            f'<rect class="{kind}" x="{start}" y="{top + 1}" width="{width}" height="12"/>',
            text(end + 4, top + 11, "start", f"{ratio:.2f}x"),
        ]
    return "\n".join([*parts, "</svg>\n"])

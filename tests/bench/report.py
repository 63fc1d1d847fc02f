"""The results as a Markdown table."""

from collections.abc import Iterator, Sequence
from statistics import median

from .harness import HOWDAH, Result, Row

HEADER = """\
| Work | Tool | Median s | Range s | Rate | CPU s | Peak RSS MiB | Time / Howdah's |
|---|---|--:|--:|--:|--:|--:|--:|"""


def lines(title: str, row: Row, results: Sequence[Result]) -> Iterator[str]:
    ours = next((_seconds(r) for r in results if r.name == HOWDAH and not r.failed), None)
    for index, result in enumerate(results):
        figures = ["failed", *[""] * 5] if result.failed else _figures(row, result, ours)
        yield "| " + " | ".join([title if index == 0 else "", result.name, *figures]) + " |"


def _figures(row: Row, result: Result, ours: float | None) -> list[str]:
    seconds = _seconds(result)
    times = [sample.seconds for sample in result.samples]
    return [
        f"{seconds:.3f}",
        f"{min(times):.3f}-{max(times):.3f}",
        _rate(row.work[0] / seconds, row.work[1]) if row.work else "",
        f"{median(sample.cpu_seconds for sample in result.samples):.3f}",
        f"{max(sample.peak_rss_kib for sample in result.samples) / 1024:.1f}",
        f"{seconds / ours:.2f}x" if ours and result.name != HOWDAH else "",
    ]


def _rate(rate: float, unit: str) -> str:
    return f"{rate:,.{1 if rate < 100 else 0}f} {unit}/s"


def _seconds(result: Result) -> float:
    return median(sample.seconds for sample in result.samples)

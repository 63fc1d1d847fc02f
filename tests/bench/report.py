"""The results in full, as a Markdown table that is printed while the benchmark runs."""

from collections.abc import Iterator

from .harness import HOWDAH, Result
from .results import Record, cpu, mib, rate, seconds, traffic

HEADER = """\
| Work | Tool | Median s | Range s | Rate | CPU s | Peak RSS MiB | Round trips / connections \
| Time / Howdah's |
|---|---|--:|--:|--:|--:|--:|--:|--:|"""


def line(*cells: str) -> str:
    return "| " + " | ".join(cells) + " |"


def lines(record: Record) -> Iterator[str]:
    yield from record.lines
    for index, result in enumerate(record.results):
        figures = ["failed"] if result.failed else _figures(record, result)
        yield line(record.title if index == 0 else "", result.name, *figures)
    if record.error is not None:
        yield line(record.title, "", "failed")


def _figures(record: Record, result: Result) -> list[str]:
    times, ratio = [sample.seconds for sample in result.samples], record.ratio(result)
    return [
        f"{seconds(result):.4f}",
        f"{min(times):.3f}-{max(times):.3f}",
        rate(record, result),
        cpu(result),
        mib(result),
        traffic(result),
        f"{ratio:.2f}x" if ratio and result.name != HOWDAH else "",
    ]

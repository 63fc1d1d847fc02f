"""What a run measured, and its form as JSON."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import median

from .harness import HOWDAH, Result, Sample


@dataclass
class Record:
    """One row."""

    title: str
    table: str
    results: list[Result] = field(default_factory=list)
    work: tuple[float, str] | None = None
    # From a program that measures itself, in place of results.
    lines: list[str] = field(default_factory=list)
    # Why the row as a whole failed.
    error: str | None = None
    # With its inputs and its checks.
    wall_seconds: float = 0

    @property
    def failed(self) -> bool:
        return self.error is not None or any(result.failed for result in self.results)

    @property
    def ours(self) -> Result | None:
        return next((r for r in self.results if r.name == HOWDAH and not r.failed), None)

    @property
    def peers(self) -> list[Result]:
        return [result for result in self.results if result.name != HOWDAH]

    def ratio(self, result: Result) -> float | None:
        """Its time over Howdah's."""
        return seconds(result) / seconds(self.ours) if self.ours and not result.failed else None


@dataclass
class Run:
    command: str
    machine: str
    records: list[Record] = field(default_factory=list)

    def save(self, path: Path) -> None:
        partial = path.with_suffix(".partial")
        partial.write_text(json.dumps(asdict(self), indent=1) + "\n")
        partial.replace(path)

    @staticmethod
    def load(path: Path) -> "Run":
        run = Run(**(saved := json.loads(path.read_text())) | {"records": []})
        for record in saved["records"]:
            results = [
                Result(r["name"], [Sample(**sample) for sample in r["samples"]], r["failed"])
                for r in record["results"]
            ]
            run.records.append(Record(**record | {"results": results}))
        return run


def latest(runs: Sequence[Run]) -> list[Record]:
    """Each row as the last of the runs that has it measured it."""
    return list({record.title: record for run in runs for record in run.records}.values())


def seconds(result: Result) -> float:
    return median(sample.seconds for sample in result.samples)


def cpu(result: Result) -> str:
    return _middle((sample.cpu_seconds for sample in result.samples), ".2f")


def mib(result: Result) -> str:
    peak = max(sample.peak_rss_kib or 0 for sample in result.samples)
    return f"{peak / 1024:.0f}" if peak else ""


def traffic(result: Result) -> str:
    """Round trips / connections."""
    trips = _middle((sample.round_trips for sample in result.samples), ",.0f")
    return trips and f"{trips} / {_middle((s.connections for s in result.samples), ',.0f')}"


def rate(record: Record, result: Result) -> str:
    if record.work is None:
        return ""
    amount = record.work[0] / seconds(result)
    return f"{amount:,.{1 if amount < 100 else 0}f} {record.work[1]}/s"


def _middle(values: Iterable[float | None], form: str) -> str:
    known = [value for value in values if value is not None]
    return format(median(known), form) if known else ""

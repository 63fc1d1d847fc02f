"""The speeds that Howdah aims at, and where the time goes in the rows that miss them."""

import os
from collections.abc import Iterator, Sequence
from statistics import median

from .harness import Result
from .report import line
from .results import Record, seconds

ANY = ""
# For each row: how its peers' names start, and how many times as fast as the best of them to be.
TARGETS: dict[str, dict[str, float]] = {
    "stat one file on HDFS": {"hadoop": 40, "rclone": 2},
    "write 4 KiB to HDFS": {"hadoop": 40, "rclone": 2},
    "2,000 files of 4 KiB to HDFS": {ANY: 4},
    "put 2,000 small files": {ANY: 4},
    "distcp 2,000 small files": {ANY: 4},
    "write 1 GiB to HDFS": {"hadoop": 2, "rclone": 1.3},
    "read 1 GiB from HDFS": {"hadoop": 2, "rclone": 1.2},
    "unzip 32 CSV files: inflate and check": {"bsdtar": 2},
    "unzip 32 CSV files from HDFS to HDFS": {"hadoop": 4},
    "distcp 2,000 unchanged files, by content": {"rclone": 2},
    "distcp 2,000 unchanged files, by size and time": {"rclone": 2},
    "ls -R of 100,000 entries on HDFS": {ANY: 2},
}


def speeds(records: Sequence[Record]) -> Iterator[str]:
    yield line("Work", "Peer", "Target", "Reached", "Cores busy", "Servers' share", "Ceiling")
    yield "|---|---|--:|--:|--:|--:|--:|"
    by_title = {record.title: record for record in records}
    for title, targets in TARGETS.items():
        for start, target in targets.items():
            if (record := by_title.get(title)) and (race := _race(record, start)):
                ours, peer = race
                reached = seconds(peer) / seconds(ours)
                profile = _profile(ours, peer) if reached < target else ["", "", ""]
                shown = _bold(f"{reached:.2f}x", is_missed=reached < target)
                yield line(title, start or "the best", f"{target:g}x", shown, *profile)


def costs(records: Sequence[Record]) -> Iterator[str]:
    """The other stores: as fast as the best peer, with half its CPU or half its memory."""
    yield line("Work", "Speed", "CPU", "Memory", "CPU in the kernel alone", "Servers' share")
    yield "|---|--:|--:|--:|--:|--:|"
    for record in records:
        race = record.table == "stores" and not record.title.startswith("HTTP") and _race(record)
        if race:
            ours, peer = race
            speed, theirs = seconds(peer) / seconds(ours), _middle(peer, "cpu_seconds")
            cpu = _middle(ours, "cpu_seconds") / theirs
            memory = _middle(ours, "peak_rss_kib") / _middle(peer, "peak_rss_kib")
            is_missed = min(cpu, memory) > 0.5
            yield line(
                record.title,
                _bold(f"{speed:.2f}x", is_missed=speed < 1),
                *(_bold(f"{share:.0%}", is_missed=is_missed) for share in (cpu, memory)),
                f"{_middle(ours, 'kernel_seconds') / theirs:.0%}" if is_missed else "",
                _profile(ours, peer)[1] if is_missed or speed < 1 else "",
            )


def _race(record: Record, start: str = ANY) -> tuple[Result, Result] | None:
    peers = [peer for peer in record.peers if peer.name.startswith(start) and not peer.failed]
    return (record.ours, min(peers, key=seconds)) if record.ours and peers else None


def _profile(ours: Result, peer: Result) -> list[str]:
    """The ceiling is the ratio if all cores were busy, with only the servers and the kernel."""
    servers, own = _middle(ours, "server_seconds"), _middle(ours, "cpu_seconds")
    # Less than ten clock ticks say nothing.
    if servers < 0.1:
        return ["", "", ""]
    floor = (servers + _middle(ours, "kernel_seconds")) / (os.cpu_count() or 1)
    busy = f"{(servers + own) / seconds(ours):.1f}"
    return [busy, f"{servers / (servers + own):.0%}", f"{seconds(peer) / floor:.2f}x"]


def _middle(result: Result, figure: str) -> float:
    return float(median(getattr(sample, figure) or 0 for sample in result.samples))


def _bold(text: str, *, is_missed: bool) -> str:
    return f"**{text}**" if is_missed else text

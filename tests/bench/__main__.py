"""The command line that `./dev bench` calls."""

import argparse
import os
import platform
import re
import shlex
import sys
import time
import traceback
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from servers import cache, fleet

from . import own_rows, page, report
from .harness import HOWDAH, BenchError, compete
from .results import Record, Run
from .rows import LONG, TABLES
from .stage import Stage

# The table of each row, by its title.
TITLES = {title: table for table, rows in TABLES.items() for title in rows}
TITLES |= dict.fromkeys(own_rows.MODES, own_rows.TABLE)


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("./dev bench", description="Time Howdah and its peers.")
    add = parser.add_argument
    add(
        "rows", nargs="*", metavar="ROW", help="run only the rows whose titles contain one of these"
    )
    add("--rounds", type=int, default=5, help="timed rounds after the warm-up (default 5)")
    add("--scale", type=float, default=1, help="multiply sizes and counts by this (default 1)")
    add("--peers-only", action="store_true", help="leave Howdah out")
    add("--long", action="store_true", help="add the rows and the peers that take minutes")
    add("--write", action="store_true", help="rewrite docs/performance.md and its chart")
    add(
        "--render",
        nargs="+",
        type=Path,
        metavar="JSON",
        help="as --write, but from saved results; a later file's rows replace an earlier one's",
    )
    add("--list", action="store_true", help="print the titles of the rows")
    options = parser.parse_intermixed_args()
    if options.rounds < 1 or options.scale <= 0:
        parser.error("--rounds and --scale must be positive")
    if options.write and (options.rows or options.peers_only):
        parser.error("--write needs a whole run; --render can add some rows to an earlier one")
    for part in options.rows:
        if not select([part], long=options.long):
            parser.error(f"no row's title contains {part!r}; --list --long prints them all")
    return options


def select(parts: list[str], *, long: bool) -> list[str]:
    titles = [title for title in TITLES if long or title not in LONG]
    return [t for t in titles if not parts or any(part.lower() in t.lower() for part in parts)]


def machine() -> str:
    model = None
    with suppress(OSError):
        model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    processor = model[1].strip() if model else platform.machine()
    return f"{platform.system()} with {os.cpu_count()} cores ({processor})"


def measure(title: str, stage: Stage, options: argparse.Namespace) -> Record:
    """Whatever goes wrong in a row is recorded, and the run goes on."""
    record, started = Record(title, TITLES[title]), time.monotonic()
    try:
        try:
            if record.table == own_rows.TABLE:
                record.lines = own_rows.run(title, stage)
            else:
                row = TABLES[record.table][title](stage)
                contenders = [
                    c
                    for c in row.contenders
                    if (options.long or not c.long)
                    and not (options.peers_only and c.name == HOWDAH)
                ]
                row, record.work = replace(row, contenders=contenders), row.work
                record.results = compete(row, options.rounds, stage.reset)
        finally:
            stage.end_row()
    except Exception as error:
        traceback.print_exc()
        record.error = str(error)
    record.wall_seconds = time.monotonic() - started
    return record


def main() -> int:
    options = parse()
    titles = select(options.rows, long=options.long)
    if options.list:
        print("\n".join(titles))
        return 0
    if options.render:
        page.write([Run.load(path) for path in options.render])
        return 0
    if options.peers_only:
        titles = [title for title in titles if TITLES[title] in (*page.CHARTED, "memory")]

    run = Run(shlex.join(["./dev", "bench", *sys.argv[1:]]), machine())
    saved = cache.folder() / "bench-results" / time.strftime(f"%Y%m%d-%H%M%S-{os.getpid()}.json")
    saved.parent.mkdir(exist_ok=True)
    print(
        f"{run.machine}, shared with the servers. Rounds: {options.rounds}."
        f" Scale: {options.scale:g}. CPU and memory are the client's. Results: {saved}\n"
    )
    print(report.HEADER, flush=True)
    fleet.unwind_on_signals()
    with fleet.temporary() as folder, (stage := Stage(folder, options.scale)).cleanup:
        for title in titles:
            run.records.append(measure(title, stage, options))
            run.save(saved)
            print(*report.lines(run.records[-1]), sep="\n", flush=True)
    if options.write:
        page.write([run])
    failed = [record.title for record in run.records if record.failed]
    for title in failed:
        print(f"bench: failed: {title}", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (BenchError, OSError) as error:
        sys.exit(f"bench: {error}")

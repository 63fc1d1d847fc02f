"""The command line that `./dev bench` calls."""

import argparse
import os
import platform
import sys
from dataclasses import replace

from servers import fleet
from servers.process import ServerError

from . import own_rows, report
from .harness import HOWDAH, BenchError, compete
from .rows import ROWS
from .stage import Stage


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("./dev bench", description="Time Howdah and its peers.")
    add = parser.add_argument
    add(
        "rows", nargs="*", metavar="ROW", help="run only the rows whose titles contain one of these"
    )
    add("--rounds", type=int, default=5, help="timed rounds after the warm-up (default 5)")
    add("--scale", type=float, default=1, help="multiply sizes and counts by this (default 1)")
    add("--peers-only", action="store_true", help="leave Howdah out")
    add("--list", action="store_true", help="print the titles of the rows")
    options = parser.parse_intermixed_args()
    if options.rounds < 1 or options.scale <= 0:
        parser.error("--rounds and --scale must be positive")
    for part in options.rows:
        if not select([part]):
            parser.error(f"no row's title contains {part!r}; --list prints them")
    return options


def select(parts: list[str]) -> list[str]:
    titles = [*ROWS, *own_rows.TITLES]
    return [t for t in titles if not parts or any(part.lower() in t.lower() for part in parts)]


def main() -> int:
    options = parse()
    titles = select(options.rows)
    if options.list:
        print("\n".join(titles))
        return 0

    fleet.unwind_on_signals()
    failed = False
    with fleet.temporary() as folder:
        stage = Stage(folder, options.scale)
        print(
            f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, shared with the"
            f" servers. Rounds: {options.rounds}. Scale: {options.scale:g}."
            " CPU and memory are the client's.\n"
        )
        print(report.HEADER, flush=True)
        for title in (title for title in titles if title in ROWS):
            row = ROWS[title](stage)
            if options.peers_only:
                row = replace(row, contenders=[c for c in row.contenders if c.name != HOWDAH])
            results = compete(row, options.rounds, stage.reset)
            failed |= any(result.failed for result in results)
            for line in report.lines(title, row, results):
                print(line, flush=True)
        own = [title for title in titles if title not in ROWS and not options.peers_only]
        if own:
            print(own_rows.HEADER, flush=True)
        for title in own:
            own_rows.run(title, stage, options.scale, options.rounds)
    return 1 if failed else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (BenchError, ServerError) as error:
        sys.exit(f"bench: {error}")

"""The command line that `./dev` calls."""

import os
import subprocess
import sys

from . import cache, fleet, hadoop, maven
from .process import ServerError

USAGE = "usage: python -m servers start | stop | classpath | run COMMAND..."


def start() -> None:
    folder = cache.folder() / "servers"
    with cache.locked(folder):
        if not fleet.is_running(folder):
            fleet.stop(folder)
            fleet.start(folder)
    for name, description in fleet.describe(folder).items():
        for key, value in description.items():
            print(f"{name + '.' + key:<20} {value}")
    print(f"HOWDAH_TEST_SERVERS={fleet.manifest(folder)}")


def stop() -> None:
    folder = cache.folder() / "servers"
    with cache.locked(folder):
        fleet.stop(folder)


def run(command: list[str]) -> int:
    """Run `command` against servers that last as long as it does."""
    with fleet.temporary() as folder:
        env = {**os.environ, "HOWDAH_TEST_SERVERS": str(fleet.manifest(folder))}
        status = subprocess.run(command, env=env, check=False).returncode
    return status if status >= 0 else 128 - status


def main(arguments: list[str]) -> int:
    fleet.unwind_on_signals()
    match arguments:
        case ["start"]:
            start()
        case ["stop"]:
            stop()
        case ["classpath"]:
            print(maven.classpath(maven.resolve(hadoop.POM)))
        case ["run", program, *rest]:
            return run([program, *rest])
        case _:
            print(USAGE, file=sys.stderr)
            return 2
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except ServerError as error:
        sys.exit(f"servers: {error}")

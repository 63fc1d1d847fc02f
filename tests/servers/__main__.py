"""The command line that `./dev` calls."""

import os
import subprocess
import sys
from collections.abc import Collection
from itertools import groupby

from . import cache, fleet, hadoop_daemon, maven
from .process import ServerError

USAGE = """\
usage: python -m servers start [NAME...] | stop [NAME...] | classpath
       python -m servers run COMMAND... [-- COMMAND...]..."""


def chosen(names: list[str]) -> Collection[str]:
    for name in names:
        if name not in fleet.SERVERS:
            raise ServerError(f"no server is named {name}; there are {', '.join(fleet.SERVERS)}")
    return names or fleet.SERVERS


def start(names: Collection[str]) -> None:
    folder = cache.folder() / "servers"
    with cache.locked(folder):
        fleet.start(folder, names)
    for name, description in fleet.describe(folder).items():
        print(f"{name:<14} {description.get('url') or description['endpoint']}")
    print(f"HOWDAH_TEST_SERVERS={fleet.manifest(folder)}")


def stop(names: Collection[str]) -> None:
    folder = cache.folder() / "servers"
    with cache.locked(folder):
        fleet.stop(folder, names)


def run(words: list[str]) -> int:
    """Run commands, until one fails, against servers that last as long as they do."""
    commands = [list(group) for is_gap, group in groupby(words, "--".__eq__) if not is_gap]
    with fleet.temporary() as folder:
        fleet.start(folder, fleet.SERVERS)
        env = {**os.environ, "HOWDAH_TEST_SERVERS": str(fleet.manifest(folder))}
        env["KRB5_CONFIG"] = str(fleet.describe(folder)["secure_hadoop"]["krb5_conf"])
        for command in commands:
            if status := subprocess.run(command, env=env, check=False).returncode:
                return status if status > 0 else 128 - status
    return 0


def main(arguments: list[str]) -> int:
    fleet.unwind_on_signals()
    match arguments:
        case ["start", *names]:
            start(chosen(names))
        case ["stop", *names]:
            stop(chosen(names))
        case ["classpath"]:
            print(maven.classpath(maven.resolve(hadoop_daemon.POM)))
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

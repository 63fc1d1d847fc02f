"""The jobs of examples/jobs, run as its README says. Hadoop's and OpenSSH's clients are the judges.

Only howdah.toml is changed, in the places that a user fills in.
"""

import hashlib
import json
import os
import shutil
import signal
import subprocess
import tempfile
import threading
import unittest
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from pathlib import Path

from plugins import project
from plugins.project import CHECKOUT, HOWDAH, SCRATCH, files_in, json_lines, succeed, zipped

SERVERS = json.loads(Path(os.environ["HOWDAH_TEST_SERVERS"]).read_text())
SECURE, PLAIN, SFTP = (SERVERS[name] for name in ("secure_hadoop", "hadoop", "sftp"))
TIMEOUT_SECONDS = 120
RUN = ("howdah", "--config", "howdah.toml", "run")


def client(*command: str | Path, script: str = "", user: str = "hdfs") -> None:
    done = subprocess.run(
        command,
        input=script,
        env=os.environ | {"HADOOP_USER_NAME": user},
        capture_output=True,
        encoding="utf-8",
        timeout=TIMEOUT_SECONDS,
        check=False,
    )
    if done.returncode:
        raise AssertionError(f"{command} exited with {done.returncode}\n{done.stderr}")


def hadoop_fs(url: str, *arguments: str | Path) -> None:
    """`hadoop fs` on the cluster of `url`, as the user of the examples' stores."""
    cluster = SECURE if url.startswith(SECURE["url"]) else PLAIN
    client(cluster["command"], "fs", *arguments, user="etl")


class Jobs(unittest.TestCase):
    def setUp(self) -> None:
        self.scratch = Path(tempfile.mkdtemp(prefix="jobs-", dir=SCRATCH))
        self.folder = shutil.copytree(CHECKOUT / "examples" / "jobs", self.scratch / "jobs")
        self.home = f"/tmp/{self.scratch.name}"
        self.lake, self.standby = SECURE["url"] + self.home, PLAIN["url"] + self.home
        self.outgoing = f"{SFTP['root']}/{self.scratch.name}"
        self.fill_in(
            {
                "sftp://partner.example.com/outgoing": SFTP["url"] + self.outgoing,
                "acme": SFTP["user"],
                "hdfs://prod/lake": self.lake,
                "/etc/hadoop/conf": SECURE["conf_dir"],
                "EXAMPLE.COM": SECURE["realm"],
                "hdfs://standby.example.com:8020/lake": self.standby,
            }
        )
        shutil.copy(SFTP["private_key"], self.folder / "id_ed25519")
        shutil.copy(SFTP["known_hosts"], self.folder / "known_hosts")
        shutil.copy(SECURE["keytabs"]["etl"], self.folder / "etl.keytab")

        programs = self.scratch / "bin"
        programs.mkdir()
        (programs / "howdah").symlink_to(HOWDAH)
        self.environment = os.environ | {
            "PATH": f"{programs}:{os.environ['PATH']}",
            "KRB5_CONFIG": SECURE["krb5_conf"],
            "XDG_CACHE_HOME": str(SCRATCH / "CACHE"),
            "XDG_STATE_HOME": str(self.scratch / "state"),
        }

    def fill_in(self, values: Mapping[str, str]) -> None:
        config = self.folder / "howdah.toml"
        text = config.read_text()
        for placeholder, value in values.items():
            self.assertIn(placeholder, text)
            text = text.replace(placeholder, value)
        config.write_text(text)

    def shell(self, *command: str, exit_code: int = 0) -> subprocess.CompletedProcess[str]:
        done = subprocess.run(
            command,
            cwd=self.folder,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            timeout=TIMEOUT_SECONDS,
            check=False,
        )
        self.assertEqual(done.returncode, exit_code, done.stderr)
        return done

    def local(self, files: Mapping[str, bytes]) -> Path:
        folder = Path(tempfile.mkdtemp(dir=self.scratch))
        for name, content in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
        return folder

    def stored(self, *urls: str) -> dict[str, bytes]:
        """The files in these folders of one cluster, each under its folder's last name."""
        folder = self.local({})
        hadoop_fs(urls[0], "-get", *urls, folder)
        return files_in(folder)

    def test_partner_zip(self) -> None:
        orders = {"orders.csv": b"id\n1\n", "eu/returns.csv": b"id\n2\n"}
        sound = zipped(orders | {"README.txt": b"not wanted"})
        damaged = zipped({"orders.csv": b"intact"}).replace(b"intact", b"broken")
        sent = self.local({"day 1.zip": damaged, "day 2.zip": sound, "day 3.zip.part": b"PK"})
        client(SFTP["client"], script=f'mkdir "{self.outgoing}"\nput "{sent}/"* "{self.outgoing}"')
        job = ("./partner-zip.sh", SFTP["url"] + self.outgoing)

        def left_with_partner() -> dict[str, bytes]:
            folder = self.local({}) / "outgoing"
            client(SFTP["client"], script=f'get -R "{self.outgoing}" "{folder}"')
            return files_in(folder)

        self.assertIn("day 1.zip", self.shell(*job, exit_code=1).stderr)
        left = {"archive/day 2.zip": sound, "day 3.zip.part": b"PK"}
        self.assertEqual(left_with_partner(), left | {"day 1.zip": damaged})
        landed = {f"partner/day 2/{name}": content for name, content in orders.items()}
        self.assertEqual(
            self.stored(f"{self.lake}/partner"), landed | {"partner/day 2/_SUCCESS": b""}
        )

        client(SFTP["client"], script=f'put "{sent}/day 2.zip" "{self.outgoing}/day 1.zip"')
        self.shell(*job)
        self.assertEqual(left_with_partner(), left | {"archive/day 1.zip": sound})
        self.assertEqual(self.shell(*job).stdout, "")

    def test_feed(self) -> None:
        events = [f'{{"click":{number}}}\n' for number in range(10, 35)]
        settings = ("-p", f"size={10 * len(events[0])}", "-p", "time=2s")
        with subprocess.Popen(
            (*RUN, "feed.toml", "--lines", "--errors", "rejected.jsonl", *settings),
            cwd=self.folder,
            env=self.environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
        ) as feed:
            assert feed.stdin and feed.stdout and feed.stderr
            watchdog = threading.Timer(TIMEOUT_SECONDS, feed.kill)
            watchdog.start()
            self.addCleanup(watchdog.cancel)
            feed.stdin.write("".join([*events[:5], "not JSON\n", *events[5:]]))
            feed.stdin.flush()
            # The input stays open, so only the time can close the last file.
            closed = 0
            while closed < len("".join(events)):
                line = feed.stdout.readline()
                self.assertTrue(line, "the feed ended early")
                closed += json.loads(line)["bytes"]
            feed.send_signal(signal.SIGTERM)
            self.assertEqual(feed.wait(TIMEOUT_SECONDS), 0, feed.stderr.read())

        files = dict(sorted(self.stored(f"{self.lake}/events").items()))
        self.assertEqual(b"".join(files.values()).decode(), "".join(events))
        for name, content in files.items():
            self.assertRegex(name, r"^events/clicks_.+_\d{8}T\d{9}Z\.jsonl$")
            self.assertLessEqual(content.count(b"\n"), 10)
        rejected = json_lines((self.folder / "rejected.jsonl").read_text())
        self.assertEqual([error["error"] for error in rejected], ["invalid"])

    def test_mirror(self) -> None:
        source = {"orders/same": b"1", "orders/changed": b"new", "orders/a/added": b"2"}
        stale = {"orders/same": b"1", "orders/changed": b"old", "orders/gone": b"3"}
        hadoop_fs(self.lake, "-put", self.local(source), self.lake)
        hadoop_fs(self.standby, "-put", self.local(stale), self.standby)
        # The trash is in the user's home, which this cluster does not have yet.
        client(PLAIN["command"], "fs", "-mkdir", "-p", "/user/etl")
        client(PLAIN["command"], "fs", "-chown", "etl", "/user/etl")
        folders = (f"{self.lake}/orders", f"{self.standby}/orders")

        def counts(*flags: str) -> list[int]:
            [totals] = json_lines(self.shell("./mirror.sh", "--json", *flags, *folders).stdout)
            return [totals[count] for count in ("copied", "skipped", "deleted")]

        self.assertEqual(counts("--dry-run"), [2, 1, 1])
        self.assertEqual(counts(), [2, 1, 1])
        self.assertEqual(counts(), [0, 3, 0])
        trash = f"{PLAIN['url']}/user/etl/.Trash/Current{self.home}/orders/gone"
        self.assertEqual(self.stored(folders[1], trash), source | {"gone": b"3"})

    def test_expire(self) -> None:
        ages = {"exports/old": 31, "exports/a/old": 31, "exports/a/young": 29, "elsewhere": 31}
        folder = self.local(dict.fromkeys(ages, b"1"))
        hadoop_fs(self.lake, "-put", folder, self.lake)
        for days in set(ages.values()):
            time = f"{datetime.now(UTC).astimezone() - timedelta(days):%Y%m%d:%H%M%S}"
            urls = [f"{self.lake}/{name}" for name, age in ages.items() if age == days]
            hadoop_fs(self.lake, "-touch", "-m", "-t", time, *urls)

        def results(*flags: str) -> dict[str, str]:
            outputs = json_lines(self.shell(*RUN, "expire.toml", *flags).stdout)
            return {out["path"].removeprefix(f"{self.lake}/"): out["result"] for out in outputs}

        old = ("exports/old", "exports/a/old")
        self.assertEqual(results("-p", "dry=true"), dict.fromkeys(old, "would-delete"))
        self.assertEqual(results(), dict.fromkeys(old, "trashed"))
        left = self.stored(f"{self.lake}/exports", f"{self.lake}/elsewhere")
        self.assertEqual(sorted(left), ["elsewhere", "exports/a/young"])

    def test_tenant(self) -> None:
        self.shell("howdah", "plugin", "new", "errors-only")
        plugin = self.folder / "errors-only"
        shutil.copy(project.LOCK_FILES["rust"], plugin)
        succeed(plugin / "build", folder=plugin)
        self.fill_in({"DIGEST": hashlib.sha256((plugin / "plugin.wasm").read_bytes()).hexdigest()})
        files = {"logs/web.log": b"INFO up\nERROR down\n", "payroll.csv": b"secret"}
        hadoop_fs(self.lake, "-put", self.local(files), self.lake)

        support = ("howdah", "--config", "howdah.toml", "--tenant", "support")
        self.shell(*support, "run", "support-errors.toml")
        written = self.stored(f"{self.lake}/support")
        self.assertEqual(written, {"support/errors/web.log": b"ERROR down\n"})

        self.assertEqual(
            self.shell(*support, "cat", f"{self.lake}/payroll.csv", exit_code=3).stdout, ""
        )
        audit = json_lines((self.folder / "audit.jsonl").read_text())
        self.assertEqual(
            [(record["tenant"], record["outcome"], record["url"]) for record in audit],
            [
                ("support", "done", f"{self.lake}/support/errors/web.log"),
                ("support", "denied", f"{self.lake}/payroll.csv"),
            ],
        )

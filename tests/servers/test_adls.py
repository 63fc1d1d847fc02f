"""Microsoft's SDKs and Hadoop's driver against the fake, so that it is not Howdah's own idea."""

import json
import os
import random
import subprocess
import time
import unittest
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import urlopen

from azure.core import MatchConditions
from azure.core.credentials import AccessToken
from azure.core.exceptions import HttpResponseError
from azure.datalake.store import AzureDLFileSystem
from azure.datalake.store.exceptions import DatalakeBadOffsetException
from azure.storage.filedatalake import FileSystemClient

from . import azure_account
from .adls_fake.oauth import GEN1_SCOPE, STORAGE_SCOPE
from .process import LOOPBACK

ADLS: dict[str, str] = json.loads(Path(os.environ["HOWDAH_TEST_SERVERS"]).read_text())["adls"]
LARGE = random.Random(0).randbytes(20_000_000)
AWKWARD_NAME = "a b%+#,é=.txt"
MORE_THAN_A_PAGE = 520

os.environ["no_proxy"] = LOOPBACK


class ServicePrincipal:
    """In place of Microsoft's own class, which takes no authority without TLS."""

    def __init__(self, secret: str = ADLS["client_secret"]) -> None:
        self._secret = secret

    def get_token(self, scope: str) -> AccessToken:
        form = {
            "grant_type": "client_credentials",
            "client_id": ADLS["client_id"],
            "client_secret": self._secret,
            "scope": scope,
        }
        url = f"{ADLS['authority']}/{ADLS['tenant_id']}/oauth2/v2.0/token"
        with urlopen(url, urlencode(form).encode()) as response:
            answer = json.load(response)
        return AccessToken(answer["access_token"], int(time.time()) + answer["expires_in"])


class Gen2(unittest.TestCase):
    def setUp(self) -> None:
        self.fs = self.connect({"account_name": ADLS["account"], "account_key": ADLS["key"]})
        self.home = f"sdk-{uuid.uuid4()}"
        self.addCleanup(self.fs.create_directory(self.home).delete_directory)

    def connect(self, credential: str | dict[str, str] | None) -> FileSystemClient:
        client = FileSystemClient(ADLS["endpoint"], ADLS["filesystem"], credential, retry_total=0)
        self.addCleanup(client.close)
        return client

    def put(self, name: str, data: bytes) -> None:
        file = self.fs.get_file_client(f"{self.home}/{name}")
        file.upload_data(data, overwrite=True, chunk_size=4 << 20, max_concurrency=4)

    def get(self, name: str) -> bytes:
        return self.fs.get_file_client(f"{self.home}/{name}").download_file().readall()

    def target(self, name: str) -> str:
        return f"{ADLS['filesystem']}/{self.home}/{name}"

    @contextmanager
    def refused(self, status: int, code: str) -> Iterator[None]:
        with self.assertRaises(HttpResponseError) as caught:
            yield
        error = caught.exception
        self.assertEqual((error.status_code, getattr(error, "error_code", "")), (status, code))

    def test_write_and_read(self) -> None:
        self.put("a/large", LARGE)
        self.assertTrue(self.get("a/large") == LARGE)
        file = self.fs.get_file_client(f"{self.home}/a/large")
        self.assertEqual(file.download_file(5, 10).readall(), LARGE[5:15])
        self.assertEqual(file.get_file_properties().size, len(LARGE))
        with self.refused(409, "PathAlreadyExists"):
            file.create_file(match_condition=MatchConditions.IfMissing)
        with self.refused(409, "PathConflict"):
            self.fs.create_file(f"{self.home}/a/large/below")
        file.create_file()
        self.assertEqual(self.get("a/large"), b"")

    def test_flush(self) -> None:
        file = self.fs.create_file(f"{self.home}/log.")
        stale = file.get_file_properties().etag
        file.append_data(b"def", 3)
        with self.refused(400, "InvalidFlushPosition"):
            file.flush_data(6)
        file.append_data(b"abc", 0)
        file.flush_data(3, retain_uncommitted_data=True)
        with self.refused(412, "ConditionNotMet"):
            file.flush_data(6, etag=stale, match_condition=MatchConditions.IfNotModified)
        file.flush_data(6)
        self.assertEqual(self.get("log"), b"abcdef")

    def test_lease(self) -> None:
        file = self.fs.create_file(f"{self.home}/log")
        lease = file.acquire_lease(lease_duration=15)
        with self.refused(409, "LeaseAlreadyPresent"):
            file.acquire_lease()
        with self.refused(412, "LeaseIdMissing"):
            file.append_data(b"a", 0)
        file.append_data(b"a", 0, lease=lease, flush=True)
        lease.release()
        file.delete_file()

    def test_rename(self) -> None:
        self.put(AWKWARD_NAME, b"new")
        self.put("folder/old", b"old")
        source = self.connect(ADLS["sas"]).get_file_client(f"{self.home}/{AWKWARD_NAME}")
        with self.refused(404, "RenameDestinationParentPathNotFound"):
            source.rename_file(self.target("missing/old"))
        with self.refused(409, "PathAlreadyExists"):
            source.rename_file(self.target("folder/old"), match_condition=MatchConditions.IfMissing)
        source.rename_file(self.target("folder/old"))
        self.fs.get_directory_client(f"{self.home}/folder").rename_directory(self.target("moved"))
        self.assertEqual(self.get("moved/old"), b"new")

    def test_access_control(self) -> None:
        file = self.fs.create_file(f"{self.home}/file")
        self.assertEqual(file.get_access_control()["permissions"], "rw-r-----")
        file.set_access_control(owner="ann", group="staff", permissions="1604")
        found = file.get_access_control()
        access = [found[name] for name in ("owner", "group", "permissions")]
        self.assertEqual(access, ["ann", "staff", "rw----r-T"])

    def test_listing_and_deleting_continue(self) -> None:
        folder = f"{self.home}/many"
        names = [f"{folder}/sub/{number:04}" for number in range(MORE_THAN_A_PAGE)]
        for name in names:
            self.fs.create_file(name)
        listed = [(path.name, path.is_directory) for path in self.fs.get_paths(folder)]
        self.assertEqual(listed, [(f"{folder}/sub", True), *((name, False) for name in names)])
        with self.refused(409, "DirectoryNotEmpty"):
            self.fs.delete_file(folder)
        self.fs.delete_directory(folder)
        self.assertEqual(list(self.fs.get_paths(self.home)), [])

    def test_credentials(self) -> None:
        name = f"{self.home}/file"
        wrong_key = {"account_name": ADLS["account"], "account_key": azure_account.new_key()}
        for credential in (wrong_key, ADLS["expired_sas"], ADLS["sas"].replace("sp=r", "sp=")):
            with self.refused(403, "AuthenticationFailed"):
                self.connect(credential).create_file(name)
        with self.refused(403, "AuthorizationPermissionMismatch"):
            self.connect(ADLS["read_only_sas"]).create_file(name)

        # As a header, since the SDK takes a token credential only with TLS.
        def create_with_token(scope: str) -> None:
            bearer = f"Bearer {ServicePrincipal().get_token(scope).token}"
            self.connect(None).create_file(name, headers={"Authorization": bearer})

        create_with_token(STORAGE_SCOPE)
        with self.refused(401, "InvalidAuthenticationInfo"):
            create_with_token(GEN1_SCOPE)
        with self.assertRaises(HTTPError) as caught:
            ServicePrincipal("wrong").get_token(STORAGE_SCOPE)
        self.assertEqual(json.load(caught.exception)["error"], "invalid_client")

    def test_hadoop_driver(self) -> None:
        def shell(*arguments: str, data: bytes = b"") -> bytes:
            command = [ADLS["abfs_command"], "fs", *arguments]
            return subprocess.run(command, input=data, stdout=subprocess.PIPE, check=True).stdout

        shell("-put", "-", f"/{self.home}/file", data=LARGE)
        self.assertTrue(self.get("file") == LARGE)
        self.assertTrue(shell("-cat", f"/{self.home}/f*") == LARGE)


class Gen1(unittest.TestCase):
    def setUp(self) -> None:
        self.fs = AzureDLFileSystem(ServicePrincipal(), store_name="unused")
        # It has no setting for the address, and makes no request before the first operation.
        self.fs.azure.url = f"{ADLS['gen1_endpoint']}/"
        self.home = f"sdk-{uuid.uuid4()}"
        self.fs.mkdir(self.home)
        self.addCleanup(self.fs.azure.session.close)
        self.addCleanup(self.fs.rm, self.home, recursive=True)

    def test_write_append_and_read(self) -> None:
        name = f"{self.home}/a/{AWKWARD_NAME}"
        for mode, data in (("wb", LARGE), ("ab", b"more")):
            with self.fs.open(name, mode, blocksize=4 << 20) as file:
                file.write(data)
        self.assertTrue(self.fs.cat(name) == LARGE + b"more")
        self.assertEqual(self.fs.df(self.home)["length"], len(LARGE) + 4)
        with self.assertRaises(DatalakeBadOffsetException):
            self.fs.azure.call("APPEND", name, data=b"x", append="true", offset=1)

    def test_rename_and_access(self) -> None:
        old, new = f"{self.home}/old", f"{self.home}/new"
        self.fs.touch(old)
        self.fs.chmod(old, "0640")
        self.fs.chown(old, owner="ann")
        self.fs.mv(old, new)
        self.assertFalse(self.fs.exists(old))
        status = self.fs.info(new)
        self.assertEqual((status["permission"], status["owner"]), ("640", "ann"))

    def test_listing_continues(self) -> None:
        names = [f"{self.home}/{number:04}" for number in range(MORE_THAN_A_PAGE)]
        for name in names:
            self.fs.mkdir(name)
        self.assertEqual(self.fs.ls(self.home), names)

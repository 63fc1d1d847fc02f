import array
import gc
import gzip
from pathlib import Path

import howdah
import pytest
from support import LARGE, HdfsFolder, names, wait_until


def test_writes_and_reads_hdfs(host: howdah.Host, hdfs: HdfsFolder) -> None:
    name = "é🐘 [*]%20.bin"
    with host.open(hdfs.url(name), "wb", permissions="640") as target:
        for chunk in (LARGE[:5], LARGE[5 : 3 << 20], memoryview(LARGE)[3 << 20 :]):
            assert target.write(chunk) == len(chunk)
    assert target.result and target.result["bytes"] == len(LARGE)
    assert hdfs.read(name) == LARGE
    assert hdfs.entries("")[name]["permission"] == "640"
    with host.open(hdfs.url(name)) as source:
        assert source.read(7) + source.read() == LARGE
        assert source.read() == b""


def test_works_with_other_file_code(host: howdah.Host, out: Path) -> None:
    with host.open(out / "lines.gz", "wb") as target, gzip.open(target, "wt") as text:
        text.write("one\ntwo\n")
    with host.open(out / "lines.gz") as source, gzip.open(source, "rt") as text:
        assert list(text) == ["one\n", "two\n"]
    with host.open(out / "numbers", "wb") as target:
        assert target.write(array.array("H", [0x0A0A])) == 2
    with host.open(out / "numbers") as source:
        assert list(source) == [b"\n", b"\n"]


def test_an_empty_file_is_a_file(host: howdah.Host, out: Path) -> None:
    host.open(out / "empty", "wb").close()
    with host.open(out / "empty") as source:
        assert source.read() == b""


def test_an_exception_in_the_block_publishes_nothing(host: howdah.Host, out: Path) -> None:
    (out / "kept").write_text("old")
    with pytest.raises(ZeroDivisionError), host.open(out / "kept", "wb") as target:
        target.write(LARGE)
        wait_until(lambda: len(names(out)) == 2)
        raise ZeroDivisionError
    assert (names(out), (out / "kept").read_text()) == (["kept"], "old")


def test_garbage_collection_publishes_nothing(host: howdah.Host, out: Path) -> None:
    target = host.open(out / "half", "wb")
    target.write(LARGE)
    wait_until(lambda: names(out))
    del target
    gc.collect()
    assert names(out) == []


def test_a_file_keeps_its_host_open(out: Path) -> None:
    with howdah.Host().open(out / "file", "wb") as target:
        gc.collect()
        target.write(b"content")
    assert (out / "file").read_bytes() == b"content"


def test_follows_the_file_action(host: howdah.Host, out: Path) -> None:
    (out / "taken").write_text("old")
    with host.open(out / "taken", "wb", file_action="ignore") as target:
        for _ in range(10):
            target.write(LARGE)
    assert target.result and target.result["result"] == "ignored"

    target = host.open(out / "taken", "wb", file_action="error")
    with pytest.raises(howdah.AlreadyExistsError):
        for _ in range(10):
            target.write(LARGE)
    with pytest.raises(howdah.CancelledError):
        target.close()
    assert (out / "taken").read_text() == "old"


def test_refuses_what_is_missing_or_closed(host: howdah.Host, out: Path) -> None:
    with host.open(out / "file", "wb") as target:
        target.write(LARGE)
    with host.open(out / "file") as source:
        source.read(1)
    with pytest.raises(ValueError, match="closed"):
        target.write(b"late")
    with pytest.raises(ValueError, match="closed"):
        source.read()
    with pytest.raises(howdah.NotFoundError):
        host.open(out / "*")
    with pytest.raises(ValueError, match="mode"):
        host.open(out / "file", "r")

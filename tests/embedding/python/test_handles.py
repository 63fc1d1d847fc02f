import gc
import io
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import howdah
import pytest
from support import LARGE, HdfsFolder, names, wait_until


def test_takes_every_kind_of_input(host: howdah.Host, hdfs: HdfsFolder, tmp_path: Path) -> None:
    (tmp_path / "d").write_text("d")
    closed: list[howdah.Header] = []
    with host.handle(file=hdfs.url("log"), write_as="text", on_file=closed.append) as handle:
        for data in (b"a", io.BytesIO(b"b"), "c", tmp_path / "d", io.StringIO("e")):
            assert handle.write(data).status == "success"
        handle.write("é", write_as="binary", encoding="ISO-8859-1", permissions="640")
    assert hdfs.read("log") == b"a\nb\nc\nd\ne\n\xe9"
    assert hdfs.entries("")["log"]["permission"] == "640"
    assert [file["filename"] for file in closed] == [hdfs.url("log")]


def test_calls_back_in_order_before_close_returns(
    host: howdah.Host, out: Path, caplog: pytest.LogCaptureFixture
) -> None:
    landed: list[howdah.Reply] = []
    callbacks = {"landed": landed.append, "closes": lambda _: handle.close()}
    with host.handle(file=out / "log", write_as="jsonl", callbacks=callbacks) as handle:
        for _ in range(2):
            handle.submit("0", callback="closes", key="once")
        submitted = [handle.submit(text, callback="landed") for text in ("1", "{", "2")]
    assert [reply.status for reply in submitted] == ["submitted"] * 3
    assert [reply.id for reply in landed] == [reply.id for reply in submitted]
    assert [reply.status for reply in landed] == ["success", "failure", "success"]
    assert isinstance(landed[1].error, howdah.InvalidError)
    assert "cannot close its handle" in caplog.text
    assert (out / "log").read_text() == "0\n1\n2\n"


def test_threads_share_it(host: howdah.Host, out: Path) -> None:
    lines = [str(number) for number in range(100)]
    with host.handle(file=out / "log", write_as="text") as handle, ThreadPoolExecutor(8) as pool:
        list(pool.map(handle.write, lines))
    assert sorted((out / "log").read_text().split()) == sorted(lines)


def test_a_write_that_fails_adds_nothing(host: howdah.Host, out: Path) -> None:
    def chunks() -> Iterator[bytes]:
        yield LARGE
        raise ConnectionResetError

    with host.handle(file=out / "log") as handle:
        for write in (handle.write, handle.submit):
            with pytest.raises(ConnectionResetError):
                write(chunks())
        with pytest.raises(howdah.NotFoundError):
            handle.write(out / "missing")
        handle.write("whole")
    assert (out / "log").read_text() == "whole"


def test_a_closed_or_taken_handle_is_an_error(host: howdah.Host, out: Path) -> None:
    with host.handle(file=out / "log") as handle, pytest.raises(howdah.BusyError):
        host.handle(file=out / "log")
    handle.close()
    with pytest.raises(howdah.InvalidError):
        handle.write("late")


def test_a_dropped_handle_closes_its_file(host: howdah.Host, out: Path) -> None:
    host.handle(file=out / "log").write("acknowledged")
    gc.collect()
    wait_until(lambda: names(out) == ["log"])

import gc
import io
import os
import pickle
import threading
from collections.abc import Iterator
from pathlib import Path

import howdah
import pytest
from support import LARGE, names, step, wait_until, writer


def test_unpacks_an_archive(host: howdah.Host, archive: Path, out: Path) -> None:
    steps = [
        step("zip-reader", file=archive),
        step("writer", directory=out, output_for_each_file=True),
    ]
    result = host.run({"steps": steps})
    assert names(out) == ["a.csv", "b.csv", "large.bin"]
    assert (out / "large.bin").read_bytes() == LARGE
    assert [output["bytes"] for output in result.outputs] == [len(LARGE), 1, 1]


def test_takes_a_pipeline_as_text_or_file(host: howdah.Host, tmp_path: Path, out: Path) -> None:
    text = 'params = { to = "" }\nsteps = [{ use = "writer", with = { file = { expr = "_to" } } }]'
    (tmp_path / "pipeline.toml").write_text(text)
    host.run(text, params={"to": out / "a"}, input="1")
    host.run(tmp_path / "pipeline.toml", params={"to": out / "b"}, input="2")
    host.run(text, params={"to": out / "c"}, input="3", validate=True)
    assert names(out) == ["a", "b"]


def test_takes_every_kind_of_input(host: howdah.Host, tmp_path: Path, out: Path) -> None:
    (tmp_path / "large").write_bytes(LARGE)
    inputs: list[tuple[howdah.Input, bytes]] = [
        (LARGE, LARGE),
        (bytearray(LARGE), LARGE),
        (memoryview(LARGE)[3:9], LARGE[3:9]),
        (io.BytesIO(LARGE), LARGE),
        (tmp_path / "large", LARGE),
        ("é🐘", "é🐘".encode()),
        (io.StringIO("é🐘"), "é🐘".encode()),
        ([b"a", b"", "é"], "aé".encode()),
    ]
    for source, expected in inputs:
        host.run(writer(out / "file"), input=source)
        assert (out / "file").read_bytes() == expected


def test_streams_bodies_and_closes_those_that_are_passed(host: howdah.Host, archive: Path) -> None:
    with host.start({"steps": [step("zip-reader", file=archive)]}) as job:
        large = next(job).body
        assert large and large.read(3) == LARGE[:3]
        small = next(job).body
        assert small and small.read() == b"a"
        with pytest.raises(ValueError, match="closed"):
            large.read()
        assert [output["content-location"] for output in job.wait().outputs] == ["b.csv"]
        assert list(job) == []
        assert job.progress().bytes_total == len(LARGE) + 2


def test_routes_the_error_of_a_damaged_body(host: howdah.Host, archive: Path) -> None:
    archive.write_bytes(archive.read_bytes().replace(LARGE[:16], bytes(16)))
    pipeline = {"steps": [{**step("zip-reader", file=archive), "on-error": "route"}]}
    routed: list[howdah.HowdahError] = []
    with host.start(pipeline, on_error=routed.append) as job:
        body = next(job).body
        assert body
        with pytest.raises(howdah.CorruptError):
            body.read()
        assert len(job.wait().outputs) == 2
    assert [error.step for error in routed] == ["zip-reader"]
    result = host.run(pipeline)
    assert (result.routed, [error.kind for error in result.errors]) == (1, ["corrupt"])


def test_a_source_that_raises_half_way_leaves_nothing(host: howdah.Host, out: Path) -> None:
    def chunks() -> Iterator[bytes]:
        yield LARGE
        wait_until(lambda: names(out))
        raise ConnectionResetError

    with pytest.raises(ConnectionResetError):
        host.run(writer(out / "half"), input=chunks())
    with pytest.raises(FileNotFoundError):
        host.run(writer(out / "half"), input=out / "missing")
    with pytest.raises(TypeError):
        host.run(writer(out / "half"), input=[b"a", 1])
    assert names(out) == []


@pytest.fixture
def stalling() -> Iterator[Iterator[bytes]]:
    has_ended = threading.Event()

    def chunks() -> Iterator[bytes]:
        yield LARGE
        has_ended.wait()

    yield chunks()
    has_ended.set()


def test_cancelling_cleans_up(host: howdah.Host, out: Path, stalling: Iterator[bytes]) -> None:
    job = host.start(writer(out / "half"), input=stalling)
    wait_until(lambda: names(out))
    threading.Timer(0.1, job.cancel).start()
    with pytest.raises(howdah.CancelledError):
        job.wait()
    assert names(out) == []


def test_a_dropped_job_cleans_up(host: howdah.Host, out: Path, stalling: Iterator[bytes]) -> None:
    job = host.start(writer(out / "half"), input=stalling)
    wait_until(lambda: names(out))
    del job
    gc.collect()
    assert names(out) == []


def test_a_closed_host_is_an_error(host: howdah.Host, out: Path, stalling: Iterator[bytes]) -> None:
    job = host.start(writer(out / "half"), input=stalling)
    wait_until(lambda: names(out))
    host.close()
    assert names(out) == []
    for call in (job.wait, job.progress, host.plugins):
        with pytest.raises(howdah.InvalidError):
            call()


def test_errors_have_a_type_a_cause_and_a_fix(host: howdah.Host, out: Path) -> None:
    with pytest.raises(howdah.NotFoundError, match=r"missing\.zip") as caught:
        host.run({"steps": [step("zip-reader", file=out / "missing.zip")]})
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (type(copy), copy.step) == (howdah.NotFoundError, "zip-reader")
    assert copy.resolution and copy.resolution in str(copy)
    with pytest.raises(howdah.InvalidError):
        host.run("[")
    with pytest.raises(howdah.InvalidError):
        howdah.Host({"no-such-key": 1})
    with pytest.raises(TypeError):
        host.run({"steps": [object()]})


def test_refuses_a_plugin_of_another_contract(out: Path) -> None:
    with howdah.Host(Path(os.environ["HOWDAH_FOREIGN_CONFIG"])) as host:
        with pytest.raises(howdah.UnsupportedError, match="hostile is refused"):
            host.run({"steps": [step("hostile", act="spin")]})
        host.run(writer(out / "file"), input="1")
    assert names(out) == ["file"]


def test_holds_a_tenant_to_its_grants(out: Path) -> None:
    grant = {"plugin": "*", "allow": ["create"], "on": f"file://{out}/allowed"}
    tenant = {"stores": ["disk"], "grants": [grant]}
    with howdah.Host({"stores": {"disk": {"url": out}}, "tenants": {"acme": tenant}}) as host:
        host.run(writer(out / "allowed"), input="1", tenant="acme")
        with pytest.raises(howdah.DeniedError):
            host.run(writer(out / "other"), input="2", tenant="acme")
    assert names(out) == ["allowed"]


def test_describes_plugins_and_suggests_values(host: howdah.Host, archive: Path) -> None:
    assert "operations" in host.plugins()["writer"]
    suggested = host.suggest("zip-reader", "file", directory=archive.parent, file_filter="*.zip")
    assert suggested == ["orders.zip"]

import functools
import hashlib
import http.server
import threading

import pytest

from mt_bench.errors import DataUnavailableError, InputError
from mt_bench.tables.download import DataFile

CONTENT = b"a,b\n1,2\n"
SHA256 = hashlib.sha256(CONTENT).hexdigest()


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A folder, and the address of a loopback server for it."""
    (folder := tmp_path / "served").mkdir()
    (folder / "t.csv").write_bytes(CONTENT)
    monkeypatch.setattr("pooch.os_cache", lambda _: tmp_path / "cache")
    monkeypatch.setenv("MT_BENCH_OFFLINE", "0")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield folder, f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_file_is_downloaded_once_and_then_found_offline(served, monkeypatch):
    folder, address = served
    assert DataFile("t.csv", SHA256, address).fetch().read_bytes() == CONTENT
    (folder / "t.csv").unlink()
    monkeypatch.setenv("MT_BENCH_OFFLINE", "1")
    assert DataFile("t.csv", SHA256, address).fetch().read_bytes() == CONTENT


def test_a_changed_download_is_refused_and_not_cached(served, tmp_path):
    with pytest.raises(DataUnavailableError, match="wrong SHA-256"):
        DataFile("t.csv", "0" * 64, served[1]).fetch()
    assert not list((tmp_path / "cache").iterdir())


def test_a_failed_or_forbidden_download_says_how_to_supply_the_file(served, monkeypatch):
    with pytest.raises(DataUnavailableError, match=r"download failed.*MT_BENCH_DATA"):
        DataFile("other.csv", SHA256, served[1]).fetch()
    monkeypatch.setenv("MT_BENCH_OFFLINE", "1")
    with pytest.raises(DataUnavailableError, match="MT_BENCH_OFFLINE forbids"):
        DataFile("t.csv", SHA256, served[1]).fetch()


def test_the_users_folder_comes_first_and_is_checked(served, monkeypatch):
    folder, address = served
    monkeypatch.setenv("MT_BENCH_DATA", str(folder))
    assert DataFile("t.csv", SHA256, address).fetch() == folder / "t.csv"
    (folder / "t.csv").write_bytes(b"edited")
    with pytest.raises(InputError, match="wrong SHA-256"):
        DataFile("t.csv", SHA256, address).fetch()

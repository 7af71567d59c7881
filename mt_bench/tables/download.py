"""Finding a dataset's raw file: the user's folder, then the cache, then the network."""

import os
from dataclasses import dataclass
from pathlib import Path

import pooch

from mt_bench.errors import DataUnavailableError, InputError


@dataclass(frozen=True)
class DataFile:
    """A public file that a task reads, known by its checksum.

    Parameters
    ----------
    name : str
        The file's name in the cache, and in the folder that `MT_BENCH_DATA` names.
    sha256 : str
        Its SHA-256, in hexadecimal. A file with any other is refused.
    base_url : str
        The address of the folder from which it downloads.
    remote_name : str, optional
        Its name there, if that is not `name`.

    Examples
    --------
    >>> from mt_bench.datasets.task import DataFile
    >>> DataFile("doses.csv", sha256="0" * 64, base_url="https://example.org/data", remote_name="v2.csv").url
    'https://example.org/data/v2.csv'
    """

    name: str
    sha256: str
    base_url: str
    remote_name: str = ""

    @property
    def url(self) -> str:
        return f"{self.base_url}/{self.remote_name or self.name}"

    def fetch(self) -> Path:
        """Return the file's checked local path, downloading it on first use."""
        folder = os.environ.get("MT_BENCH_DATA")
        supplied = Path(folder or "") / self.name
        if folder and supplied.is_file():
            if pooch.file_hash(str(supplied)) != self.sha256:
                raise InputError(f"{supplied} has the wrong SHA-256. Replace it with an exact copy of {self.url}.")
            return supplied
        cache = Path(pooch.os_cache("mt-bench"))
        cached = cache / self.name
        if cached.is_file() and pooch.file_hash(str(cached)) == self.sha256:
            return cached
        if os.environ.get("MT_BENCH_OFFLINE", "0").lower() not in ("", "0", "false"):
            raise self._unavailable("MT_BENCH_OFFLINE forbids downloads")
        pooch.get_logger().setLevel("WARNING")
        try:
            download = pooch.HTTPDownloader(timeout=20)
            return Path(pooch.retrieve(self.url, f"sha256:{self.sha256}", self.name, cache, downloader=download))
        except ValueError as error:
            raise self._unavailable("the download had the wrong SHA-256") from error
        except OSError as error:
            raise self._unavailable(f"the download failed with {type(error).__name__}") from error

    def _unavailable(self, cause: str) -> DataUnavailableError:
        renamed = f" as {self.name}" if self.remote_name else ""
        return DataUnavailableError(
            f"{self.name} is not at hand and {cause}. Save {self.url} in a folder"
            f"{renamed} and set MT_BENCH_DATA to that folder."
        )

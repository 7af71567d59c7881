"""A file's bytes, taken out of any compression or archive around them."""

import gzip
import io
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import Any

import pyarrow

from mt_bench.errors import InputError
from mt_bench.tables.limits import require_size

_LAYERS = 3  # a tar inside a gzip inside a zip
_BLOCK = 1 << 22
_TABLE_NAME = re.compile(r"(?i)\.(csv|tsv|xlsx|parquet)(\.\w+)?$")
_STREAMS: dict[bytes, Any] = {
    rb"\x1f\x8b": gzip.open,
    rb"\xfd7zXZ\x00": lzma.open,
    rb"BZh[1-9]1AY&SY": lambda file: pyarrow.CompressedInputStream(file, "bz2"),
    rb"\x28\xb5\x2f\xfd": lambda file: pyarrow.CompressedInputStream(file, "zstd"),
    rb"\x04\x22\x4d\x18": lambda file: pyarrow.CompressedInputStream(file, "lz4"),
}
# zipfile raises RuntimeError for a password or a method that it lacks.
_DAMAGE = (OSError, EOFError, ValueError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.error, tarfile.TarError)


def unpacked(path: Path) -> bytes:
    """The table's own bytes. The size limit counts at every layer, so a small file cannot fill the memory."""
    try:
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is not a regular file. Name a CSV, TSV, xlsx or Parquet file.")
        require_size(path, size=path.stat().st_size)
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot open {path}: {error.strerror}. Check the path.") from None
    for _ in range(_LAYERS + 1):
        try:
            stream = _inside(data, path)
            if stream is None:
                return data
            data = _read_within_limit(stream, path)
        except InputError:
            raise
        except _DAMAGE as error:
            what = "an xlsx workbook or a zip archive" if data.startswith(b"PK") else "a compressed file"
            raise InputError(f"{path} cannot be read as {what} ({error}). Save it again, or unpack it.") from None
    raise InputError(f"{path} is packed more than {_LAYERS} times over. Unpack it first.")


def _read_within_limit(stream: Any, path: Path) -> bytes:
    with stream, io.BytesIO() as content:
        while block := stream.read(_BLOCK):
            require_size(path, size=content.tell() + len(block))
            content.write(block)
        return content.getvalue()


def _inside(data: bytes, path: Path) -> Any:
    """A stream of what `data` packs, or None if it is no package."""
    for signature, open_stream in _STREAMS.items():
        if re.match(signature, data):
            return open_stream(io.BytesIO(data))
    if data.startswith((b"7z\xbc\xaf", b"Rar!\x1a")):
        raise InputError(f"{path} is a 7z or RAR archive. Unpack it first, or pack it as zip.")
    if data[257:263] in (b"ustar\0", b"ustar ") and b"\0" in data[:257]:
        tar = tarfile.TarFile(fileobj=io.BytesIO(data))
        return tar.extractfile(_only_table((member.name for member in tar if member.isfile()), path))
    if data.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return _inside_zip(zipfile.ZipFile(io.BytesIO(data)), path)
    return None


def _inside_zip(archive: zipfile.ZipFile, path: Path) -> Any:
    """A stream of the archive's table, or None if the archive is itself a workbook."""
    names = [member.filename for member in archive.infolist() if not member.is_dir()]
    if "mimetype" in names and "content.xml" in names:
        raise InputError(f"{path} is an OpenDocument file. Save it as xlsx or CSV.")
    if "[Content_Types].xml" in names:
        require_size(path, size=sum(member.file_size for member in archive.infolist()))
        return None
    table = archive.getinfo(_only_table(names, path))
    require_size(path, size=table.file_size)
    return archive.open(table)


def _only_table(names: Iterable[str], path: Path) -> str:
    visible = [name for name in names if not PurePosixPath(name).name.startswith(".")]  # macOS adds hidden copies
    tables = [name for name in visible if _TABLE_NAME.search(name)] or visible
    if len(tables) != 1:
        listed = f" ({', '.join(map(repr, tables[:5]))})" if tables else ""
        raise InputError(f"{path} holds {len(tables):,} files{listed}, not one table. Unpack the one that you mean.")
    return tables[0]

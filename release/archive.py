"""The archive: one folder, to unpack over a prefix such as `~/.local`."""

import gzip
import tarfile
from pathlib import Path

from .contents import VERSION, Contents, Packing, mode_of


def pack(programs: list[Contents], packing: Packing) -> Path:
    top = f"aplomb-{VERSION}-{programs[0].architecture()}-linux"
    files = {name: path for contents in programs for name, path in contents.files().items()}
    archive = packing.out / f"{top}.tar.gz"
    with (
        gzip.GzipFile(archive, "wb", packing.level, mtime=packing.epoch) as packed,
        tarfile.open(fileobj=packed, mode="w") as tar,
    ):
        # Folders have no entries, so unpacking leaves the modes and owners of the prefix's own.
        for name, path in sorted(files.items()):
            entry = tarfile.TarInfo(f"{top}/{name}")
            entry.size, entry.mode, entry.mtime = path.stat().st_size, mode_of(name), packing.epoch
            with path.open("rb") as content:
                tar.addfile(entry, content)
    return archive

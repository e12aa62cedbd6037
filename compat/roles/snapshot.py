"""Everything that differs between a host and its image, and how two hosts differ in that."""

import difflib
import hashlib
import os
import re
import stat
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from compat.roles.catalog import Role

Snapshot = dict[str, list[str]]
"""By path: a line that gives the type, mode and owner, then the lines of text or a digest."""

NOT_COMPARED = {
    "/var/lib/aplomb": "Aplomb's ledger",
    "*/.cache": "it holds Aplomb's worker",
    "*/.ansible": "Ansible's staging folder",
    "*/__pycache__": "Python writes it when it runs",
    "/var/log/*": "logs hold times",
    "/var/cache/apt": "a cache",
    "/var/cache/ldconfig": "a cache of inode numbers",
    "/var/lib/systemd/random-seed": "random",
    "/var/tmp/systemd-private-*": "named after the boot",
    "/tmp/systemd-private-*": "named after the boot",
}
BACKUP_SUFFIX = re.compile(r"\.\d+\.\d{4}-\d\d-\d\d@[\d:]{8}~$")
LARGEST_TEXT = 1 << 20


def describe(path: Path) -> list[str]:
    try:
        found = path.lstat()
    except (FileNotFoundError, NotADirectoryError):
        return ["absent"]
    # An overlay marks a deleted file with a device.
    if stat.S_ISCHR(found.st_mode):
        return ["absent"]
    head = f"{stat.filemode(found.st_mode)} {found.st_uid}:{found.st_gid}"
    if stat.S_ISLNK(found.st_mode):
        return [head, os.readlink(path)]
    if not stat.S_ISREG(found.st_mode):
        return [head]
    content = path.read_bytes()
    if len(content) > LARGEST_TEXT or b"\0" in content or "/usr/" in str(path):
        return [head, hashlib.sha256(content).hexdigest()]
    return [head, *content.decode(errors="backslashreplace").split("\n")]


def names_under(layer: Path, folder: str = "") -> Iterator[str]:
    for entry in os.scandir(f"{layer}{folder}"):
        name = f"{folder}/{entry.name}"
        if not any(fnmatchcase(name, pattern) for pattern in NOT_COMPARED):
            yield name
            if entry.is_dir(follow_symlinks=False):
                yield from names_under(layer, name)


def take(layer: Path, image: Path) -> Snapshot:
    """`layer` is the upper folder of the host's overlay."""
    entries = ((name, describe(layer / name[1:])) for name in names_under(layer))
    return {name: lines for name, lines in entries if lines != describe(image / name[1:])}


def comparable(snapshot: Snapshot, role: Role) -> Snapshot:
    result: Snapshot = {}
    for name, lines in sorted(snapshot.items()):
        if any(fnmatchcase(name, pattern) for pattern in role.working):
            continue
        if any(fnmatchcase(name, pattern) for pattern in role.random):
            lines = lines[:1]
        for pattern in role.mask:
            name = re.sub(pattern, "<masked>", name)
            lines = [re.sub(pattern, "<masked>", line) for line in lines]
        result.setdefault(BACKUP_SUFFIX.sub(".<backup>", name), []).extend(lines)
    return result


def differences(expected: Snapshot, found: Snapshot, role: Role) -> list[str]:
    expected, found = comparable(expected, role), comparable(found, role)
    diffs = []
    for name in sorted(expected.keys() | found.keys()):
        sides = [side.get(name, ["as in the image"]) for side in (expected, found)]
        if sides[0] != sides[1]:
            lines = list(difflib.unified_diff(sides[0], sides[1], n=0, lineterm=""))[2:12]
            diffs.append("\n    ".join([name, *lines]))
    return diffs

"""The wheel, which holds the program as a script and no Python code."""

import base64
import hashlib
import re
import stat
import time
import zipfile
from pathlib import Path

from .commands import REPOSITORY, Failure, run
from .contents import LICENCES, VERSION, WORKSPACE, Contents, Packing, mode_of

# What a manylinux tag lets a program take for granted.
SYSTEM_LIBRARY = re.compile(r"(libc|libm|libdl|librt|libpthread|libgcc_s|ld-linux-[\w-]+)\.so\.\d")
# The oldest that pip knows for both architectures.
OLDEST_GLIBC_MINOR = 17
EARLIEST_ZIP_TIME = 315532800


def platform_tag(contents: Contents) -> str:
    needs = run("readelf", "--wide", "--dynamic", "--version-info", contents.program, env={"LC_ALL": "C"})
    for library in re.findall(r"Shared library: \[(.*)\]", needs):
        if not SYSTEM_LIBRARY.fullmatch(library):
            raise Failure(f"{contents.name} needs {library}, which a manylinux wheel cannot count on")
    # This version has a name, and no number.
    minors = re.findall(r"GLIBC_2\.(\d+)", needs.replace("GLIBC_ABI_DT_RELR", "GLIBC_2.36"))
    return f"manylinux_2_{max([OLDEST_GLIBC_MINOR, *map(int, minors)])}_{contents.architecture()}"


def metadata(contents: Contents) -> str:
    fields = [
        "Metadata-Version: 2.4",
        f"Name: {contents.name}",
        f"Version: {VERSION}",
        f"Summary: {contents.summary()}",
        f"License-Expression: {WORKSPACE['license']}",
        *(f"License-File: {name}" for name in LICENCES),
        "Description-Content-Type: text/markdown",
    ]
    return "\n".join([*fields, "", (REPOSITORY / "README.md").read_text()])


def record_line(name: str, content: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
    return f"{name},sha256={digest},{len(content)}\n"


def pack(contents: Contents, packing: Packing) -> Path:
    stem, tag = f"{contents.name}-{VERSION}", f"py3-none-{platform_tag(contents)}"
    info = f"{stem}.dist-info"
    entries = {}
    for name, path in contents.files().items():
        place = f"scripts/{path.name}" if path == contents.program else f"data/{name}"
        entries[f"{stem}.data/{place}"] = (path.read_bytes(), mode_of(name))
    texts = {f"licenses/{name}": (REPOSITORY / name).read_text() for name in LICENCES}
    texts["METADATA"] = metadata(contents)
    texts["WHEEL"] = f"Wheel-Version: 1.0\nGenerator: aplomb-release\nRoot-Is-Purelib: false\nTag: {tag}\n"
    entries |= {f"{info}/{name}": (text.encode(), 0o644) for name, text in texts.items()}
    record = "".join(record_line(name, content) for name, (content, _) in entries.items())
    entries[f"{info}/RECORD"] = (f"{record}{info}/RECORD,,\n".encode(), 0o644)

    wheel = packing.out / f"{stem}-{tag}.whl"
    method = zipfile.ZIP_DEFLATED if packing.level else zipfile.ZIP_STORED
    with zipfile.ZipFile(wheel, "w") as archive:
        for name, (content, mode) in entries.items():
            entry = zipfile.ZipInfo(name, time.gmtime(max(packing.epoch, EARLIEST_ZIP_TIME))[:6])
            entry.external_attr = (stat.S_IFREG | mode) << 16
            archive.writestr(entry, content, method, packing.level)
    return wheel

"""Builds the archive, the Debian packages and the wheel, with their SHA256SUMS."""

import argparse
import hashlib
import os
import sys
import tempfile
from pathlib import Path

from . import archive, debian, programs, trial, wheels
from .commands import REPOSITORY, Failure, run, say
from .contents import Packing, gather, require_workers


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/release", description=__doc__)
    add = parser.add_argument
    add("--out", type=Path, default=REPOSITORY / "dist", metavar="FOLDER", help="default: dist")
    add("--from", type=Path, dest="built", metavar="FOLDER", help="package the programs that are built there")
    add(
        "--workers",
        nargs="+",
        default=list(programs.ARCHITECTURES),
        metavar="ARCH",
        help="the workers that aplomb must hold; default: aarch64 x86_64",
    )
    add("--level", type=int, choices=range(10), default=9, metavar="0-9", help="of compression; default: 9")
    add(
        "--check",
        nargs="*",
        choices=list(trial.PARTS),
        metavar="PART",
        help=f"then, as root, try on a test host: {', '.join(trial.PARTS)}; default: all",
    )
    return parser.parse_args()


def source_time() -> int:
    given = os.environ.get("SOURCE_DATE_EPOCH") or run("git", "log", "-1", "--format=%ct").strip()
    if not given.isdecimal():
        raise Failure(f"SOURCE_DATE_EPOCH takes seconds since 1970, not {given!r}")
    return int(given)


def package(built: Path, packing: Packing) -> list[Path]:
    with tempfile.TemporaryDirectory(prefix="aplomb-release-") as name:
        scratch = Path(name)
        both = [gather(built / program, scratch) for program in programs.PROGRAMS]
        packing.out.mkdir(parents=True, exist_ok=True)
        packages = [debian.pack(contents, packing, scratch) for contents in both]
        return sorted([*packages, archive.pack(both, packing), wheels.pack(both[0], packing)])


def sum_line(path: Path) -> str:
    with path.open("rb") as content:
        return f"{hashlib.file_digest(content, 'sha256').hexdigest()}  {path.name}\n"


def main() -> None:
    options = read_options()
    if options.check is not None and os.geteuid() != 0:
        raise Failure("--check boots test hosts, which need root")
    # What is tried must be what the program itself holds.
    os.environ.pop("APLOMB_WORKERS", None)
    packing = Packing(options.out.resolve(), source_time(), options.level)
    built = options.built.resolve() if options.built else programs.build()
    require_workers(built / "aplomb", options.workers)
    files = package(built, packing)
    (packing.out / "SHA256SUMS").write_text("".join(map(sum_line, files)))
    print(*files, sep="\n", flush=True)
    if options.check is not None:
        trial.try_parts(options.check or list(trial.PARTS), files)


try:
    main()
except (Failure, OSError) as error:
    say(str(error))
    sys.exit(1)

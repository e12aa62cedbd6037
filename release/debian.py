"""A Debian package for each program."""

import hashlib
import os
from pathlib import Path

from .commands import REPOSITORY, run
from .contents import LICENCES, VERSION, WORKSPACE, Contents, Packing, files_under, gzipped, mode_of, write

AUTHORS = "The Aplomb authors"
ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
# Beyond the libraries, which `dpkg-shlibdeps` finds.
DEPENDS = {"aplomb": ["openssh-client (>= 1:8.7)"], "aplomb-server": ["init-system-helpers", "passwd"]}
FIELDS = {
    "aplomb": {"Recommends": "ca-certificates, git", "Suggests": "ansible-core, gnupg, restic"},
    "aplomb-server": {"Recommends": "ca-certificates", "Suggests": "nats-server, postgresql"},
}
DETAILS = {
    "aplomb": "It applies playbooks over SSH, says whether the repository and the machines\n"
    " agree, and keeps what it replaces. Hosts need no Python.",
    "aplomb-server": "The optional server of Aplomb. Its service stays off until it is enabled.",
}
UNIT_FOLDER = "usr/lib/systemd/system"
SCRIPTS = ("postinst", "prerm", "postrm")


def lay_out(contents: Contents, root: Path) -> None:
    for name, path in contents.files().items():
        # Debian's zsh looks here.
        place = root / "usr" / name.replace("zsh/site-functions", "zsh/vendor-completions")
        if path.suffix == ".service":
            place = root / UNIT_FOLDER / path.name
        if name.startswith("share/man/"):
            write(place.with_name(f"{place.name}.gz"), gzipped(path.read_bytes()))
        elif path.name not in LICENCES:
            place.parent.mkdir(parents=True, exist_ok=True)
            place.hardlink_to(path)
    apache = "The Apache licence is in /usr/share/common-licenses/Apache-2.0."
    notice = f"License: {WORKSPACE['license']}\n\n{apache}\n\n{(REPOSITORY / 'LICENSE-MIT').read_text()}"
    write(root / "usr/share/doc" / contents.name / "copyright", notice)


def library_packages(program: Path, scratch: Path) -> str:
    # It works only in a source package.
    write(scratch / "debian/control", "")
    return run("dpkg-shlibdeps", "-O", program, cwd=scratch).strip().removeprefix("shlibs:Depends=")


def control(contents: Contents, files: dict[str, Path], scratch: Path) -> str:
    fields = {
        "Package": contents.name,
        "Version": VERSION,
        "Architecture": ARCHITECTURES[contents.architecture()],
        "Maintainer": AUTHORS,
        "Installed-Size": sum(-(-path.stat().st_size // 1024) for path in files.values()),
        "Depends": ", ".join([library_packages(contents.program, scratch), *DEPENDS[contents.name]]),
        **FIELDS[contents.name],
        "Section": "admin",
        "Priority": "optional",
        "Description": f"{contents.summary()}\n {DETAILS[contents.name]}",
    }
    return "".join(f"{name}: {value}\n" for name, value in fields.items())


def pack(contents: Contents, packing: Packing, scratch: Path) -> Path:
    root = scratch / f"{contents.name}.deb"
    lay_out(contents, root)
    files = files_under(root)
    sums = [f"{hashlib.md5(path.read_bytes()).hexdigest()}  {name}\n" for name, path in files.items()]
    write(root / "DEBIAN/md5sums", "".join(sums))
    write(root / "DEBIAN/control", control(contents, files, scratch))
    if (root / UNIT_FOLDER).exists():
        for script in SCRIPTS:
            write(root / "DEBIAN" / script, (REPOSITORY / "release/maintainer-script").read_bytes())
    for path in [root, *root.rglob("*")]:
        path.chmod(0o755 if path.is_dir() or path.name in SCRIPTS else mode_of(str(path)))
        os.utime(path, (packing.epoch, packing.epoch))

    package = packing.out / f"{contents.name}_{VERSION}_{ARCHITECTURES[contents.architecture()]}.deb"
    # xz's levels above 6 only take more memory to unpack.
    compression = ["-Zxz", f"-z{min(packing.level, 6)}"] if packing.level else ["-Znone"]
    time = {"SOURCE_DATE_EPOCH": str(packing.epoch)}
    run("dpkg-deb", "--root-owner-group", *compression, "--build", root, package, env=time)
    return package

"""Debian packages that the hosts' image lacks. They are downloaded here, and installed only on hosts."""

from pathlib import Path

from compat.harness import output_of

KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
DEFAULT_MIRROR = "http://deb.debian.org/debian"


def apt_get(state: Path, image: Path, archives: Path, *arguments: str) -> None:
    """An apt-get that sees the image's packages as installed, and leaves this machine's state alone."""
    settings = {
        "Dir::State": state,
        "Dir::State::status": image / "var/lib/dpkg/status",
        "Dir::Cache": state,
        "Dir::Cache::archives": archives,
        "Dir::Etc::sourcelist": state / "sources.list",
        "Dir::Etc::sourceparts": "-",
        "APT::Sandbox::User": "root",
        "Debug::NoLocking": "true",
    }
    output_of("apt-get", "-qq", *(f"-o{name}={value}" for name, value in settings.items()), *arguments)


def read_lists(state: Path, image: Path) -> None:
    query = ["indextargets", "--format", "$(REPO_URI)", "Origin: Debian", "Label: Debian"]
    mirror = next(iter(output_of("apt-get", *query).split()), DEFAULT_MIRROR)
    release = (image / "etc/os-release").read_text().split("VERSION_CODENAME=")[1].split()[0]
    (state / "lists/partial").mkdir(parents=True, exist_ok=True)
    (state / "sources.list").write_text(f"deb [signed-by={KEYRING}] {mirror} {release} main\n")
    apt_get(state, image, state, "update", "--error-on=any")
    (state / "read").touch()


def local_source(packages: list[str], image: Path, scratch: Path) -> Path:
    """A flat apt repository that holds `packages` and what they need."""
    state, source = scratch / "apt", scratch / "packages" / "+".join(packages)
    if not (source / "Packages").exists():
        if not (state / "read").exists():
            read_lists(state, image)
        (source / "partial").mkdir(parents=True, exist_ok=True)
        apt_get(state, image, source, "install", "--download-only", "--no-install-recommends", *packages)
        (source / "Packages").write_text(output_of("dpkg-scanpackages", ".", cwd=source) + "\n")
    return source

"""Compiling the workers and the two programs."""

import os
import platform
import shutil
from pathlib import Path

from .commands import REPOSITORY, Failure, run, say
from .notices import NOTICES, notices

ARCHITECTURES = ("aarch64", "x86_64")
PROGRAMS = ("aplomb", "aplomb-server")
# The flags below differ from those of an ordinary build, whose work they would replace.
BUILD = REPOSITORY / "target/shipping"
CARGO_HOME = Path(os.environ.get("CARGO_HOME") or Path.home() / ".cargo")
SPARE_RUST = "1.94.0"


def build() -> Path:
    """The folder that holds the programs."""
    workers = BUILD / "workers"
    # All compilers are found first, so that a missing one costs no build.
    toolchains = {architecture: toolchain_for(architecture) for architecture in ARCHITECTURES}
    built = {name: build_worker(name, toolchain, "worker") for name, toolchain in toolchains.items()}
    workers.mkdir(exist_ok=True)
    for architecture, worker in built.items():
        shutil.copy2(worker, workers / f"aplomb-worker-{architecture}")
    # One at a time: together, each would get the features that the other asks of their libraries.
    for package in PROGRAMS:
        settings = {**compiler_settings(own_toolchain()), "APLOMB_WORKERS": str(workers)}
        run("cargo", "build", "--locked", "--release", "--package", package, env=settings, shown=True)
    for program in [*built.values(), *(BUILD / "release" / name for name in PROGRAMS)]:
        warn_of_local_paths(program)
    (BUILD / "release" / NOTICES).write_text(notices(target_of(platform.machine())))
    return BUILD / "release"


def build_worker(architecture: str, toolchain: Path, profile: str) -> Path:
    target = target_of(architecture)
    settings = compiler_settings(toolchain, "-Ctarget-feature=+crt-static")
    if architecture != platform.machine():
        settings[linker_variable(architecture)] = cross_linker(architecture)
    flags = ["--locked", "--package", "aplomb-worker", "--profile", profile, "--target", target]
    run(toolchain / "bin/cargo", "build", *flags, env=settings, shown=True)
    return BUILD / target / profile / "aplomb-worker"


def compiler_settings(toolchain: Path, *flags: str) -> dict[str, str]:
    """Panic messages name source files, which would show where the program was built."""
    # Of several that match a path, the last counts.
    renames = [f"{REPOSITORY}=/aplomb", f"{CARGO_HOME}=/cargo", f"{toolchain}=/rust"]
    return {
        "RUSTC": str(toolchain / "bin/rustc"),
        "CARGO_TARGET_DIR": str(BUILD),
        "CARGO_ENCODED_RUSTFLAGS": "\x1f".join([*flags, *(f"--remap-path-prefix={it}" for it in renames)]),
        "CFLAGS": f"-ffile-prefix-map={CARGO_HOME}=/cargo",
    }


def warn_of_local_paths(program: Path) -> None:
    content = program.read_bytes()
    for folder in (CARGO_HOME / "registry", BUILD, REPOSITORY / "crates"):
        if bytes(folder) in content:
            say(f"warning: {program} holds the path {folder}, so a build elsewhere will differ")


def target_of(architecture: str) -> str:
    return f"{architecture}-unknown-linux-gnu"


def linker_variable(architecture: str) -> str:
    return f"CARGO_TARGET_{target_of(architecture).upper().replace('-', '_')}_LINKER"


def cross_linker(architecture: str) -> str:
    linker = os.environ.get(linker_variable(architecture), f"{architecture}-linux-gnu-gcc")
    if not shutil.which(linker):
        package = f"gcc-{architecture.replace('_', '-')}-linux-gnu"
        raise Failure(f"the {architecture} worker needs {linker}: install {package} and what it recommends")
    return linker


def own_toolchain() -> Path:
    return Path(run("rustc", "--print", "sysroot").strip())


def toolchain_for(architecture: str) -> Path:
    """This machine's Rust if it has the target, and otherwise conda-forge's."""
    if architecture == platform.machine():
        return own_toolchain()
    cross_linker(architecture)
    target, spare = target_of(architecture), BUILD / f"rust-{SPARE_RUST}"
    for toolchain in (own_toolchain(), spare):
        if (toolchain / "lib/rustlib" / target / "lib").is_dir():
            return toolchain
    if not shutil.which("micromamba"):
        raise Failure(f"the {architecture} worker needs `rustup target add {target}`, or micromamba")
    say(f"Rust here lacks {target}, so conda-forge's goes into {spare}")
    packages = [f"rust={SPARE_RUST}", f"rust-std-{target}={SPARE_RUST}"]
    run("micromamba", "create", "--yes", "--prefix", spare, "--channel", "conda-forge", *packages)
    return spare

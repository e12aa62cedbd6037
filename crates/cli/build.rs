//! Builds the static workers and embeds them, so that `cargo install` alone gives a working tool.

use std::collections::btree_map::{BTreeMap, Entry};
use std::error::Error;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const WORKER: &str = "aplomb-worker";
const ARCHITECTURES: [&str; 2] = ["x86_64", "aarch64"];
/// Meant for the outer build: clippy, coverage, or this machine's own processor.
const OUTER_SETTINGS: [&str; 5] =
    ["RUSTC_WRAPPER", "RUSTC_WORKSPACE_WRAPPER", "CLIPPY_ARGS", "RUSTFLAGS", "CARGO_BUILD_RUSTFLAGS"];

fn main() -> Result<()> {
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let mut workers = prebuilt()?;
    if let Entry::Vacant(own) = workers.entry(env::var("CARGO_CFG_TARGET_ARCH")?) {
        own.insert(build(&env::var("TARGET")?, env::var("RUSTC_LINKER").ok(), &out)?);
    }
    for architecture in ARCHITECTURES {
        let target = format!("{architecture}-unknown-linux-gnu");
        if !workers.contains_key(architecture)
            && let Some(linker) = cross_linker(architecture, &target)
            && has_standard_library(&target)?
        {
            workers.insert(architecture.to_owned(), build(&target, Some(linker), &out)?);
        }
    }
    embed(&workers, &out)
}

/// The files named `aplomb-worker-ARCHITECTURE[.gz]` in `APLOMB_WORKERS`.
fn prebuilt() -> Result<BTreeMap<String, PathBuf>> {
    println!("cargo::rerun-if-env-changed=APLOMB_WORKERS");
    let Some(folder) = env::var_os("APLOMB_WORKERS").filter(|folder| !folder.is_empty()) else {
        return Ok(BTreeMap::new());
    };
    let folder = Path::new(&folder);
    watch(folder);
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let named = entries.filter_map(|entry| {
        let name = entry.file_name();
        let architecture = name.to_str()?.strip_prefix(WORKER)?.strip_prefix('-')?;
        Some((architecture.trim_end_matches(".gz").to_owned(), entry.path()))
    });
    let workers: BTreeMap<_, _> = named.collect();
    if workers.is_empty() || folder.is_relative() {
        return Err(format!(
            "APLOMB_WORKERS must be the absolute path of a folder with {WORKER}-ARCHITECTURE files"
        )
        .into());
    }
    Ok(workers)
}

fn linker_variable(target: &str) -> String {
    format!("CARGO_TARGET_{}_LINKER", target.to_uppercase().replace('-', "_"))
}

fn cross_linker(architecture: &str, target: &str) -> Option<String> {
    println!("cargo::rerun-if-env-changed={}", linker_variable(target));
    let linker =
        env::var(linker_variable(target)).unwrap_or_else(|_| format!("{architecture}-linux-gnu-gcc"));
    Command::new(&linker).arg("--version").output().is_ok().then_some(linker)
}

fn has_standard_library(target: &str) -> Result<bool> {
    let output =
        Command::new(env::var("RUSTC")?).args(["--print", "target-libdir", "--target", target]).output()?;
    Ok(Path::new(String::from_utf8(output.stdout)?.trim_end()).is_dir())
}

fn is_release() -> Result<bool> {
    Ok(env::var("PROFILE")? == "release")
}

fn build(target: &str, linker: Option<String>, out: &Path) -> Result<PathBuf> {
    let profile = if is_release()? { "worker" } else { "worker-dev" };
    // The outer build holds the lock on its own folder. This one is shared by its builds, checks and tests.
    let folder = out.ancestors().nth(3).ok_or("OUT_DIR is not in a target folder")?.join("worker");
    let mut cargo = Command::new(env::var("CARGO")?);
    cargo.args(["build", "--package", WORKER, "--profile", profile, "--target", target]);
    cargo.env("CARGO_TARGET_DIR", &folder).env("CARGO_BUILD_BUILD_DIR", &folder);
    cargo.env("CARGO_ENCODED_RUSTFLAGS", "-Ctarget-feature=+crt-static");
    cargo.envs(linker.map(|linker| (linker_variable(target), linker)));
    for setting in OUTER_SETTINGS {
        cargo.env_remove(setting);
    }
    if !cargo.stdout(Stdio::null()).status()?.success() {
        return Err(format!("cannot build {WORKER} for {target}, which needs a static C library").into());
    }
    let program = folder.join(target).join(profile).join(WORKER);
    watch_sources(&program)?;
    Ok(program)
}

/// Cargo lists a program's source files beside it, as a rule for make.
fn watch_sources(program: &Path) -> Result<()> {
    let rule = fs::read_to_string(program.with_extension("d"))?.replace("\\ ", "\0");
    for source in rule.split_whitespace().skip(1).map(|source| PathBuf::from(source.replace('\0', " "))) {
        if source.ends_with("src/lib.rs") || source.ends_with("src/main.rs") {
            source.ancestors().nth(2).inspect(|package| watch(&package.join("Cargo.toml")));
        }
        watch(&source);
    }
    watch(Path::new("../../Cargo.toml"));
    watch(Path::new("../../Cargo.lock"));
    Ok(())
}

fn watch(path: &Path) {
    println!("cargo::rerun-if-changed={}", path.display());
}

/// A release holds its workers as they travel. In a debug build, unpacking would slow every test's first contact.
fn stored_form(program: &Path) -> Result<Vec<u8>> {
    if !is_release()? || program.extension().is_some_and(|extension| extension == "gz") {
        return Ok(fs::read(program)?);
    }
    let gzip = Command::new("gzip").args(["-9", "-n"]).stdin(fs::File::open(program)?).output();
    let packed = gzip.map_err(|error| format!("cannot run gzip: {error}"))?;
    if !packed.status.success() {
        return Err(format!("gzip failed: {}", String::from_utf8_lossy(&packed.stderr)).into());
    }
    Ok(packed.stdout)
}

fn embed(workers: &BTreeMap<String, PathBuf>, out: &Path) -> Result<()> {
    let (mut id, mut list) = (blake3::Hasher::new(), String::new());
    for (architecture, path) in workers {
        // A copy, so that a later nested build cannot part the program from its id.
        let (program, copy) = (stored_form(path)?, out.join(architecture));
        id.update(architecture.as_bytes()).update(&program);
        fs::write(&copy, program)?;
        write!(list, "({architecture:?}, include_bytes!({copy:?})),")?;
    }
    let code = format!(
        "const BUILD_ID: &str = \"{}\";\nstatic PROGRAMS: &[(&str, &[u8])] = &[{list}];\n",
        id.finalize()
    );
    Ok(fs::write(out.join("workers.rs"), code)?)
}

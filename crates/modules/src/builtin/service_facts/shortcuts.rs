//! The usual answers of `service --status-all` and `systemctl list-unit-files`, each of which takes longer than the
//! rest of a converged run.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use crate::host::files::Kind;
use crate::host::units::{Scope, is_plain};
use crate::{Host, Result};

const SCRIPTS: &str = "/etc/init.d";
/// Hands the `status` of every script that uses the LSB functions to systemd.
const REDIRECTION: &str = "/lib/lsb/init-functions.d/40-systemd";
/// Where packages put their units.
const VENDOR: [&str; 2] = ["/lib/systemd/system", "/usr/lib/systemd/system"];
/// The rest of systemd's search path.
const LOCAL: [&str; 11] = [
    "/etc/systemd/system",
    "/etc/systemd/system.attached",
    "/etc/systemd/system.control",
    "/run/systemd/generator",
    "/run/systemd/generator.early",
    "/run/systemd/generator.late",
    "/run/systemd/system",
    "/run/systemd/system.attached",
    "/run/systemd/system.control",
    "/run/systemd/transient",
    "/usr/local/lib/systemd/system",
];

fn holds(content: &[u8], text: &str) -> bool {
    String::from_utf8_lossy(content).contains(text)
}

fn entries(folder: &Path, host: &mut Host) -> Vec<(String, PathBuf)> {
    let names = host.list(folder).unwrap_or_default().into_iter();
    names.map(|name| (name.to_string_lossy().into_owned(), folder.join(name))).collect()
}

/// Whether each init script's service runs, or `None` if some script would answer for itself.
pub fn redirected_scripts(host: &mut Host) -> Result<Option<Vec<(String, bool)>>> {
    if host.stat(Path::new(REDIRECTION))?.is_none() {
        return Ok(None);
    }
    let mut scripts = Vec::new();
    for (name, path) in entries(Path::new(SCRIPTS), host) {
        let Some(stat) = host.lstat(&path)? else { continue };
        let unit = format!("{}.service", name.strip_suffix(".sh").unwrap_or(&name));
        let is_redirected =
            |script: Vec<u8>| holds(&script, "/lsb/init-functions") || holds(&script, "/init-d-script");
        if name.starts_with('.') || (stat.kind == Kind::File && stat.mode & 0o111 == 0) {
            continue;
        } else if stat.kind != Kind::File
            || name.contains(".dpkg-")
            || !host.read(&path).is_ok_and(is_redirected)
        {
            return Ok(None);
        }
        host.foresee_unit(Scope::System, &unit);
        scripts.push((name, unit));
    }
    let mut answers = Vec::new();
    for (name, unit) in scripts {
        let unit = host.real_unit(Scope::System, &unit)?;
        let runs = matches!(unit.active_state.as_str(), "active" | "reloading");
        match unit.load_state.as_str() {
            "loaded" => answers.push((name, runs)),
            "masked" => answers.push((name, false)),
            _ => return Ok(None),
        }
    }
    Ok(Some(answers))
}

/// Each service that has a file, and whether that is plainly `static`: a package's own file that cannot be
/// enabled, and that nothing on the host overrides or links to. `None` where units live elsewhere.
pub fn service_files(host: &mut Host) -> Option<BTreeMap<String, bool>> {
    let (mut files, mut touched, mut seen) = (BTreeMap::new(), HashSet::new(), HashSet::new());
    for folder in VENDOR.iter().chain(&LOCAL) {
        let Ok(Some(stat)) = host.stat(Path::new(folder)) else { continue };
        let is_vendor = VENDOR.contains(folder);
        let listed = if seen.insert(stat.identity()) { entries(Path::new(folder), host) } else { Vec::new() };
        for (name, path) in listed {
            if name.ends_with(".service") {
                let is_static =
                    is_vendor && is_plain(&name) && !files.contains_key(&name) && is_bare(&path, host);
                files.insert(name.clone(), is_static);
            }
            if let Some(unit) = name.strip_suffix(".d") {
                touched.insert(unit.to_owned());
            } else if !is_vendor {
                for (link, path) in entries(&path, host).into_iter().chain([(name, path.clone())]) {
                    let target = host.read_link(&path).unwrap_or_default();
                    touched.extend(target.file_name().map(|name| name.to_string_lossy().into_owned()));
                    touched.insert(link);
                }
            }
        }
    }
    files.iter_mut().for_each(|(name, is_static)| *is_static &= !touched.contains(name));
    files.values().any(|is_static| *is_static).then_some(files)
}

fn is_bare(unit: &Path, host: &mut Host) -> bool {
    host.lstat(unit).is_ok_and(|stat| stat.is_some_and(|stat| stat.kind == Kind::File && stat.size > 0))
        && host.read(unit).is_ok_and(|content| !holds(&content, "[Install]"))
}

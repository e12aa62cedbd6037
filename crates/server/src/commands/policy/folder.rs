//! Policies as files, the way that `policy export` writes and `policy check` reads them.

use std::io::Read;
use std::path::{Path, PathBuf};

use aplomb_api::{Exception, PolicyFile, Share};
use aplomb_policy::Rules;
use aplomb_pytext::numbered::require_format;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::failure::{Failure, Result, cannot};
use crate::policies::{InForce, exceptions, files};

const FORMAT: u32 = 1;
const LARGEST_FILE: u64 = 256 << 20;
const NO_BASELINE: &str = "// The server has no baseline.\npermit (principal, action, resource);\n";

/// The file that `--exceptions` names.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Grants {
    format: u32,
    #[serde(default)]
    pub exceptions: Vec<Exception>,
    #[serde(default)]
    pub shares: Vec<Share>,
}

pub fn in_file<E: std::fmt::Display>(path: &Path) -> impl Fn(E) -> Failure {
    move |cause| Failure::invalid(format!("{}: {cause}", path.display()))
}

fn read(path: &Path) -> Result<String> {
    let (file, mut text) = (std::fs::File::open(path).map_err(cannot("read", path))?, String::new());
    if file.take(LARGEST_FILE).read_to_string(&mut text).map_err(cannot("read", path))? as u64 == LARGEST_FILE
    {
        return Err(in_file(path)(format!("it has {} MiB or more", LARGEST_FILE >> 20)));
    }
    Ok(text)
}

pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    serde_json::from_str(read(path)?.trim_start_matches('\u{feff}')).map_err(in_file(path))
}

/// Each is named by its path.
pub fn read_files(paths: &[PathBuf]) -> Result<Vec<PolicyFile>> {
    paths.iter().map(|path| Ok(PolicyFile { name: path.display().to_string(), text: read(path)? })).collect()
}

pub fn compile(folder: &Path) -> Result<Rules> {
    let entries = folder.read_dir().and_then(|all| all.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = entries.map_err(cannot("read", folder))?;
    paths.retain(|path| !path.file_name().unwrap_or_default().to_string_lossy().starts_with('.'));
    if let Some(inner) = paths.iter().find(|path| path.is_dir()) {
        return Err(in_file(inner)("a folder of policies cannot hold folders"));
    }
    paths.retain(|path| path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("cedar")));
    if paths.is_empty() {
        return Err(in_file(folder)("it holds no *.cedar file"));
    }
    paths.sort();
    Rules::compile(&read_files(&paths)?).map_err(Failure::invalid)
}

impl Grants {
    pub fn read(path: &Path) -> Result<Grants> {
        let grants: Grants = read_json(path)?;
        require_format(grants.format.into(), FORMAT).map_err(|why| in_file(path)(format!("it {why}")))?;
        grants.exceptions.iter().try_for_each(exceptions::require_valid).map_err(in_file(path))?;
        grants.shares.iter().try_for_each(crate::shares::require_valid).map_err(in_file(path))?;
        Ok(grants)
    }
}

/// Gives the flags with which `policy check` reads it.
pub fn export(
    folder: &Path,
    InForce { mut baseline, policies, exceptions, shares }: InForce,
) -> Result<String> {
    if folder.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
        return Err(in_file(folder)("it is not empty, and what is left of an older export would count"));
    }
    if baseline.is_empty() {
        baseline.push(PolicyFile { name: "none".to_owned(), text: NO_BASELINE.to_owned() });
    }
    let write = |path: &Path, text: &str| std::fs::write(path, text).map_err(cannot("write", path));
    let mut flags = String::new();
    for (name, set) in
        [("baseline", baseline), ("policies", policies)].iter().filter(|(_, set)| !set.is_empty())
    {
        let inner = folder.join(name);
        std::fs::create_dir_all(&inner).map_err(cannot("create", &inner))?;
        for file in set {
            files::require_file_name(&file.name)?;
            write(&inner.join(format!("{}.cedar", file.name)), &file.text)?;
        }
        flags += &format!("--{name} {} ", inner.display());
    }
    let path = folder.join("exceptions.json");
    write(&path, &format!("{:#}\n", serde_json::json!(Grants { format: FORMAT, exceptions, shares })))?;
    Ok(format!("{flags}--exceptions {}", path.display()))
}

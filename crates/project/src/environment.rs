//! The process environment, which the caller hands in.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use aplomb_pytext::path;
use aplomb_template::{Dict, Value};

#[derive(Clone, Default)]
pub struct Environment {
    pub vars: BTreeMap<String, String>,
    pub cwd: PathBuf,
}

impl Environment {
    pub fn home(&self) -> PathBuf {
        self.vars.get("HOME").map_or("/", String::as_str).into()
    }

    /// Where the controller keeps what it remembers between runs.
    pub fn controller_state(&self) -> PathBuf {
        let state = self.vars.get("XDG_STATE_HOME").filter(|folder| folder.starts_with('/'));
        state.map_or_else(|| self.home().join(".local/state"), PathBuf::from).join("aplomb-controller")
    }

    /// One term of the `env` lookup.
    pub fn look_up(&self, name: &Value, options: &Dict) -> aplomb_template::Result<Value> {
        match self.vars.get(name.to_string().split_whitespace().next().unwrap_or_default()) {
            Some(value) => Ok(value.as_str().into()),
            None => options.get("default").map_or(Ok("".into()), |default| default.fully_defined().cloned()),
        }
    }

    /// Replaces `$NAME`, `${NAME}` and a leading `~`. A relative path stays relative.
    pub fn expand(&self, path: &str) -> PathBuf {
        let path = PathBuf::from(path::expand_variables(path, |name| self.vars.get(name)));
        match path.strip_prefix("~") {
            Ok(rest) => self.home().components().chain(rest.components()).collect(),
            Err(_) => path,
        }
    }

    /// The expanded, absolute and normalised form of a path that the user gave. Links are not followed.
    pub fn absolute(&self, path: &str) -> PathBuf {
        self.absolute_from(&self.cwd, path)
    }

    pub(crate) fn absolute_from(&self, base: &Path, path: &str) -> PathBuf {
        let joined = base.join(self.expand(path));
        joined.to_str().map(|text| path::normalize(text).into()).unwrap_or(joined)
    }

    /// A command that sees this environment and no other.
    pub(crate) fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(&self.vars).current_dir(&self.cwd);
        command
    }
}

/// Whether a file is to be run instead of read. Its mode alone does not say:
/// on a folder shared from Windows every file is executable.
pub(crate) fn is_program(path: &Path) -> bool {
    let mut start = [0; 4];
    path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
        && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && matches!(&start, [b'#', b'!', ..] | b"\x7fELF")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn makes_paths_absolute() {
        let vars = [("HOME", "/home/me"), ("SITE", "lab")].map(|(name, value)| (name.into(), value.into()));
        let environment = Environment { vars: vars.into(), cwd: "/srv/repo".into() };
        for (path, expected) in [
            ("~", "/home/me"),
            ("~/a b", "/home/me/a b"),
            ("./$SITE/../${SITE}s/", "/srv/repo/labs"),
            ("/$UNSET/~", "/$UNSET/~"),
        ] {
            assert_eq!(environment.absolute(path).to_str(), Some(expected));
        }
    }
}

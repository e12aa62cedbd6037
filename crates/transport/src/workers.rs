//! The static workers that can be sent to hosts.

use std::io;
use std::path::Path;

use aplomb_protocol::Digest;

use crate::Error;

const FILE_PREFIX: &str = "aplomb-worker-";
const ID_LETTERS: usize = 20;

#[derive(Clone)]
pub struct Workers {
    build_id: String,
    /// By architecture as `uname -m` prints it. A later one replaces an earlier one.
    programs: Vec<(String, &'static [u8])>,
    /// Why a folder of workers could not be used. It fails every connection, rather than be passed over.
    problem: Option<Error>,
}

impl Workers {
    /// `build_id` changes whenever one of the programs does. Only its first letters and digits count.
    pub fn new(build_id: &str, programs: &[(&str, &'static [u8])]) -> Workers {
        let programs = programs.iter().map(|&(architecture, program)| (architecture.to_owned(), program));
        Workers { build_id: shorten(build_id), programs: programs.collect(), problem: None }
    }

    /// Adds the folder's files named `aplomb-worker-ARCHITECTURE`, in place of those for the same architectures.
    pub fn with_folder(mut self, folder: &Path) -> Workers {
        if let Err(error) = self.read_folder(folder) {
            let message = format!("Cannot use the workers in {}: {error}", folder.display());
            self.problem = Some(Error::new(message).with_hint("Correct or unset APLOMB_WORKERS."));
        }
        self
    }

    fn read_folder(&mut self, folder: &Path) -> io::Result<()> {
        let mut found = Vec::new();
        for entry in folder.read_dir()? {
            let entry = entry?;
            if let Some(architecture) = entry.file_name().to_string_lossy().strip_prefix(FILE_PREFIX) {
                found.push((architecture.to_owned(), &*std::fs::read(entry.path())?.leak()));
            }
        }
        if found.is_empty() {
            return Err(io::Error::other(format!("no file there is named {FILE_PREFIX}ARCHITECTURE")));
        }
        found.sort();
        let parts: String =
            found.iter().map(|(name, program)| format!(" {name} {}", Digest::of(program))).collect();
        self.build_id = shorten(&Digest::of(format!("{}{parts}", self.build_id).as_bytes()).to_string());
        self.programs.extend(found);
        Ok(())
    }

    pub(crate) fn build_id(&self) -> Result<&str, Error> {
        self.problem.clone().map_or(Ok(&self.build_id), Err)
    }

    pub(crate) fn program_for(&self, system: &str, architecture: &str) -> Result<&'static [u8], Error> {
        let platform = aplomb_protocol::words::printable(&format!("{system:.40} on {architecture:.40}"));
        let error = Error::new(format!("This build of Aplomb has no worker for {platform}"));
        if system != "Linux" {
            return Err(error.with_hint("Only Linux hosts are supported."));
        }
        let found = self.programs.iter().rfind(|(name, _)| name == architecture);
        found.map(|&(_, program)| program).ok_or_else(|| {
            error.with_hint(format!(
                "Build one with `RUSTFLAGS=-Ctarget-feature=+crt-static cargo build -p aplomb-worker --profile \
                 worker --target TARGET`, copy it to DIR/{FILE_PREFIX}$(uname -m) as the host spells that, and set \
                 APLOMB_WORKERS=DIR."
            ))
        })
    }
}

/// The id becomes part of a shell script and of a file name.
fn shorten(build_id: &str) -> String {
    build_id.chars().filter(char::is_ascii_alphanumeric).take(ID_LETTERS).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn built_in() -> Workers {
        Workers::new("a-1'", &[("x86_64", b"x86"), ("aarch64", b"arm")])
    }

    #[test]
    fn a_folder_adds_and_replaces_workers() {
        let folder = tempfile::tempdir().unwrap();
        for name in ["aplomb-worker-aarch64", "aplomb-worker-riscv64", "README"] {
            std::fs::write(folder.path().join(name), name).unwrap();
        }
        let workers = built_in().with_folder(folder.path());
        let cases =
            [("x86_64", "x86"), ("aarch64", "aplomb-worker-aarch64"), ("riscv64", "aplomb-worker-riscv64")];
        for (architecture, program) in cases {
            assert_eq!(workers.program_for("Linux", architecture), Ok(program.as_bytes()));
        }
        assert_eq!(built_in().build_id(), Ok("a1"));
        assert_eq!(workers.build_id().unwrap().len(), ID_LETTERS);
    }

    #[test]
    fn what_is_missing_is_named() {
        let empty = tempfile::tempdir().unwrap();
        let cases = [
            (built_in().program_for("Linux", "s390x").unwrap_err(), "Linux on s390x", "APLOMB_WORKERS=DIR"),
            (built_in().program_for("Darwin", "x86_64").unwrap_err(), "Darwin on x86_64", "Only Linux"),
            (built_in().with_folder(empty.path()).build_id().unwrap_err(), "no file there", "APLOMB_WORKERS"),
        ];
        for (error, message, hint) in cases {
            assert!(
                error.message.contains(message) && error.hint.as_ref().unwrap().contains(hint),
                "{error:?}"
            );
        }
    }
}

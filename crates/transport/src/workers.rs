//! The static workers that can be sent to hosts.

use std::io::{self, Read};
use std::path::Path;
use std::sync::OnceLock;

use aplomb_protocol::Digest;
use flate2::bufread::GzDecoder;

use crate::Error;

const FILE_PREFIX: &str = "aplomb-worker-";
const ID_LETTERS: usize = 20;
const GZIP_MAGIC: &[u8] = b"\x1f\x8b";

/// One worker, plain or as gzip's data.
#[derive(Clone, Debug)]
pub(crate) struct Program {
    /// As `uname -m` prints it.
    architecture: String,
    stored: &'static [u8],
    /// Made once, for all hosts that lack gzip.
    unpacked: OnceLock<Result<&'static [u8], Error>>,
}

impl Program {
    fn new(architecture: &str, stored: &'static [u8]) -> Program {
        Program { architecture: architecture.to_owned(), stored, unpacked: OnceLock::new() }
    }

    /// The line of sizes that the bootstrap script reads, and what follows it.
    pub(crate) fn upload(&self, has_gzip: bool) -> Result<(String, &'static [u8]), Error> {
        let plain = |bytes: &'static [u8]| (format!("{}\n", bytes.len()), bytes);
        // gzip's data ends with the size of its content.
        match self.stored.strip_prefix(GZIP_MAGIC).and_then(<[u8]>::last_chunk) {
            None => Ok(plain(self.stored)),
            Some(&size) if has_gzip => {
                Ok((format!("{} {}\n", u32::from_le_bytes(size), self.stored.len()), self.stored))
            }
            Some(_) => self.unpacked.get_or_init(|| self.unpack()).clone().map(plain),
        }
    }

    fn unpack(&self) -> Result<&'static [u8], Error> {
        let mut plain = Vec::new();
        match GzDecoder::new(self.stored).read_to_end(&mut plain) {
            Ok(_) => Ok(plain.leak()),
            Err(error) => {
                Err(Error::new(format!("Cannot unpack the worker for {}: {error}", self.architecture)))
            }
        }
    }
}

#[derive(Clone)]
pub struct Workers {
    build_id: String,
    /// A later one replaces an earlier one of its architecture.
    programs: Vec<Program>,
    /// Why a folder of workers could not be used. It fails every connection, rather than be passed over.
    problem: Option<Error>,
}

impl Workers {
    /// `build_id` changes whenever one of the programs does. Only its first letters and digits count.
    pub fn new(build_id: &str, programs: &[(&str, &'static [u8])]) -> Workers {
        let programs = programs.iter().map(|&(architecture, program)| Program::new(architecture, program));
        Workers { build_id: shorten(build_id), programs: programs.collect(), problem: None }
    }

    /// Adds the folder's files named `aplomb-worker-ARCHITECTURE[.gz]`, in place of those for the same architectures.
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
                found.push((
                    architecture.trim_end_matches(".gz").to_owned(),
                    &*std::fs::read(entry.path())?.leak(),
                ));
            }
        }
        if found.is_empty() {
            return Err(io::Error::other(format!("no file there is named {FILE_PREFIX}ARCHITECTURE")));
        }
        found.sort();
        let parts: String =
            found.iter().map(|(name, program)| format!(" {name} {}", Digest::of(program))).collect();
        self.build_id = shorten(&Digest::of(format!("{}{parts}", self.build_id).as_bytes()).to_string());
        self.programs.extend(found.iter().map(|(name, program)| Program::new(name, program)));
        Ok(())
    }

    pub(crate) fn build_id(&self) -> Result<&str, Error> {
        self.problem.clone().map_or(Ok(&self.build_id), Err)
    }

    pub(crate) fn program_for(&self, system: &str, architecture: &str) -> Result<&Program, Error> {
        let platform = aplomb_protocol::words::printable(&format!("{system:.40} on {architecture:.40}"));
        let error = Error::new(format!("This build of Aplomb has no worker for {platform}"));
        if system != "Linux" {
            return Err(error.with_hint("Only Linux hosts are supported."));
        }
        self.programs.iter().rfind(|program| program.architecture == architecture).ok_or_else(|| {
            error.with_hint(format!(
                "Build one with `RUSTFLAGS=-Ctarget-feature=+crt-static cargo build -p aplomb-worker --profile \
                 worker --target TARGET`, with that target's C compiler in CARGO_TARGET_<TARGET>_LINKER. Copy it \
                 to DIR/{FILE_PREFIX}$(uname -m) as the host spells that, and set APLOMB_WORKERS=DIR."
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
        for name in ["aplomb-worker-aarch64", "aplomb-worker-riscv64.gz", "README"] {
            std::fs::write(folder.path().join(name), name).unwrap();
        }
        let workers = built_in().with_folder(folder.path());
        let cases = [
            ("x86_64", "x86"),
            ("aarch64", "aplomb-worker-aarch64"),
            ("riscv64", "aplomb-worker-riscv64.gz"),
        ];
        for (architecture, program) in cases {
            assert_eq!(workers.program_for("Linux", architecture).unwrap().stored, program.as_bytes());
        }
        assert_eq!(built_in().build_id(), Ok("a1"));
        assert_eq!(workers.build_id().unwrap().len(), ID_LETTERS);
    }

    #[test]
    fn a_packed_worker_is_unpacked_only_for_a_host_without_gzip() {
        let mut packed = Vec::new();
        flate2::read::GzEncoder::new(&b"program"[..], Default::default()).read_to_end(&mut packed).unwrap();
        let (plain, packed): (&[u8], &[u8]) = (b"program", packed.leak());
        let cases = [
            (plain, true, "7\n".to_owned(), plain),
            (packed, false, "7\n".to_owned(), plain),
            (packed, true, format!("7 {}\n", packed.len()), packed),
        ];
        for (stored, has_gzip, sizes, sent) in cases {
            assert_eq!(Program::new("x86_64", stored).upload(has_gzip), Ok((sizes, sent)));
        }
        let cut = Program::new("x86_64", &packed[..15]).upload(false).unwrap_err();
        assert!(cut.message.starts_with("Cannot unpack the worker for x86_64"), "{cut:?}");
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

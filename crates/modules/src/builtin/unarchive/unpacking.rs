//! Unpacking an archive into a private folder, with the host's `tar` or `unzip`.

use std::io::Read;
use std::path::{Component, Path, PathBuf};

use aplomb_protocol::{Fields, fields};

use super::Args;
use crate::host::process::{Command, Output};
use crate::{Failure, Host, Result};

/// The options of `tar` that only choose, rename or decode members. Any other could reach beyond the folder.
const TAR_OPTIONS: [&str; 36] = [
    "--anchored",
    "--bzip2",
    "--delay-directory-restore",
    "--exclude",
    "--exclude-vcs",
    "--gunzip",
    "--gzip",
    "--ignore-case",
    "--ignore-zeros",
    "--lzip",
    "--lzma",
    "--no-anchored",
    "--no-same-owner",
    "--no-same-permissions",
    "--no-wildcards",
    "--no-wildcards-match-slash",
    "--numeric-owner",
    "--overwrite",
    "--preserve-permissions",
    "--same-owner",
    "--same-permissions",
    "--show-stored-names",
    "--show-transformed-names",
    "--strip-components",
    "--touch",
    "--transform",
    "--warning",
    "--wildcards",
    "--wildcards-match-slash",
    "--xform",
    "--xz",
    "--zstd",
    "--owner",
    "--group",
    KEEP_FOLDERS,
    KEEP_FILES,
];
pub const KEEP_FOLDERS: &str = "--no-overwrite-dir";
pub const KEEP_FILES: &str = "--skip-old-files";
/// The same for single letters, of `tar` and of `unzip`.
const TAR_LETTERS: &str = "Jjmopz";
const ZIP_LETTERS: &str = "CLaboqjx";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Zip,
    Tgz,
    /// Plain, or compressed in another way that `tar` knows.
    Tar,
}

pub struct Unpacked {
    /// The folder that stands for `dest`.
    pub root: PathBuf,
    /// As the archive names its members.
    pub names: Vec<String>,
    pub results: Fields,
}

impl Format {
    pub fn of(archive: &Path, host: &mut Host) -> Result<Format> {
        let mut start = Vec::new();
        host.scan(archive, |reader| reader.take(4).read_to_end(&mut start))?;
        Ok(match start[..] {
            [] => {
                return Err(Failure::new(format!(
                    "Invalid archive '{}', the file is 0 bytes",
                    archive.display()
                )));
            }
            [b'P', b'K', 3 | 5, 4 | 6] => Format::Zip,
            [0x1f, 0x8b, ..] => Format::Tgz,
            _ => Format::Tar,
        })
    }

    pub fn handler(self) -> &'static str {
        match self {
            Format::Zip => "ZipArchive",
            Format::Tgz => "TgzArchive",
            Format::Tar => "TarArchive",
        }
    }

    pub(super) fn allows(self, word: &str) -> bool {
        match word.split('=').next().unwrap_or(word) {
            // `tar` takes any start of an option's name that is not ambiguous.
            long if long.starts_with("--") => {
                self != Format::Zip
                    && long.len() > 3
                    && TAR_OPTIONS.iter().any(|known| known.starts_with(long))
            }
            _ => word.strip_prefix('-').is_none_or(|letters| {
                letters.chars().all(|letter| {
                    if self == Format::Zip { ZIP_LETTERS } else { TAR_LETTERS }.contains(letter)
                })
            }),
        }
    }

    pub fn unpack(self, args: &Args, archive: &Path, scratch: &Path, host: &mut Host) -> Result<Unpacked> {
        if let Some(word) = args.extra_opts.iter().find(|word| !self.allows(word)) {
            return Err(Failure::new(format!(
                "extra_opts: `{word}` is not supported. Only options that choose, rename or decode members are."
            )));
        }
        let root = scratch.join("members");
        std::fs::create_dir(&root).map_err(Failure::cannot("create", &root))?;
        let archive = std::path::absolute(archive).map_err(Failure::cannot("find", archive))?;
        let [list, extract] = match self {
            Format::Zip => zip_commands(args, &archive.to_string_lossy(), host)?,
            _ => tar_commands(args, &archive.to_string_lossy(), host)?,
        };
        let run = |command: &Command, host: &mut Host| {
            let command = Command { folder: Some(root.clone()), ..command.clone() };
            checked(host.run(&command.env("LC_ALL", "C.UTF-8"))?, args)
        };
        // Options can rename members, so then the names are checked first. Only a listing shows those stripped away.
        let listing =
            (self == Format::Zip || !args.extra_opts.is_empty()).then(|| run(&list, host)).transpose()?;
        let listed = listing.map(|listing| names(&listing.stdout, args)).transpose()?;
        let Output { rc, stdout, stderr } = run(&extract, host)?;
        let names = listed.map_or_else(|| names(&stdout, args), Ok)?;
        let results = fields! { "cmd" => extract.argv, "rc" => rc, "out" => "", "err" => stderr };
        Ok(Unpacked { root, names, results })
    }
}

fn tar_commands(args: &Args, archive: &str, host: &Host) -> Result<[Command; 2]> {
    let tar = host.tool("gtar").or_else(|_| host.tool("tar"))?.env("TAR_OPTIONS", "");
    Ok([&["--list"][..], &["--extract", "--verbose"]].map(|mode| {
        (tar.clone().args(mode.iter().copied()))
            .args(["--force-local", "--quoting-style=literal", "--show-transformed-names", "--file", archive])
            .args(args.exclude.iter().map(|pattern| format!("--exclude={pattern}")))
            .args(args.extra_opts.iter().filter(|word| ![KEEP_FILES, KEEP_FOLDERS].contains(&word.as_str())))
            .args(["--"])
            .args(&args.include)
    }))
}

fn zip_commands(args: &Args, archive: &str, host: &Host) -> Result<[Command; 2]> {
    let unzip = ["UNZIP", "UNZIPOPT", "ZIPINFO", "ZIPINFOOPT"]
        .iter()
        .fold(host.tool("unzip")?, |unzip, name| unzip.env(name, ""));
    // `unzip` has no `--`, and takes an archive's name for a pattern too.
    let plain = |pattern: &String| {
        pattern.strip_prefix('-').map_or_else(|| pattern.clone(), |rest| format!("[-]{rest}"))
    };
    let chosen = |command: Command| {
        (command.args([aplomb_pytext::wildcard::escape(archive)]).args(args.include.iter().map(plain)))
            .args((!args.exclude.is_empty()).then_some("-x"))
            .args(args.exclude.iter().map(plain))
    };
    Ok([chosen(unzip.clone().args(["-Z1"])), chosen(unzip.args(["-oq"]).args(&args.extra_opts))])
}

fn checked(output: Output, args: &Args) -> Result<Output> {
    if output.rc == 0 {
        return Ok(output);
    }
    let said = if output.stderr.trim().is_empty() { &output.stdout } else { &output.stderr };
    Err(Failure::new(format!(
        "failed to unpack {} to {}: {}",
        args.shown_source(),
        args.dest.display(),
        said.trim()
    )))
}

fn names(listing: &str, args: &Args) -> Result<Vec<String>> {
    let renames = args.extra_opts.iter().any(|word| word.starts_with("--tr") || word.starts_with("--xf"));
    let leaves = |name: &&str| {
        Path::new(name)
            .components()
            .any(|part| part == Component::ParentDir || (renames && part == Component::RootDir))
    };
    match listing.lines().find(leaves) {
        Some(name) => Err(Failure::new(format!(
            "refusing to unpack {}: `{name}` leads out of dest",
            args.shown_source()
        ))),
        None => Ok(listing.lines().map(|name| name.trim_start_matches('/').to_owned()).collect()),
    }
}

//! Mounting and unmounting.

use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use crate::{Failure, Host, Result};

#[derive(Clone, Debug, PartialEq)]
pub struct Mounting {
    pub path: PathBuf,
    pub action: MountAction,
}

#[derive(Clone, Debug, PartialEq)]
pub enum MountAction {
    /// `made` are the folders that were made for it, which go again if it fails.
    Mount {
        table: Table,
        made: Vec<PathBuf>,
    },
    /// With `or_cycle`, what cannot be remounted is unmounted and mounted.
    Remount {
        table: Table,
        options: Option<String>,
        or_cycle: bool,
    },
    Unmount,
    /// Fails unless the folder is empty.
    RemovePoint,
}

/// Where `mount` finds the source, type and options.
#[derive(Clone, Debug, PartialEq)]
pub enum Table {
    File(PathBuf),
    /// In a private file of its own, so that `fstab` gets only an entry that has worked.
    Entry(String),
}

impl Mounting {
    pub(super) fn apply(&self, host: &mut Host) -> Result<()> {
        match &self.action {
            MountAction::Mount { table, made } => self.mount(table, None, host).inspect_err(|_| {
                // The failure to mount is the one to report.
                made.iter().rev().for_each(|folder| _ = std::fs::remove_dir(folder));
            }),
            MountAction::Remount { table, options, or_cycle } => {
                let options = options.as_ref().map_or("remount".to_owned(), |more| format!("remount,{more}"));
                match self.mount(table, Some(&options), host) {
                    Err(_) if *or_cycle => self.unmount(host).and_then(|()| self.mount(table, None, host)),
                    done => done,
                }
            }
            MountAction::Unmount => self.unmount(host),
            MountAction::RemovePoint => match std::fs::remove_dir(&self.path) {
                Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
                removed => removed.map_err(Failure::cannot("remove the mount point", &self.path)),
            },
        }
    }

    fn mount(&self, table: &Table, options: Option<&str>, host: &mut Host) -> Result<()> {
        let private;
        let table: &Path = match table {
            Table::File(path) => path,
            Table::Entry(line) => {
                let staged = tempfile::NamedTempFile::new()
                    .and_then(|mut file| writeln!(file, "{line}").map(|()| file));
                private = staged.map_err(Failure::cannot("write in", std::env::temp_dir()))?;
                private.path()
            }
        };
        let table = table.to_string_lossy();
        let mut flags = vec!["-T", &table];
        flags.extend(options.into_iter().flat_map(|options| ["-o", options]));
        self.run("mount", &flags, host)
    }

    fn unmount(&self, host: &mut Host) -> Result<()> {
        self.run("umount", &[], host)
    }

    fn run(&self, tool: &str, flags: &[&str], host: &mut Host) -> Result<()> {
        let command = host.tool(tool)?.args(flags.iter().copied()).args(["--", &self.path.to_string_lossy()]);
        let output = host.run(&command)?;
        if output.rc != 0 {
            let action = if tool == "mount" { "mount" } else { "unmount" };
            return Err(Failure::cannot(action, &self.path)((output.stdout + &output.stderr).trim()));
        }
        Ok(())
    }
}

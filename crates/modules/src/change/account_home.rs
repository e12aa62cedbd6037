//! What the account tools do not make: a lost home folder, and an SSH key.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::{DirBuilderExt, lchown, symlink};
use std::path::Path;

use super::account::Key;
use super::file::{Content, FileAction, FileChange};
use crate::files::{Account, Attributes, Mode};
use crate::host::accounts::User;
use crate::host::files::{folder_of, umask};
use crate::host::process::Command;
use crate::{Failure, Host, Result};

pub(crate) const SKELETON: &str = "/etc/skel";

pub(super) fn make_home(name: &str, skeleton: Option<&Path>, host: &mut Host) -> Result<()> {
    let user = existing_user(name, host)?;
    let (home, skeleton) = (&user.home, skeleton.unwrap_or(Path::new(SKELETON)));
    let has_skeleton = host.stat(skeleton)?.is_some();
    let fill = || {
        fs::create_dir_all(folder_of(home))?;
        // Closed until it is full, so that the user cannot steer the copy with a link.
        DirBuilder::new().mode(0o700).create(home)?;
        if has_skeleton { copy_entries(skeleton, home, &user) } else { Ok(()) }
    };
    fill().map_err(Failure::cannot("create the home directory", home))?;
    let mode = host.home_mode().unwrap_or(0o777 & !umask());
    FileChange::new(home, None, FileAction::SetAttributes).with(owned_by(&user, mode)).apply(host).map(drop)
}

fn copy_entries(from: &Path, to: &Path, user: &User) -> io::Result<()> {
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let (source, copy, metadata) = (entry.path(), to.join(entry.file_name()), entry.metadata()?);
        if metadata.is_dir() {
            fs::create_dir(&copy)?;
            copy_entries(&source, &copy, user)?;
            fs::set_permissions(&copy, metadata.permissions())?;
        } else if metadata.is_symlink() {
            symlink(fs::read_link(&source)?, &copy)?;
        } else {
            fs::copy(&source, &copy)?;
        }
        lchown(&copy, Some(user.uid), Some(user.gid))?;
    }
    Ok(())
}

pub(super) fn generate_key(name: &str, key: &Key, host: &mut Host) -> Result<()> {
    let user = existing_user(name, host)?;
    let refusal = |message: String, rc: i32| Failure::new(message).with("name", name).with("rc", rc);
    if key.file.is_relative() && host.stat(&user.home)?.is_none() {
        return Err(refusal(format!("User {name} home directory does not exist"), 1));
    }
    let [private, public] = key.files(&user);
    // A new user may have moved into an old home.
    if !key.replace && (host.lstat(&private)?.is_some() || host.lstat(&public)?.is_some()) {
        return Ok(());
    }
    // Made aside, so that a failure costs no old key.
    let aside =
        tempfile::tempdir().map_err(Failure::cannot("create a directory in", std::env::temp_dir()))?;
    let made = aside.path().join("key");
    let command = key_command(key, &made, host)?;
    let output = host.run(&command)?;
    if output.rc != 0 {
        return Err(refusal(output.stderr, output.rc));
    }
    let folder = folder_of(&private);
    if host.stat(folder)?.is_none() {
        FileChange::new(folder, None, FileAction::MakeFolder).with(owned_by(&user, 0o700)).apply(host)?;
    }
    for (source, path, mode) in [(made.with_extension("pub"), public, 0o644), (made, private, 0o600)] {
        FileChange::new(path, None, Content::File(source)).with(owned_by(&user, mode)).apply(host)?;
    }
    Ok(())
}

fn key_command(key: &Key, file: &Path, host: &mut Host) -> Result<Command> {
    let comment = key.comment.clone().unwrap_or_else(|| {
        format!("ansible-generated on {}", rustix::system::uname().nodename().to_string_lossy())
    });
    let mut command =
        host.tool("ssh-keygen")?.args(["-t", &key.kind, "-C", &comment, "-f", &file.to_string_lossy()]);
    if let Some(bits) = key.bits.filter(|bits| *bits > 0) {
        command = command.args(["-b", &bits.to_string()]);
    }
    let passphrase = &key.passphrase.0;
    if passphrase.is_empty() {
        return Ok(command.args(["-N", ""]));
    }
    // Every user can read a command line. With no terminal to ask, it reads its input.
    let detached = host.tool("setsid")?.args(["-w"]).args(command.argv).env("SSH_ASKPASS_REQUIRE", "never");
    Ok(Command { stdin: Some(format!("{passphrase}\n{passphrase}\n").into_bytes()), ..detached })
}

pub(crate) fn existing_user(name: &str, host: &mut Host) -> Result<User> {
    host.user(name).ok_or_else(|| Failure::new(format!("User {name} does not exist")))
}

pub(crate) fn owned_by(user: &User, mode: u32) -> Attributes {
    Attributes {
        mode: Some(Mode::Bits(mode)),
        owner: Some(Account::numbered(user.uid)),
        group: Some(Account::numbered(user.gid)),
        ..Attributes::default()
    }
}

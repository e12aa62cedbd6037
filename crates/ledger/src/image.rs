//! A file as history holds it: a resource's state, with numbers for its owner and group, and `content` only
//! where that matters.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use aplomb_modules::Host;
use aplomb_modules::host::files::{Kind, Stat};
use aplomb_modules::host::snapshot::state_from;
use aplomb_protocol::ledger::Key;
use aplomb_protocol::{Digest, State};
use rustix::fs::{Mode, OFlags};

use crate::{Result, why};

/// With a key it has the content's digest, if that can be read.
pub fn take(path: &Path, key: Option<&Key>, host: &mut Host) -> Result<State> {
    let Some(stat) = host.lstat(path).map_err(why)? else { return Ok(state_from([("type", "absent")])) };
    of(path, &stat, key, host)
}

pub fn of(path: &Path, stat: &Stat, key: Option<&Key>, host: &mut Host) -> Result<State> {
    let is_plain = matches!(stat.kind, Kind::File | Kind::Folder | Kind::Link);
    let mut image = state_from([
        ("type", if is_plain { stat.kind.as_str() } else { "other" }.to_owned()),
        ("owner", stat.uid.to_string()),
        ("group", stat.gid.to_string()),
    ]);
    let (name, value) = match stat.kind {
        Kind::Link => ("target", host.read_link(path).map_err(why)?.to_string_lossy().into_owned()),
        _ => ("mode", format!("{:04o}", stat.mode)),
    };
    image.insert(name.to_owned(), value);
    if let Some(key) = key.filter(|_| stat.kind == Kind::File) {
        image.extend(host.digest(path).ok().map(|digest| ("content".to_owned(), keyed(key, digest))));
    }
    Ok(image)
}

/// As a record has it.
pub fn named(image: &State, host: &mut Host) -> State {
    let mut state = image.clone();
    for (property, value) in &mut state {
        let name = match (property.as_str(), value.parse()) {
            ("owner", Ok(uid)) => host.user_by_id(uid).map(|user| user.name),
            ("group", Ok(gid)) => host.group_by_id(gid).map(|group| group.name),
            _ => None,
        };
        name.into_iter().for_each(|name| *value = name);
    }
    state
}

pub fn keyed(key: &Key, digest: Digest) -> String {
    key.digest(&digest.to_string())
}

/// Only a plain file, and not through a link.
pub fn open(path: &Path) -> io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::open(path, flags, Mode::empty())?);
    if file.metadata()?.is_file() { Ok(file) } else { Err(io::Error::other("it is no plain file")) }
}

/// At most one byte more than `limit`.
pub fn read(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    open(path)?.take(limit + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

//! Files as return values.

use std::path::{Path, PathBuf};

use aplomb_protocol::{Data, Fields, fields};

use crate::Host;
use crate::host::files::{Kind, Stat};

const KINDS: [(&str, Kind); 7] = [
    ("isdir", Kind::Folder),
    ("ischr", Kind::CharacterDevice),
    ("isblk", Kind::BlockDevice),
    ("isreg", Kind::File),
    ("isfifo", Kind::Pipe),
    ("islnk", Kind::Link),
    ("issock", Kind::Socket),
];

const BITS: [(&str, u32); 11] = [
    ("wusr", 0o200),
    ("rusr", 0o400),
    ("xusr", 0o100),
    ("wgrp", 0o020),
    ("rgrp", 0o040),
    ("xgrp", 0o010),
    ("woth", 0o002),
    ("roth", 0o004),
    ("xoth", 0o001),
    ("isuid", 0o4000),
    ("isgid", 0o2000),
];

/// The `state` of the `file` module that fits what is there.
pub fn state_of(stat: &Stat) -> &'static str {
    match stat.kind {
        Kind::Folder | Kind::Link => stat.kind.as_str(),
        _ if stat.links > 1 => "hard",
        _ => "file",
    }
}

/// Adds the owner, mode and size of what the result's `path` or `dest` names, if that exists.
pub fn describe_path(result: &mut Fields, host: &mut Host) {
    if !host.detailed {
        return;
    }
    let Some(path) = result.get("path").or(result.get("dest")).and_then(Data::as_str) else { return };
    let path = PathBuf::from(path);
    let Ok(Some(stat)) = host.lstat(&path) else { return };
    if stat.kind == Kind::Link && !matches!(host.stat(&path), Ok(Some(_))) {
        return;
    }
    result.extend(fields! {
        "uid" => stat.uid,
        "gid" => stat.gid,
        "owner" => host.user_by_id(stat.uid).map_or_else(|| stat.uid.to_string(), |user| user.name),
        "group" => host.group_by_id(stat.gid).map_or_else(|| stat.gid.to_string(), |group| group.name),
        "mode" => format!("0{:03o}", stat.mode),
        "state" => state_of(&stat),
    });
    result.extend(host.label(&path).map(|label| ("secontext".to_owned(), label.into())));
    result.insert("size".to_owned(), stat.size.into());
}

/// What `stat` and `find` both tell of a file.
pub fn stat_fields(path: &Path, stat: &Stat) -> Fields {
    let mut result = fields! { "path" => path, "mode" => format!("{:04o}", stat.mode) };
    result.extend(KINDS.map(|(name, kind)| (name.to_owned(), (stat.kind == kind).into())));
    result.extend(fields! {
        "uid" => stat.uid,
        "gid" => stat.gid,
        "size" => stat.size,
        "inode" => stat.inode,
        "dev" => stat.device,
        "nlink" => stat.links,
        "atime" => stat.accessed.as_f64(),
        "mtime" => stat.modified.as_f64(),
        "ctime" => stat.changed.as_f64(),
    });
    result.extend(BITS.map(|(name, bit)| (name.to_owned(), (stat.mode & bit != 0).into())));
    result.extend(fields! { "blocks" => stat.blocks, "disk_usage_bytes" => stat.blocks.saturating_mul(512) });
    result
}

use std::path::{Path, PathBuf};

use aplomb_protocol::{Fields, Payload, fields};
use rustix::fs::Access;

use crate::files::{Algorithm, Flags, Label, stat_fields};
use crate::host::files::{self, Kind};
use crate::host::process::Command;
use crate::{Host, Module, Part, Plan, Result, params};

pub struct Stat;

params! {
    pub struct Args {
        /// What to describe.
        path ["dest", "name"]: PathBuf,
        /// Describe what a link leads to, not the link.
        follow: bool = "false",
        /// Return the `checksum` of a readable file.
        get_checksum: bool = "true",
        /// The hash for `checksum`.
        checksum_algorithm ["checksum", "checksum_algo"]: Algorithm = "sha1",
        /// Return `mimetype` and `charset`, as the `file` program sees them.
        get_mime ["mime", "mime_type", "mime-type"]: bool = "true",
        /// Return `attributes`, `attr_flags` and `version`, as `lsattr` shows them.
        get_attributes ["attr", "attributes"]: bool = "true",
        /// Return `selinux_context` as a list of its parts.
        get_selinux_context: bool = "false",
    }
}

impl Module for Stat {
    const NAME: &'static str = "stat";
    const SUMMARY: &'static str = "Describes a file, folder or link.";
    const PART: Part = Part::READS;

    type Args = Args;
    type State = Fields;

    fn observe(args: &Args, _: &Payload, host: &mut Host) -> Result<Fields> {
        let found = if args.follow { host.stat(&args.path)? } else { host.lstat(&args.path)? };
        let mut result = fields! { "exists" => found.is_some() };
        if let Some(stat) = found {
            result.extend(describe(args, &stat, host)?);
        }
        Ok(result)
    }

    fn plan(_: &Args, stat: &Fields) -> Result<Plan> {
        Ok(Plan::returning(fields! { "stat" => stat.clone() }))
    }
}

fn describe(args: &Args, stat: &files::Stat, host: &mut Host) -> Result<Fields> {
    let path = &*args.path;
    let is_readable = host.may(Access::READ_OK, path);
    let mut result = stat_fields(path, stat);
    result.extend(fields! {
        "block_size" => stat.block_size,
        "device_type" => stat.device_type,
        "readable" => is_readable,
        "writeable" => host.may(Access::WRITE_OK, path),
        "executable" => host.may(Access::EXEC_OK, path),
    });
    if stat.kind == Kind::Link {
        result.extend(
            fields! { "lnk_source" => &*host.real_path(path)?, "lnk_target" => &*host.read_link(path)? },
        );
    }
    if !host.detailed {
        return Ok(result);
    }
    result.extend(host.user_by_id(stat.uid).map(|user| ("pw_name".to_owned(), user.name.into())));
    result.extend(host.group_by_id(stat.gid).map(|group| ("gr_name".to_owned(), group.name.into())));
    if args.get_checksum && stat.kind == Kind::File && is_readable {
        result.insert("checksum".to_owned(), args.checksum_algorithm.of_file(path, host)?.into());
    }
    if args.get_mime {
        let (mimetype, charset) =
            mime(path, stat, host).unwrap_or_else(|| ("unknown".into(), "unknown".into()));
        result.extend(fields! { "mimetype" => mimetype, "charset" => charset });
    }
    if args.get_attributes {
        let flags = matches!(stat.kind, Kind::File | Kind::Folder).then(|| host.inode_flags(path));
        let flags = flags.flatten().unwrap_or_default();
        result.extend(fields! {
            "version" => flags.generation.map(|generation| generation.to_string()),
            "attributes" => Flags::names(flags.bits),
            "attr_flags" => Flags::letters(flags.bits),
        });
    }
    if args.get_selinux_context {
        let parts = host.label(path).map_or(vec![None; 3], |label| Label::parse(&label).0.to_vec());
        result.insert("selinux_context".to_owned(), parts.into());
    }
    Ok(result)
}

/// The type and the character set. Only a file with content needs the `file` program.
fn mime(path: &Path, stat: &files::Stat, host: &mut Host) -> Option<(String, String)> {
    let subtype = match stat.kind {
        Kind::File if stat.size > 0 => return ask_file_program(path, host),
        Kind::File => "x-empty",
        Kind::Folder => "directory",
        Kind::Link => host.stat(path).ok()?.and(Some("symlink"))?,
        Kind::BlockDevice => "blockdevice",
        Kind::CharacterDevice => "chardevice",
        Kind::Pipe => "fifo",
        Kind::Socket => "socket",
    };
    Some((format!("inode/{subtype}"), "binary".to_owned()))
}

fn ask_file_program(path: &Path, host: &mut Host) -> Option<(String, String)> {
    // Absolute, so that no name reads as an option.
    let path = host.real_path(path).ok()?;
    let output = host.run(&Command::new(["file", "--brief", "--mime", path.to_str()?])).ok()?;
    let (mimetype, charset) = output.stdout.trim().split_once("; charset=")?;
    Some((mimetype.to_owned(), charset.to_owned()))
}

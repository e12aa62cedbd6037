//! What a freshly written file takes from the one it replaces, or from its folder.

use std::ffi::CStr;
use std::fs::File;
use std::io;
use std::path::Path;

use rustix::buffer::{SpareCapacity, spare_capacity};
use rustix::fs::XattrFlags;
use rustix::io::Errno;

use crate::host::files::umask;

const ACCESS_ACL: &CStr = c"system.posix_acl_access";
const DEFAULT_ACL: &CStr = c"system.posix_acl_default";
/// These vouch for the old content, and the kernel drops or renews them when a file is written.
const CONTENT_BOUND: [&CStr; 3] = [c"security.capability", c"security.ima", c"security.evm"];

// An ACL is a 4-byte version, then 8-byte entries whose first byte is a tag and whose third holds the rights.
const ACL_OWNER: u8 = 0x01;
const ACL_GROUP: u8 = 0x04;
const ACL_MASK: u8 = 0x10;
const ACL_OTHERS: u8 = 0x20;

/// The mode that the kernel would give a new file in `folder`.
pub(crate) fn mode_of_new_file(folder: &Path) -> u32 {
    let allowed = fetch(|buffer| rustix::fs::getxattr(folder, DEFAULT_ACL, buffer)).ok().and_then(|acl| {
        let rights = |tag| Some(u32::from(acl.get(4..)?.chunks_exact(8).find(|entry| entry[0] == tag)?[2]));
        Some(rights(ACL_OWNER)? << 6 | rights(ACL_MASK).or(rights(ACL_GROUP))? << 3 | rights(ACL_OTHERS)?)
    });
    0o666 & allowed.unwrap_or(!umask())
}

/// Gives `file` the ACL, SELinux label and other extended attributes of `old`, and leaves it private.
pub(super) fn copy_xattrs(old: &Path, file: &File) -> io::Result<()> {
    let names = match fetch(|buffer| rustix::fs::llistxattr(old, buffer)) {
        Err(Errno::NOTSUP) => return Ok(()),
        names => names?,
    };
    // It may have got one from its folder.
    tolerate(rustix::fs::fremovexattr(file, ACCESS_ACL))?;
    let names =
        names.split_inclusive(|byte| *byte == 0).filter_map(|name| CStr::from_bytes_with_nul(name).ok());
    for name in names.filter(|name| !CONTENT_BOUND.contains(name)) {
        tolerate(fetch(|buffer| rustix::fs::lgetxattr(old, name, buffer)).and_then(|mut value| {
            if name == ACCESS_ACL {
                close_acl(&mut value);
            }
            rustix::fs::fsetxattr(file, name, &value, XattrFlags::empty())
        }))?;
    }
    Ok(())
}

/// Empties the entries that stand for the mode's group and other bits. Setting the mode fills them again.
fn close_acl(acl: &mut [u8]) {
    for entry in acl.get_mut(4..).unwrap_or_default().chunks_exact_mut(8) {
        if matches!(entry[0], ACL_MASK | ACL_OTHERS) {
            entry[2] = 0;
        }
    }
}

/// Some attributes are not this user's to read or set.
fn tolerate(result: rustix::io::Result<()>) -> rustix::io::Result<()> {
    match result {
        Err(Errno::NODATA | Errno::NOTSUP | Errno::PERM | Errno::ACCESS) => Ok(()),
        other => other,
    }
}

fn fetch(call: impl Fn(SpareCapacity<u8>) -> rustix::io::Result<usize>) -> rustix::io::Result<Vec<u8>> {
    // The kernel's limit for a value, and for a list of names.
    let mut buffer = Vec::with_capacity(1 << 16);
    call(spare_capacity(&mut buffer))?;
    Ok(buffer)
}

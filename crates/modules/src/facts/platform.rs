//! The kernel, and the process that gathers the facts.

use std::ffi::CStr;

use aplomb_protocol::{Data, Fields, fields};
use rustix::process::{getegid, geteuid, getgid, getuid};
use rustix::system::{sysinfo, uname};

use super::{Survey, python};
use crate::{Host, Result};

fn text(field: &CStr) -> String {
    field.to_string_lossy().into_owned()
}

pub fn node_name() -> String {
    text(uname().nodename())
}

pub fn facts(survey: &mut Survey) -> Result<Fields> {
    let (kernel, node) = (uname(), node_name());
    let fqdn =
        survey.fqdn.take().map(|lookup| lookup.finish(survey)).transpose()?.flatten().unwrap_or(node.clone());
    let mut facts = fields! {
        "system" => text(kernel.sysname()),
        "kernel" => text(kernel.release()),
        "kernel_version" => text(kernel.version()),
        "nodename" => &node,
        "hostname" => node.split('.').next(),
        "fqdn" => &fqdn,
        "domain" => fqdn.split_once('.').map_or("", |(_, domain)| domain),
    };
    // A 64-bit kernel may run a 32-bit system, as Raspberry Pi OS does. The fifth byte of a program tells.
    let narrow = survey.root.head("/bin/sh").is_some_and(|program| program.starts_with(b"\x7fELF\x01"));
    facts.extend(architecture(&text(kernel.machine()), narrow));
    if let Some(id) =
        survey.root.value("/var/lib/dbus/machine-id").or_else(|| survey.root.value("/etc/machine-id"))
    {
        facts.extend(fields! { "machine_id" => id });
    }
    if let Some(version) = python::version(survey)? {
        facts.extend(fields! { "python_version" => version.text });
    }
    Ok(facts)
}

fn architecture(machine: &str, narrow: bool) -> Fields {
    let architecture = if matches!(machine, "i386" | "i486" | "i586" | "i686") { "i386" } else { machine };
    let mut facts = fields! {
        "machine" => machine,
        "architecture" => architecture,
        "userspace_bits" => if narrow { "32" } else { "64" },
    };
    if matches!(architecture, "i386" | "x86_64") {
        facts.extend(fields! { "userspace_architecture" => if narrow { "i386" } else { "x86_64" } });
    }
    facts
}

pub fn user(host: &mut Host) -> Fields {
    let mut names =
        ["LOGNAME", "USER", "LNAME", "USERNAME"].into_iter().filter_map(|name| host.variable(name));
    let name = names.find(|name| !name.is_empty());
    let account =
        name.as_ref().and_then(|name| host.user(name)).or_else(|| host.user_by_id(getuid().as_raw()));
    let mut facts = fields! {
        "real_user_id" => getuid().as_raw(),
        "effective_user_id" => geteuid().as_raw(),
        "real_group_id" => getgid().as_raw(),
        "effective_group_id" => getegid().as_raw(),
    };
    if let Some(account) = account {
        facts.extend(fields! {
            "user_id" => name.unwrap_or(account.name),
            "user_uid" => account.uid,
            "user_gid" => account.gid,
            "user_gecos" => account.comment,
            "user_dir" => account.home.as_path(),
            "user_shell" => account.shell,
        });
    }
    facts
}

pub fn environment(host: &Host) -> Fields {
    fields! { "env" => host.variables().map(|(name, value)| (name, Data::Str(value))).collect::<Fields>() }
}

pub fn load() -> Fields {
    let [one, five, fifteen] = sysinfo().loads.map(|fixed_point| fixed_point as f64 / 65536.0);
    fields! { "loadavg" => fields! { "1m" => one, "5m" => five, "15m" => fifteen } }
}

pub fn chroot(survey: &Survey) -> Fields {
    let identity = |path| survey.root.stat(path).map(|found| (found.st_dev, found.st_ino));
    let inside = match (identity("."), identity("/proc/1/root/.")) {
        _ if survey.host.variable("debian_chroot").is_some_and(|name| !name.is_empty()) => true,
        (own, Some(first)) => own != Some(first),
        // Only root may look there. Others go by the numbers of the top folders of ext4, XFS and Btrfs.
        (own, None) => !own.is_some_and(|(_, inode)| matches!(inode, 2 | 128 | 256)),
    };
    fields! { "is_chroot" => inside }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn architectures() {
        let cases = [
            ("x86_64", false, [Some("x86_64"), Some("64"), Some("x86_64")]),
            ("x86_64", true, [Some("x86_64"), Some("32"), Some("i386")]),
            ("i686", true, [Some("i386"), Some("32"), Some("i386")]),
            ("aarch64", true, [Some("aarch64"), Some("32"), None]),
        ];
        for (machine, narrow, expected) in cases {
            let facts = architecture(machine, narrow);
            let names = ["architecture", "userspace_bits", "userspace_architecture"];
            assert_eq!(names.map(|name| facts.get(name)?.as_str()), expected);
        }
    }
}

//! Facts that each come from a file or two of the system's settings.

use aplomb_protocol::{Data, Fields, fields};

use super::Folder;
use super::distribution::Assignments;

pub fn apparmor(root: &Folder) -> Fields {
    let status = if root.has("/sys/kernel/security/apparmor") { "enabled" } else { "disabled" };
    fields! { "apparmor" => fields! { "status" => status } }
}

pub fn selinux(root: &Folder) -> Fields {
    let enabled = || {
        let enforcing = root.value("/sys/fs/selinux/enforce")? == "1";
        let config = Assignments::read(root, "/etc/selinux/config")?;
        Some(fields! {
            "status" => "enabled",
            "policyvers" => root.number::<i64>("/sys/fs/selinux/policyvers").map_or("unknown".into(), Data::Int),
            "config_mode" => config.get("SELINUX").unwrap_or("unknown").to_lowercase(),
            "mode" => if enforcing { "enforcing" } else { "permissive" },
            "type" => config.get("SELINUXTYPE").unwrap_or("targeted"),
        })
    };
    let state = enabled().unwrap_or_else(|| fields! { "status" => "disabled" });
    // Playbooks read the second as "SELinux can be managed here", which takes no Python.
    fields! { "selinux" => state, "selinux_python_present" => true }
}

pub fn fips(root: &Folder) -> Fields {
    fields! { "fips" => root.number("/proc/sys/crypto/fips_enabled") == Some(1) }
}

/// `cmdline` keeps the last value of a repeated argument, and `proc_cmdline` a list of them all.
pub fn kernel_arguments(root: &Folder) -> Fields {
    let Some(line) = root.text("/proc/cmdline") else { return Fields::new() };
    let (mut last, mut every) = (Fields::new(), Fields::new());
    for word in line.split_whitespace() {
        let (name, value) =
            word.split_once('=').map_or((word, Data::Bool(true)), |(name, value)| (name, value.into()));
        last.insert(name.to_owned(), value.clone());
        match every.get_mut(name).filter(|_| value.as_str().is_some()) {
            Some(Data::List(earlier)) => earlier.push(value),
            Some(earlier) => *earlier = Data::List(vec![earlier.clone(), value]),
            None => drop(every.insert(name.to_owned(), value)),
        }
    }
    fields! { "cmdline" => last, "proc_cmdline" => every }
}

pub fn resolver(root: &Folder) -> Fields {
    let text = root.text("/etc/resolv.conf").unwrap_or_default();
    let mut dns = Fields::new();
    let mut servers = Vec::new();
    for line in text.lines() {
        let mut words = line.split_whitespace().take_while(|word| !word.starts_with(['#', ';']));
        match words.next() {
            Some("nameserver") => servers.extend(words),
            Some("domain") => dns.extend(words.next().map(|name| ("domain".to_owned(), name.into()))),
            Some(list @ ("search" | "sortlist")) => dns.extend(fields! { list => words.collect::<Vec<_>>() }),
            Some("options") => {
                let option = |word: &str| match word.split_once(':') {
                    Some((name, value)) => (name.to_owned(), value.into()),
                    None => (word.to_owned(), Data::Bool(true)),
                };
                dns.extend(fields! { "options" => words.map(option).collect::<Fields>() });
            }
            _ => {}
        }
    }
    if !servers.is_empty() {
        dns.shift_insert(0, "nameservers".to_owned(), servers.into());
    }
    fields! { "dns" => dns }
}

pub fn ssh_host_keys(root: &Folder) -> Fields {
    let folders = ["/etc/ssh", "/etc/openssh", "/etc"].map(|path| root.folder(path));
    let mut facts = Fields::new();
    for algorithm in ["dsa", "rsa", "ecdsa", "ed25519"] {
        let file = format!("ssh_host_{algorithm}_key.pub");
        let line = folders.iter().find_map(|folder| folder.value(&file)).unwrap_or_default();
        if let [kind, key, ..] = line.split_whitespace().collect::<Vec<_>>()[..] {
            let name = format!("ssh_host_key_{algorithm}_public");
            facts.extend(fields! { &name => key, format!("{name}_keytype") => kind });
        }
    }
    facts
}

pub fn iscsi(root: &Folder) -> Fields {
    let initiator = Assignments::read(root, "/etc/iscsi/initiatorname.iscsi");
    fields! { "iscsi_iqn" => initiator.as_ref().and_then(|file| file.get("InitiatorName")).unwrap_or_default() }
}

pub fn nvme(root: &Folder) -> Fields {
    let text = root.text("/etc/nvme/hostnqn").unwrap_or_default();
    fields! { "hostnqn" => text.lines().find(|line| line.starts_with("nqn.")).unwrap_or_default() }
}

pub fn fibre_channel(root: &Folder) -> Fields {
    let hosts = root.folder("/sys/class/fc_host");
    let ports = hosts.names().into_iter().filter_map(|host| hosts.value(&format!("{host}/port_name")));
    fields! { "fibre_channel_wwn" => ports.map(|port| port.trim_start_matches("0x").to_owned()).collect::<Vec<_>>() }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::facts::folder::{Files, tree};

    type Case = (fn(&Folder) -> Fields, Files, Value);

    #[test]
    fn from_files() {
        let cases: [Case; _] = [
            (
                apparmor,
                &[("/sys/kernel/security/apparmor/x", "")],
                json!({"apparmor": {"status": "enabled"}}),
            ),
            (selinux, &[], json!({"selinux": {"status": "disabled"}, "selinux_python_present": true})),
            (
                selinux,
                &[
                    ("/sys/fs/selinux/enforce", "0"),
                    ("/sys/fs/selinux/policyvers", "33"),
                    ("/etc/selinux/config", "# SELINUX=disabled\nSELINUX=enforcing\nSELINUXTYPE=mls\n"),
                ],
                json!({"selinux_python_present": true, "selinux": {
                    "status": "enabled", "policyvers": 33, "config_mode": "enforcing", "mode": "permissive", "type": "mls",
                }}),
            ),
            (fips, &[("/proc/sys/crypto/fips_enabled", "1\n")], json!({"fips": true})),
            (
                kernel_arguments,
                &[("/proc/cmdline", "a=1 a=2 b d=e=f a=3 b g=\n")],
                json!({
                    "cmdline": {"a": "3", "b": true, "d": "e=f", "g": ""},
                    "proc_cmdline": {"a": ["1", "2", "3"], "b": true, "d": "e=f", "g": ""},
                }),
            ),
            (resolver, &[], json!({"dns": {}})),
            (
                resolver,
                &[(
                    "/etc/resolv.conf",
                    "# nameserver 10.0.0.9\nnameserver 10.0.0.1\r\nnameserver ::1 # local\ndomain a.test\n\
                     search b.test\nsearch c.test d.test\noptions ndots:2 rotate",
                )],
                json!({"dns": {
                    "nameservers": ["10.0.0.1", "::1"], "domain": "a.test", "search": ["c.test", "d.test"],
                    "options": {"ndots": "2", "rotate": true},
                }}),
            ),
            (
                ssh_host_keys,
                &[
                    ("/etc/ssh/ssh_host_rsa_key.pub", "ssh-rsa AAAA root@web\n"),
                    ("/etc/ssh/ssh_host_dsa_key.pub", "x"),
                ],
                json!({"ssh_host_key_rsa_public": "AAAA", "ssh_host_key_rsa_public_keytype": "ssh-rsa"}),
            ),
            (
                iscsi,
                &[("/etc/iscsi/initiatorname.iscsi", "## x\nInitiatorName=iqn.a:b\n")],
                json!({"iscsi_iqn": "iqn.a:b"}),
            ),
            (nvme, &[("/etc/nvme/hostnqn", "nqn.a:b\n")], json!({"hostnqn": "nqn.a:b"})),
            (
                fibre_channel,
                &[("/sys/class/fc_host/host1/port_name", "0x21ff\n")],
                json!({"fibre_channel_wwn": ["21ff"]}),
            ),
        ];
        for (collect, files, expected) in cases {
            assert_eq!(crate::facts::json(collect(&tree(files).0)), expected, "{files:?}");
        }
    }
}

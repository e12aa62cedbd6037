//! What manages the host's packages and its services.

use aplomb_protocol::{Fields, fields};

use super::{Distribution, Folder, Survey};
use crate::Result;

/// Each with the family that it belongs to, which settles it where several are installed.
const PACKAGE_MANAGERS: &[(&str, &str, &str)] = &[
    ("apk", "/sbin/apk", "Alpine"),
    ("portage", "/usr/bin/emerge", "Gentoo"),
    ("pacman", "/usr/bin/pacman", "Archlinux"),
    ("zypper", "/usr/bin/zypper", "Suse"),
    ("xbps", "/usr/bin/xbps-install", "Void"),
    ("opkg", "/bin/opkg", "OpenWrt"),
    ("urpmi", "/usr/sbin/urpmi", "Mandrake"),
    ("swupd", "/usr/bin/swupd", "ClearLinux"),
    ("apt", "/usr/bin/apt-get", "Debian"),
    ("dnf", "/usr/bin/dnf", "RedHat"),
    ("yum", "/usr/bin/yum", "RedHat"),
];

pub fn package_manager(root: &Folder, distribution: &Distribution) -> &'static str {
    match distribution.family.as_str() {
        "Debian" => "apt",
        "Altlinux" => "apt_rpm",
        "RedHat" => red_hat_package_manager(root, distribution),
        family => {
            let installed = || PACKAGE_MANAGERS.iter().filter(|(_, program, _)| root.has(program));
            let chosen = installed().find(|(.., native)| *native == family).or_else(|| installed().next());
            chosen.map_or("unknown", |(name, ..)| name)
        }
    }
}

fn red_hat_package_manager(root: &Folder, distribution: &Distribution) -> &'static str {
    if root.has("/run/ostree-booted") {
        return "atomic_container";
    }
    let first_with_dnf = if distribution.name == "Amazon" { 2022 } else { 8 };
    if distribution.major_version.parse().is_ok_and(|major: u32| major < first_with_dnf)
        && root.has("/usr/bin/yum")
    {
        return "yum";
    }
    match ["/usr/bin/dnf", "/usr/bin/microdnf"].into_iter().find(|program| root.has(program)) {
        Some(program) if root.link_name(program).is_some_and(|target| target == "dnf5") => "dnf5",
        Some(_) => "dnf",
        None => "unknown",
    }
}

pub fn service_manager(root: &Folder) -> String {
    let first_process = root.value("/proc/1/comm").filter(|name| name != "init" && !name.ends_with("sh"));
    let name = match first_process.as_deref() {
        Some("procd") => "openwrt_init",
        Some("runit-init") => "runit",
        Some("svscan") => "svc",
        Some("openrc-init") => "openrc",
        Some(name) => name,
        None if root.has("/run/systemd/system") => "systemd",
        None if root.has("/sbin/initctl") && root.has("/etc/init") => "upstart",
        None if root.has("/sbin/openrc") => "openrc",
        None if root.link_name("/sbin/init").is_some_and(|target| target == "systemd") => "systemd",
        None if root.has("/etc/init.d") => "sysvinit",
        None if root.has("/etc/dinit.d") => "dinit",
        None => "service",
    };
    name.to_owned()
}

pub fn systemd(survey: &mut Survey) -> Result<Fields> {
    if !survey.root.has("/run/systemd/system") {
        return Ok(Fields::new());
    }
    let found =
        match survey.host.systemd_build().and_then(|(version, features)| build(&version, Some(&features))) {
            None => survey
                .ask("systemctl", &["--version"])?
                .and_then(|answer| build(answer.split_whitespace().nth(1)?, answer.lines().nth(1))),
            found => found,
        };
    Ok(found.map(|systemd| fields! { "systemd" => systemd }).unwrap_or_default())
}

/// `version` is such as `252` or `252.39-1~deb12u1`.
fn build(version: &str, features: Option<&str>) -> Option<Fields> {
    let version: u32 = version.split(|letter: char| !letter.is_ascii_digit()).next()?.parse().ok()?;
    Some(fields! { "features" => features, "version" => version })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::facts::folder::{Files, tree};

    #[test]
    fn package_managers() {
        const DNF: (&str, &str) = ("/usr/bin/dnf", "");
        const YUM: (&str, &str) = ("/usr/bin/yum", "");
        const APT: (&str, &str) = ("/usr/bin/apt-get", "");
        const FEDORA: (&str, &str) = ("/etc/redhat-release", "Fedora release 41 (Forty One)");
        let cases: &[(Files, &str)] = &[
            (&[("/etc/os-release", "ID=debian"), DNF], "apt"),
            (&[("/etc/os-release", "ID=zorin"), APT], "apt"),
            (&[("/etc/redhat-release", "CentOS Linux release 7.9.2009 (Core)"), YUM, DNF], "yum"),
            (&[("/etc/redhat-release", "Rocky Linux release 9.4 (Blue Onyx)"), YUM, DNF, APT], "dnf"),
            (&[("/etc/redhat-release", "AlmaLinux release 9.4"), ("/usr/bin/microdnf", "")], "dnf"),
            (&[FEDORA, ("/usr/bin/dnf", "-> dnf5"), ("/usr/bin/dnf5", "")], "dnf5"),
            (&[FEDORA, DNF, ("/run/ostree-booted", "")], "atomic_container"),
            (&[("/etc/os-release", "ID=amzn\nVERSION_ID=2"), YUM], "yum"),
            (&[("/etc/os-release", "ID=amzn\nVERSION_ID=2023"), YUM, DNF], "dnf"),
            (&[("/etc/os-release", "ID=opensuse-leap"), ("/usr/bin/zypper", ""), APT], "zypper"),
            (&[("/etc/arch-release", ""), ("/usr/bin/pacman", "")], "pacman"),
            (&[("/etc/alpine-release", "3.20.3"), ("/sbin/apk", "")], "apk"),
            (&[("/etc/os-release", "NAME=Gentoo"), ("/usr/bin/emerge", "")], "portage"),
            (&[("/etc/altlinux-release", "ALT Server 10.2"), APT], "apt_rpm"),
            (&[("/etc/os-release", "NAME=NixOS")], "unknown"),
        ];
        for (files, expected) in cases {
            let (root, _top) = tree(files);
            assert_eq!(package_manager(&root, &Distribution::read(&root)), *expected, "{files:?}");
        }
    }

    #[test]
    fn service_managers() {
        let cases: &[(Files, &str)] = &[
            (&[("/proc/1/comm", "systemd\n")], "systemd"),
            (&[("/proc/1/comm", "tini\n"), ("/etc/init.d/cron", "")], "tini"),
            (&[("/proc/1/comm", "procd\n")], "openwrt_init"),
            (&[("/proc/1/comm", "init\n"), ("/sbin/openrc", ""), ("/etc/init.d/cron", "")], "openrc"),
            (&[("/proc/1/comm", "init\n"), ("/etc/init.d/cron", "")], "sysvinit"),
            (&[("/proc/1/comm", "bash\n"), ("/sbin/init", "-> /lib/systemd/systemd")], "systemd"),
            (&[("/run/systemd/system/a.service", "")], "systemd"),
            (&[], "service"),
        ];
        for (files, expected) in cases {
            assert_eq!(service_manager(&tree(files).0), *expected, "{files:?}");
        }
    }
}

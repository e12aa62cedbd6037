//! Which distribution this is, under the names that playbooks compare with.

pub mod lsb;
#[cfg(test)]
mod tests;

use aplomb_protocol::{Fields, fields};

use super::Folder;

const OS_RELEASE: &str = "/etc/os-release";
const REDHAT_RELEASE: &str = "/etc/redhat-release";
const UNKNOWN: &str = "NA";

#[derive(Clone, Debug, PartialEq)]
pub struct Distribution {
    pub name: String,
    pub family: String,
    /// `NA` where there is none, as are `major_version` and `release`.
    pub version: String,
    pub major_version: String,
    pub minor_version: Option<String>,
    pub release: String,
    cpe_name: Option<String>,
    source: Option<Source>,
}

/// The file that told the distribution apart, as the `distribution_file_*` facts give it.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Source {
    path: &'static str,
    variety: &'static str,
}

/// Distributions with a file of their own, which outranks `os-release`: its path, and their name.
const OWN_FILES: &[(&str, &str)] = &[
    ("/etc/altlinux-release", "Altlinux"),
    ("/etc/oracle-release", "OracleLinux"),
    ("/etc/slackware-version", "Slackware"),
    ("/etc/openwrt_release", "OpenWrt"),
    ("/etc/alpine-release", "Alpine"),
    ("/etc/arch-release", "Archlinux"),
];

/// By the `ID` of `os-release`: the name where it is not its `NAME`, and the variety.
const KNOWN_IDS: &[(&str, Option<&str>, &str)] = &[
    ("amzn", Some("Amazon"), "Amazon"),
    ("arch", Some("Archlinux"), "Archlinux"),
    ("archarm", Some("Archlinux"), "Archlinux"),
    ("cumulus-linux", None, "Debian"),
    ("debian", Some("Debian"), "Debian"),
    ("deepin", Some("Deepin"), "Debian"),
    ("devuan", Some("Devuan"), "Debian"),
    ("flatcar", Some("Flatcar"), "Flatcar"),
    ("kali", Some("Kali"), "Debian"),
    ("linuxmint", None, "Debian"),
    ("parrot", Some("Parrot"), "Debian"),
    ("raspbian", Some("Debian"), "Debian"),
    ("ubuntu", Some("Ubuntu"), "Debian"),
];

/// By variety or by name. Any other distribution is its own family.
const FAMILIES: &[(&str, &[&str])] = &[
    ("Debian", &["Debian", "KDE neon", "OSMC", "Pardus GNU/Linux", "Pop!_OS", "Univention Corporate Server"]),
    ("RedHat", &["RedHat", "CentOS", "OracleLinux", "Amazon", "EulerOS", "openEuler", "TencentOS Server"]),
    ("Suse", &["SUSE"]),
    ("Archlinux", &["Manjaro Linux", "Manjaro ARM"]),
    ("Gentoo", &["Funtoo"]),
];

/// A file of shell assignments, such as `os-release`.
pub struct Assignments(String);

impl Assignments {
    pub fn read(root: &Folder, path: &str) -> Option<Assignments> {
        root.text(path).map(Assignments)
    }

    pub fn os_release(root: &Folder) -> Assignments {
        Assignments(root.text(OS_RELEASE).or_else(|| root.text("/usr/lib/os-release")).unwrap_or_default())
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        let mut lines = self.0.trim_start_matches('\u{feff}').lines().rev();
        let value = lines.find_map(|line| line.trim().strip_prefix(name)?.strip_prefix('='))?;
        Some(value.trim_matches(['"', '\'']))
    }
}

impl Distribution {
    pub(super) fn read(root: &Folder) -> Distribution {
        let os = Assignments::os_release(root);
        let redhat = root.value(REDHAT_RELEASE);
        let (name, source) = identify(root, &os, redhat.as_deref());
        let variety = source.map_or("", |source| source.variety);
        let family =
            FAMILIES.iter().find(|(_, members)| members.contains(&variety) || members.contains(&&*name));
        let version = version(root, &os, redhat.as_deref()).unwrap_or_else(|| UNKNOWN.to_owned());
        Distribution {
            family: family.map_or(&*name, |(family, _)| family).to_owned(),
            major_version: version.split('.').next().unwrap_or_default().to_owned(),
            minor_version: minor_version(root, &name, &version),
            release: release(&os, redhat.as_deref(), variety).unwrap_or(UNKNOWN).to_owned(),
            cpe_name: os.get("CPE_NAME").map(str::to_owned),
            name,
            version,
            source,
        }
    }

    pub fn facts(&self) -> Fields {
        let mut facts = fields! {
            "distribution" => &self.name,
            "distribution_version" => &self.version,
            "distribution_major_version" => &self.major_version,
            "distribution_release" => &self.release,
            "distribution_cpe_name" => self.cpe_name.as_ref(),
            "os_family" => &self.family,
        };
        if let Some(minor) = &self.minor_version {
            facts.extend(fields! { "distribution_minor_version" => minor });
        }
        if let Some(source) = self.source {
            facts.extend(fields! {
                "distribution_file_path" => source.path,
                "distribution_file_variety" => source.variety,
                "distribution_file_parsed" => true,
            });
        }
        facts
    }
}

fn identify(root: &Folder, os: &Assignments, redhat: Option<&str>) -> (String, Option<Source>) {
    let found = |name: &str, path, variety| (name.to_owned(), Some(Source { path, variety }));
    if let Some((path, name)) = OWN_FILES.iter().find(|(path, _)| root.has(path)) {
        return found(name, path, name);
    }
    match redhat {
        Some(line) if line.starts_with("CentOS Stream") => {
            return found("CentOS", "/etc/centos-release", "CentOS");
        }
        Some(line) if line.starts_with("Red Hat") => return found("RedHat", REDHAT_RELEASE, "RedHat"),
        Some(line) => return found(line.split(' ').next().unwrap_or(line), REDHAT_RELEASE, "RedHat"),
        None => {}
    }
    let id = os.get("ID").unwrap_or_default();
    let name = match os.get("NAME") {
        Some("LMDE") => "Linux Mint Debian Edition",
        Some(name) => name,
        None if id.is_empty() => return ("OtherLinux".to_owned(), None),
        None => id,
    };
    match KNOWN_IDS.iter().find(|(known, ..)| known.eq_ignore_ascii_case(id)) {
        Some((_, own_name, variety)) => found(own_name.unwrap_or(name), OS_RELEASE, variety),
        None if id.contains("suse") || os.get("ID_LIKE").is_some_and(|like| like.contains("suse")) => {
            found(name, OS_RELEASE, "SUSE")
        }
        None => found(name, OS_RELEASE, UNKNOWN),
    }
}

fn version(root: &Folder, os: &Assignments, redhat: Option<&str>) -> Option<String> {
    let in_release_line = || {
        let number = redhat?.split_once(" release ")?.1.split(' ').next()?;
        Some(number.split('.').take(2).collect::<Vec<_>>().join("."))
    };
    let stated = || os.get("VERSION_ID").map(str::to_owned);
    match os.get("ID") {
        // These two leave the point release out of `os-release`.
        Some("debian") => root.value("/etc/debian_version").or_else(stated),
        Some("centos") => in_release_line().or_else(stated),
        _ => stated().or_else(in_release_line),
    }
}

fn minor_version(root: &Folder, name: &str, version: &str) -> Option<String> {
    match name {
        "Debian" => root.value("/etc/debian_version")?.split('.').nth(1).map(str::to_owned),
        "Amazon" => Some(version.split('.').nth(1).unwrap_or(UNKNOWN).to_owned()),
        _ => None,
    }
}

fn release<'a>(os: &'a Assignments, redhat: Option<&'a str>, variety: &str) -> Option<&'a str> {
    let in_brackets = |text: &'a str| Some(text.split_once('(')?.1.split_once(')')?.0);
    // For SUSE, the release is the service pack.
    let service_pack = || Some(os.get("VERSION_ID")?.split_once('.')?.1);
    match (variety, os.get("ID")) {
        ("CentOS", _) => Some("Stream"),
        ("SUSE", Some(id)) if id.starts_with("opensuse") => service_pack().or(Some("")),
        ("SUSE", Some(id)) if id.starts_with("sle") => service_pack().or(Some("0")),
        (_, Some("cumulus-linux")) => os.get("VERSION"),
        (_, None) => in_brackets(redhat?),
        _ => (os.get("VERSION_CODENAME").or_else(|| os.get("UBUNTU_CODENAME")))
            .or_else(|| in_brackets(os.get("VERSION")?))
            .or_else(|| in_brackets(os.get("PRETTY_NAME").filter(|_| variety == "Altlinux")?)),
    }
}

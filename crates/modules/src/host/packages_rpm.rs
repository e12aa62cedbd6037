//! What rpm has installed.

use crate::{Host, Result};

const FORMAT: &str = r"--queryformat=%{NAME} %{EPOCH} %{VERSION} %{RELEASE} %{ARCH}\n";
/// Tells rpm's packages from the rest, on a host whose own manager is another.
const SUFFIX: &str = ":rpm";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rpm {
    pub name: String,
    pub epoch: Option<u32>,
    pub version: String,
    pub release: String,
    /// Signing keys have none.
    pub architecture: Option<String>,
}

impl Rpm {
    /// From `[EPOCH:]VERSION-RELEASE`.
    pub fn new(name: &str, full_version: &str) -> Rpm {
        let (epoch, rest) = full_version.split_once(':').unwrap_or(("", full_version));
        let (version, release) = rest.rsplit_once('-').unwrap_or((rest, ""));
        let [name, version, release] = [name, version, release].map(str::to_owned);
        Rpm { name, epoch: epoch.parse().ok(), version, release, architecture: None }
    }

    pub fn full_version(&self) -> String {
        let epoch = self.epoch.filter(|epoch| *epoch > 0).map(|epoch| format!("{epoch}:"));
        format!("{}{}-{}", epoch.unwrap_or_default(), self.version, self.release)
    }
}

impl Host<'_> {
    pub fn rpms(&mut self) -> Result<Vec<Rpm>> {
        let mut rpms = match &self.packages.rpms {
            Some(rpms) => rpms.clone(),
            None => {
                let command = self.tool("rpm")?.args(["--query", "--all", FORMAT]);
                let listed = parse(&self.run_checked(&command)?.stdout);
                self.packages.rpms.insert(listed).clone()
            }
        };
        for (name, package) in self.pretended(|overlay| Some(overlay.packages.clone())).unwrap_or_default() {
            let Some(name) = self.as_rpm_name(&name) else { continue };
            rpms.retain(|rpm| rpm.name != name);
            rpms.extend(package.map(|package| Rpm::new(name, &package.version)));
        }
        Ok(rpms)
    }

    /// The installed packages that provide a capability or hold a file.
    pub fn rpms_providing(&mut self, what: &str) -> Result<Vec<Rpm>> {
        self.query_rpm(&["--whatprovides", "--", what])
    }

    /// What a file on the host holds.
    pub fn rpm_in_file(&mut self, path: &str) -> Result<Option<Rpm>> {
        Ok(self.query_rpm(&["--package", "--nomanifest", "--nosignature", "--", path])?.pop())
    }

    fn query_rpm(&mut self, words: &[&str]) -> Result<Vec<Rpm>> {
        let command = self.tool("rpm")?.args(["--query", FORMAT]).args(words.iter().copied());
        let output = self.run(&command)?;
        Ok(if output.rc == 0 { parse(&output.stdout) } else { Vec::new() })
    }

    /// What follows the name of an rpm package in the name of its resource.
    pub fn rpm_suffix(&mut self) -> &'static str {
        if self.package_manager().starts_with("dnf") { "" } else { SUFFIX }
    }

    /// The package that a resource's name stands for, if it is one of rpm's.
    pub fn as_rpm_name<'n>(&mut self, name: &'n str) -> Option<&'n str> {
        name.strip_suffix(self.rpm_suffix())
    }
}

fn parse(listing: &str) -> Vec<Rpm> {
    let rpm = |line: &str| {
        let [name, epoch, version, release, architecture] = line.split(' ').collect::<Vec<_>>()[..] else {
            return None;
        };
        let architecture = Some(architecture.to_owned()).filter(|word| word != "(none)");
        Some(Rpm { architecture, ..Rpm::new(name, &format!("{epoch}:{version}-{release}")) })
    };
    listing.lines().filter_map(rpm).collect()
}

//! Every package that dpkg knows, with the details that only a few modules need.

use std::collections::HashMap;
use std::path::Path;

use super::packages::{LISTS, STATUS, paragraphs};
use super::packages_apt::DOWNLOADER;
use super::process::Command;
use crate::{Host, Result};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Deb {
    pub name: String,
    pub architecture: String,
    pub version: String,
    pub section: String,
    /// What is wanted of it, such as `install` or `hold`.
    pub selection: String,
    /// Its files are on the host, at least in part.
    pub is_installed: bool,
}

impl Deb {
    /// With or without its architecture.
    pub fn is_named(&self, name: &str) -> bool {
        name == self.name || name.split_once(':') == Some((&self.name, &self.architecture))
    }
}

impl Host<'_> {
    pub fn debs(&mut self) -> Result<Vec<Deb>> {
        let status = self.viewing(false, |host| host.read(Path::new(STATUS)))?;
        let mut debs = parse(&String::from_utf8_lossy(&status));
        for (name, package) in self.pretended(|overlay| Some(overlay.packages.clone())).unwrap_or_default() {
            let at = debs.iter().position(|deb| deb.is_named(&name));
            let new = Deb { name, selection: "install".to_owned(), ..Deb::default() };
            let old = at.map_or(new, |at| debs.remove(at));
            debs.extend(package.map(|package| Deb { version: package.version, is_installed: true, ..old }));
        }
        Ok(debs)
    }

    /// For each package, the `Origin` of a source that has this very version, or else nothing.
    pub fn origins_of(&mut self, debs: &[Deb]) -> Result<Vec<String>> {
        let mut origins: HashMap<&str, (&str, Option<String>)> =
            debs.iter().map(|deb| (&*deb.name, (&*deb.version, None))).collect();
        let files = self.list(Path::new(LISTS)).unwrap_or_default();
        let mut files: Vec<&str> = files.iter().filter_map(|name| name.to_str()).collect();
        files.sort();
        for (list, release) in files.iter().filter_map(|list| Some((list, release_of(list, &files)?))) {
            let release = self.package_list(release)?;
            let origin = release.lines().find_map(|line| line.strip_prefix("Origin:")).unwrap_or("").trim();
            let list = self.package_list(list)?;
            for [name, version] in paragraphs(&list, ["Package", "Version"]) {
                if let Some((_, known)) = origins.get_mut(name).filter(|(own, _)| *own == version) {
                    known.get_or_insert_with(|| origin.to_owned());
                }
            }
        }
        Ok(debs.iter().map(|deb| origins[&*deb.name].1.clone().unwrap_or_default()).collect())
    }

    fn package_list(&mut self, name: &str) -> Result<String> {
        let path = format!("{LISTS}/{name}");
        if name.contains("_Packages.") {
            return Ok(self.run_checked(&Command::new([DOWNLOADER, "cat-file", &path]))?.stdout);
        }
        Ok(String::from_utf8_lossy(&self.read(Path::new(&path))?).into_owned())
    }
}

/// The file that describes the source of a list of packages, which may be compressed.
fn release_of<'a>(list: &str, files: &[&'a str]) -> Option<&'a str> {
    let ending = list.rsplit_once("_Packages")?.1;
    let is_list = ["", ".lz4", ".gz", ".xz", ".zst"].contains(&ending);
    let describes = |name: &&str| {
        let stem = name.strip_suffix("InRelease").or(name.strip_suffix("Release"));
        is_list && stem.is_some_and(|stem| list.starts_with(stem))
    };
    files.iter().copied().filter(describes).max_by_key(|name| name.len())
}

fn parse(status: &str) -> Vec<Deb> {
    let deb = |[name, architecture, version, section, status]: [&str; 5]| Deb {
        name: name.to_owned(),
        architecture: architecture.to_owned(),
        version: version.to_owned(),
        section: section.to_owned(),
        selection: status.split(' ').next().unwrap_or_default().to_owned(),
        is_installed: !status.ends_with("not-installed") && !status.ends_with("config-files"),
    };
    paragraphs(status, ["Package", "Architecture", "Version", "Section", "Status"])
        .into_iter()
        .map(deb)
        .collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_list_belongs_to_its_release() {
        let files = ["d_dists_stable_InRelease", "d_dists_stable-updates_Release", "_srv_._Release", "lock"];
        let cases = [
            ("d_dists_stable_main_binary-amd64_Packages", Some(files[0])),
            ("d_dists_stable-updates_main_binary-amd64_Packages.lz4", Some(files[1])),
            ("_srv_._Packages", Some(files[2])),
            ("d_dists_stable_main_binary-amd64_Packages.diff_Index", None),
            ("d_dists_stable_main_i18n_Translation-en", None),
        ];
        for (list, expected) in cases {
            assert_eq!(super::release_of(list, &files), expected, "{list}");
        }
    }
}

//! Which files belong to packages, and what those shipped.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use aplomb_modules::Host;
use aplomb_modules::files::Algorithm;

/// How many paths one call of `rpm` gets.
const RPM_BATCH: usize = 500;
/// The sums of all packages are slow to read, and these folders hold nothing of theirs but settings.
const WITHOUT_SUMS: [&str; 7] = ["/etc/", "/usr/local/", "/home/", "/root/", "/run/", "/tmp/", "/var/tmp/"];

/// Reads each of dpkg's files when it is first needed.
pub struct Packaged {
    /// Holds `dpkg` and `ucf`.
    root: PathBuf,
    settings: OnceCell<[String; 2]>,
    sums: OnceCell<String>,
}

impl Packaged {
    pub fn under(root: impl Into<PathBuf>) -> Packaged {
        Packaged { root: root.into(), settings: OnceCell::new(), sums: OnceCell::new() }
    }

    pub fn forget(&mut self) {
        *self = Packaged::under(&self.root);
    }

    fn text(&self, name: impl AsRef<Path>) -> String {
        String::from_utf8_lossy(&fs::read(self.root.join(name)).unwrap_or_default()).into_owned()
    }

    fn texts(&self, extension: &str) -> impl Iterator<Item = String> {
        let entries = self.root.join("dpkg/info").read_dir().into_iter().flatten().flatten();
        let paths = entries.map(|entry| entry.path());
        paths
            .filter(move |path| path.extension().is_some_and(|found| found == extension))
            .map(|path| self.text(path))
    }

    /// Whether the file's content is what an installed package has for that path.
    pub fn has_shipped(&self, path: &str, host: &mut Host) -> bool {
        let Ok(sum) = Algorithm::Md5.of_file(Path::new(path), host) else { return false };
        let [status, ucf] =
            self.settings.get_or_init(|| [self.text("dpkg/status"), self.text("ucf/hashfile")]);
        if status.contains(&format!("\n {path} {sum}")) || ucf.contains(&format!("{sum}  {path}\n")) {
            return true;
        }
        !WITHOUT_SUMS.iter().any(|start| path.starts_with(start)) && self.lists(path, &sum)
    }

    fn lists(&self, path: &str, sum: &str) -> bool {
        let sums = self.sums.get_or_init(|| self.texts("md5sums").collect());
        spellings(path).any(|path| sums.contains(&format!("{sum}  {}\n", path.trim_start_matches('/'))))
    }

    /// Those of `paths` that belong to a package.
    pub fn owned<'p>(&self, paths: &HashSet<&'p str>, host: &mut Host) -> HashSet<&'p str> {
        if paths.is_empty() {
            return HashSet::new();
        }
        if !self.root.join("dpkg/info").is_dir() {
            return owned_by_rpm(&Vec::from_iter(paths.iter().copied()), host);
        }
        let mut unlisted: HashSet<&str> = paths.iter().copied().flat_map(spellings).collect();
        for list in self.texts("list").chain([self.text("dpkg/diversions")]) {
            host.controller.keep_alive();
            list.lines().for_each(|path| _ = unlisted.remove(path));
        }
        let generated = self.text("ucf/hashfile");
        generated
            .lines()
            .filter_map(|line| line.split_once("  "))
            .for_each(|(_, path)| _ = unlisted.remove(path));
        paths
            .iter()
            .copied()
            .filter(|path| spellings(path).any(|spelling| !unlisted.contains(spelling)))
            .collect()
    }
}

/// With a merged `/usr`, a package may list `/usr/bin/ls` as `/bin/ls`.
fn spellings(path: &str) -> impl Iterator<Item = &str> {
    let is_merged = |short: &&str| ["/bin/", "/sbin/", "/lib"].iter().any(|start| short.starts_with(start));
    [path].into_iter().chain(path.strip_prefix("/usr").filter(is_merged))
}

fn owned_by_rpm<'p>(paths: &[&'p str], host: &mut Host) -> HashSet<&'p str> {
    let Ok(rpm) = host.tool("rpm") else { return HashSet::new() };
    let mut owned = HashSet::new();
    for batch in paths.chunks(RPM_BATCH) {
        let command = rpm.clone().args(["-qf", "--queryformat", "[%{FILENAMES}\\n]", "--"]);
        let listed = host.run(&command.args(batch.iter().copied())).unwrap_or_default().stdout;
        let listed: HashSet<&str> = listed.lines().collect();
        owned.extend(batch.iter().filter(|path| spellings(path).any(|spelling| listed.contains(spelling))));
    }
    owned
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_spellings_of_one_file_are_owned() {
        let root = tempfile::tempdir().unwrap();
        fs::create_dir_all(root.path().join("dpkg/info")).unwrap();
        fs::write(root.path().join("dpkg/info/p.list"), "/lib/a\n/share/b\n").unwrap();
        let paths = HashSet::from(["/lib/a", "/usr/lib/a", "/usr/share/b"]);
        let owned =
            Packaged::under(root.path()).owned(&paths, &mut Host::new(&mut crate::tests::Feed::default()));
        assert_eq!(owned, HashSet::from(["/lib/a", "/usr/lib/a"]));
    }

    #[test]
    fn a_sum_is_found_under_either_spelling() {
        let root = tempfile::tempdir().unwrap();
        fs::create_dir_all(root.path().join("dpkg/info")).unwrap();
        fs::write(root.path().join("dpkg/info/p.md5sums"), "01  bin/ls\n02  usr/share/a b\n").unwrap();
        let cases = [
            ("/usr/bin/ls", "01", true),
            ("/usr/bin/ls", "02", false),
            ("/usr/bin/l", "01", false),
            ("/usr/share/a b", "02", true),
        ];
        for (path, sum, expected) in cases {
            assert_eq!(Packaged::under(root.path()).lists(path, sum), expected, "{path}");
        }
    }
}

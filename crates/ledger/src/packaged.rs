//! Which files belong to packages, and what those shipped.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use aplomb_modules::Host;
use aplomb_modules::files::Algorithm;

/// How many paths one call of `rpm` gets.
const RPM_BATCH: usize = 500;

/// Reads each of dpkg's files when it is first needed.
pub struct Packaged {
    /// Holds `dpkg` and `ucf`.
    root: PathBuf,
    settings: OnceCell<[String; 2]>,
    sums: OnceCell<HashSet<String>>,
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
        // The sums of all other files are slow to read, and settings are what people edit.
        let lines = |text: String| text.lines().map(str::to_owned).collect::<Vec<_>>();
        let sums = || self.sums.get_or_init(|| self.texts("md5sums").flat_map(lines).collect());
        !path.starts_with("/etc/")
            && spellings(path)
                .any(|path| sums().contains(&format!("{sum}  {}", path.trim_start_matches('/'))))
    }

    /// Those of `paths` that belong to a package.
    pub fn owned<'p>(&self, paths: &HashSet<&'p str>, host: &mut Host) -> HashSet<&'p str> {
        if paths.is_empty() {
            return HashSet::new();
        }
        if !self.root.join("dpkg/info").is_dir() {
            return owned_by_rpm(&Vec::from_iter(paths.iter().copied()), host);
        }
        let spelled = paths.iter().flat_map(|path| spellings(path).map(move |spelling| (spelling, *path)));
        let spelled: std::collections::HashMap<&str, &str> = spelled.collect();
        let mut owned = HashSet::new();
        for list in self.texts("list").chain([self.text("dpkg/diversions")]) {
            host.controller.keep_alive();
            owned.extend(list.lines().filter_map(|line| spelled.get(line)));
        }
        let generated = self.text("ucf/hashfile");
        owned.extend(generated.lines().filter_map(|line| spelled.get(line.split_once("  ")?.1)));
        owned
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

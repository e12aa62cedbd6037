//! What the applied revision tells the agent to do.

use std::path::Path;
use std::time::Duration;

use aplomb_protocol::ledger::RunInfo;
use aplomb_protocol::{Resource, ResourceKind};
use aplomb_pytext::wildcard;
use serde::{Deserialize, Serialize};

use crate::report::notify::Recipient;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Policy {
    pub host: String,
    pub project: Option<String>,
    /// Reports to a server carry files' three versions.
    pub sends_content: bool,
    /// Absent until a revision has been applied.
    pub charge: Option<Charge>,
    pub interval: Option<Duration>,
    pub check: Option<Duration>,
    pub metrics: Option<String>,
    pub recipients: Vec<Recipient>,
}

/// Where to learn what to watch, and what of that to repair.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Charge {
    pub ledger_folder: String,
    pub state_file: String,
    /// The pattern for the runs that repair.
    pub run: RunInfo,
    pub repair: Vec<String>,
    /// Files that their own service rewrites.
    pub shared: Vec<String>,
}

/// The patterns of `agent.repair`.
pub struct Coverage(Vec<String>);

impl Coverage {
    /// Records name files by their real paths, so links among a pattern's first folders are followed.
    pub fn new(patterns: &[String]) -> Coverage {
        let real = |pattern: &String| {
            let folders = Path::new(pattern).ancestors().skip(1).filter(|above| above.is_absolute());
            let mut literal = folders.filter(|above| !wildcard::has_wildcard(&above.to_string_lossy()));
            let (folder, real) = literal.find_map(|above| Some((above, above.canonicalize().ok()?)))?;
            let rest = Path::new(pattern).strip_prefix(folder).ok()?;
            Some(Path::new(&wildcard::escape(real.to_str()?)).join(rest).to_string_lossy().into_owned())
        };
        Coverage(patterns.iter().map(|pattern| real(pattern).unwrap_or_else(|| pattern.clone())).collect())
    }

    pub fn covers(&self, resource: &Resource) -> bool {
        let path = resource.path();
        self.0.iter().any(|pattern| match (pattern.strip_prefix("unit:"), &path) {
            (Some(unit), _) if resource.kind == ResourceKind::Unit => {
                [&*resource.name, resource.name.trim_end_matches(".service")]
                    .iter()
                    .any(|name| wildcard::matches(unit, name))
            }
            (None, Some(path)) => {
                matches_path(&Vec::from_iter(pattern.split('/')), &Vec::from_iter(path.split('/')))
            }
            _ => false,
        })
    }
}

/// `*` stays within one name, and `**` stands for any number of names.
fn matches_path(pattern: &[&str], names: &[&str]) -> bool {
    // Which starts of `names` the pattern so far can match.
    let mut reached: Vec<bool> = (0..=names.len()).map(|count| count == 0).collect();
    for part in pattern {
        reached = match *part {
            "**" => reached
                .iter()
                .scan(false, |any, here| Some(std::mem::replace(any, *any || *here) || *here))
                .collect(),
            _ => [false]
                .into_iter()
                .chain(names.iter().zip(&reached).map(|(name, here)| *here && wildcard::matches(part, name)))
                .collect(),
        };
    }
    reached[names.len()]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_covers_no_more_than_it_says() {
        for (pattern, resource, expected) in [
            ("/none/ssh/**", "/none/ssh/a/b", true),
            ("/none/ssh/**", "/none/ssh", true),
            ("/none/ssh/**", "/none/sshd/a", false),
            ("/none/*.conf", "/none/a.conf", true),
            ("/none/*.conf", "/none/a/b.conf", false),
            ("/none/**/*.conf", "/none/a/b/c.conf", true),
            ("/none/a", "line:/none/a#x", true),
            ("/**", "unit:cron.service", false),
            ("unit:cron", "unit:cron.service", true),
            ("unit:cron", "unit:cron.timer", false),
            ("unit:*", "/none/a", false),
        ] {
            let coverage = Coverage::new(&[pattern.to_owned()]);
            assert_eq!(coverage.covers(&resource.parse().unwrap()), expected, "{pattern} {resource}");
        }
    }

    #[test]
    fn a_linked_folder_is_followed() {
        let scratch = tempfile::tempdir().unwrap();
        let top = scratch.path().canonicalize().unwrap();
        std::fs::create_dir(top.join("real")).unwrap();
        std::os::unix::fs::symlink("real", top.join("link")).unwrap();
        let coverage = Coverage::new(&[format!("{}/link/*", top.display())]);
        assert!(coverage.covers(&format!("{}/real/a", top.display()).parse().unwrap()));
    }
}

//! SELinux contexts.

use std::path::Path;

use crate::Host;
use crate::host::process::Command;

/// User, role, type and level. A part that is `None` stays as it is.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Label(pub [Option<String>; 4]);

impl Label {
    /// The level has colons of its own.
    pub fn parse(context: &str) -> Label {
        let mut parts = context.splitn(4, ':').map(str::to_owned);
        Label(std::array::from_fn(|_| parts.next()))
    }

    /// What the policy says that `path` should have, as far as it says anything.
    pub fn of_policy(path: &Path, host: &mut Host) -> Label {
        let path = std::path::absolute(path).unwrap_or_default();
        let program = host.which("matchpathcon");
        let output = program.and_then(|program| {
            host.run(&Command::new([program.to_string_lossy(), "-n".into(), path.to_string_lossy()])).ok()
        });
        let context = output.map(|output| output.stdout).filter(|context| context.contains(':'));
        context.map(|context| Label::parse(context.trim())).unwrap_or_default()
    }

    pub fn applied_to(&self, current: &str) -> String {
        let parts = self.0.iter().cloned().zip(Label::parse(current).0);
        parts.filter_map(|(wanted, current)| wanted.or(current)).collect::<Vec<_>>().join(":")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_given_parts_change() {
        let label = Label([None, None, Some("etc_t".into()), None]);
        assert_eq!(label.applied_to("system_u:object_r:tmp_t:s0:c1,c2"), "system_u:object_r:etc_t:s0:c1,c2");
        assert_eq!(label.applied_to("system_u:object_r:tmp_t"), "system_u:object_r:etc_t");
    }
}

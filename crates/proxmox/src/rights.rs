//! What a login may do, as the server says. Nothing is learned by trying.

use std::collections::{BTreeMap, BTreeSet};

use aplomb_template::{Error, Result, Value};

use crate::api::escaped;
use crate::{Api, field, printable, text};

const SEES_GUEST: &str = "VM.Audit";
/// Besides those that end in `.Audit`. Any other privilege, known or not, counts as writing.
const ONLY_READING: [&str; 2] = ["Sys.Syslog", "VM.GuestAgent.FileRead"];

/// By path, each privilege with whether it propagates. One that does not is still held on its own path.
pub struct Rights(BTreeMap<String, BTreeMap<String, bool>>);

impl Rights {
    pub const GRANT: &str = "give the role PVEAuditor on `/`, with propagation, to the user and to its token";

    pub fn ask(api: &Api) -> Result<Rights> {
        let (granted, entries) = api.both(|| api.get("/access/permissions"), || api.list("/access/acl"));
        let mut rights = Rights::read(&granted?)?;
        // The answer leaves out a path on which nothing is held: after a ban, or where a token's roles and its user's have
        // nothing in common. The entries may be someone else's.
        let may_hide =
            |entry: &Value| text(entry, "roleid") == "NoAccess" || text(entry, "path").starts_with("/vms/");
        let doubtful = entries?.into_iter().filter(may_hide);
        rights.ask_about(api, doubtful.map(|entry| text(&entry, "path").to_owned()))?;
        Ok(rights)
    }

    /// Learns of paths that the server did not mention, such as `/vms/101`.
    pub fn ask_about(&mut self, api: &Api, paths: impl Iterator<Item = String>) -> Result<()> {
        let paths: BTreeSet<_> =
            paths.filter(|path| holds_guests(path) && !self.0.contains_key(path)).collect();
        let paths = Vec::from_iter(paths);
        let answers =
            api.each(&paths, |path| api.get(&format!("/access/permissions?path={}", escaped(path))));
        for (path, answer) in paths.into_iter().zip(answers) {
            let held = Rights::read(&answer?)?.0.remove(&path);
            self.0.insert(path, held.unwrap_or_default());
        }
        Ok(())
    }

    fn read(answer: &Value) -> Result<Rights> {
        let paths = answer.as_dict().ok_or_else(|| Error::invalid("/access/permissions gave no mapping"))?;
        let held = |privileges: &Value| {
            let names = privileges.as_dict().into_iter().flat_map(|all| all.keys().map(ToString::to_string));
            let flagged = |name: String| {
                let propagates = field(privileges, &name).as_int() == Some(1);
                (name, propagates)
            };
            names.map(flagged).collect()
        };
        Ok(Rights(paths.iter().map(|(path, privileges)| (path.to_string(), held(privileges))).collect()))
    }

    /// Why the server's lists may lack guests, if they may.
    pub fn blind_spot(&self) -> Option<String> {
        match self.0.get("/vms").and_then(|held| held.get(SEES_GUEST)) {
            None => return Some(format!("it lacks {SEES_GUEST} on /vms")),
            Some(false) => return Some(format!("its {SEES_GUEST} on /vms does not propagate")),
            Some(true) => {}
        }
        // What a pool grants is added to what its guests have, and only a ban takes anything away.
        let hides = |path: &str, held: &BTreeMap<_, _>| match path.starts_with("/vms/") {
            true => !held.contains_key(SEES_GUEST),
            false => holds_guests(path) && held.is_empty(),
        };
        let closed: Vec<&str> =
            self.0.iter().filter(|(path, held)| hides(path, held)).map(|(path, _)| &**path).collect();
        (!closed.is_empty()).then(|| format!("it lacks {SEES_GUEST} on {}", printable(&closed.join(", "))))
    }

    /// Each privilege that can change something, with the first path that has it.
    pub fn writing(&self) -> BTreeMap<&str, &str> {
        let held =
            self.0.iter().rev().flat_map(|(path, held)| held.keys().map(move |name| (&**name, &**path)));
        held.filter(|(name, _)| !name.ends_with(".Audit") && !ONLY_READING.contains(name)).collect()
    }
}

fn holds_guests(path: &str) -> bool {
    path.starts_with("/vms/") || path == "/pool" || path.starts_with("/pool/")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rights(answer: &str) -> Rights {
        Rights::read(&aplomb_template::json::parse(answer).unwrap()).unwrap()
    }

    #[test]
    fn only_an_audit_that_reaches_every_guest_is_whole() {
        for (answer, expected) in [
            (r#"{"/vms": {"VM.Audit": 1}}"#, None),
            (r#"{"/vms": {"VM.Audit": 1}, "/vms/100": {"VM.Audit": 0}, "/pool/a": {"Pool.Audit": 1}}"#, None),
            ("{}", Some("it lacks VM.Audit on /vms")),
            (r#"{"/": {"VM.Audit": 0}, "/vms/100": {"VM.Audit": 1}}"#, Some("it lacks VM.Audit on /vms")),
            (r#"{"/vms": {"VM.Audit": 0}}"#, Some("its VM.Audit on /vms does not propagate")),
            (
                r#"{"/vms": {"VM.Audit": 1}, "/vms/7": {"VM.Backup": 1}, "/pool/a": {}}"#,
                Some("it lacks VM.Audit on /pool/a, /vms/7"),
            ),
        ] {
            assert_eq!(rights(answer).blind_spot().as_deref(), expected, "{answer}");
        }
    }

    #[test]
    fn a_privilege_that_does_not_propagate_still_writes() {
        let answer = r#"{"/": {"Sys.Audit": 1, "Sys.Syslog": 1, "New.Thing": 1},
                         "/vms/7": {"VM.PowerMgmt": 0, "New.Thing": 1, "VM.GuestAgent.Audit": 1}}"#;
        assert_eq!(rights(answer).writing(), [("New.Thing", "/"), ("VM.PowerMgmt", "/vms/7")].into());
    }
}

use aplomb_protocol::{Outcome, Payload, Resource, ResourceKind, fields};

use crate::change::Effect;
use crate::change::account::{AccountAction, AccountChange, Allocation};
use crate::host::accounts;
use crate::host::snapshot::state_from;
use crate::{Claims, Failure, Host, Module, Part, Plan, Result, choices, params};

pub struct Group;

choices! {
    pub enum Presence { Absent = "absent", Present = "present" }
}

params! {
    pub struct Args {
        /// The group.
        name: String,
        /// Whether it exists.
        state: Presence = "present",
        /// Its id.
        gid: Option<u32>,
        /// Give a new group an id from the system's range.
        system: bool = "false",
        /// Allow a `gid` that another group has.
        non_unique: bool = "false",
        /// The lowest id that a new group may get, in place of `GID_MIN` in `/etc/login.defs`.
        gid_min: Option<u32>,
        /// The highest id that a new group may get, in place of `GID_MAX` in `/etc/login.defs`.
        gid_max: Option<u32>,
        /// Remove the group even if it is a user's primary group.
        force: bool = "false",
        /// Look in `/etc/group` alone, and change it with libuser's tools, such as `lgroupadd`.
        local: bool = "false",
    }
}

impl Args {
    fn find(&self, host: &mut Host) -> Option<accounts::Group> {
        if self.local { host.local_group(&self.name) } else { host.group(&self.name) }
    }
}

impl Module for Group {
    const NAME: &'static str = "group";
    const SUMMARY: &'static str = "Adds, renumbers and removes a group.";
    const PART: Part = Part::ACCOUNT;

    type Args = Args;
    type State = Option<accounts::Group>;

    fn observe(args: &Args, _: &Payload, host: &mut Host) -> Result<Self::State> {
        Ok(args.find(host))
    }

    fn plan(args: &Args, group: &Self::State) -> Result<Plan> {
        let Args { gid, system, non_unique, force, local, .. } = *args;
        if non_unique && gid.is_none() {
            return Err(Failure::new("non_unique is True but all of the following are missing: gid"));
        }
        if local {
            refuse_with_local([
                ("force", force),
                ("gid_min", args.gid_min.is_some()),
                ("gid_max", args.gid_max.is_some()),
            ])?;
        }
        let action = match (args.state, group) {
            (Presence::Absent, None) => None,
            (Presence::Absent, Some(group)) => {
                Some(AccountAction::RemoveGroup { before: group.clone(), force })
            }
            (Presence::Present, None) => {
                let allocation =
                    Allocation { system, non_unique, lowest: args.gid_min, highest: args.gid_max };
                Some(AccountAction::AddGroup { gid, allocation })
            }
            (Presence::Present, Some(group)) => gid
                .filter(|gid| *gid != group.gid)
                .map(|new| AccountAction::SetGid { old: group.gid, new, non_unique }),
        };
        let change = action.map(|action| AccountChange { name: args.name.clone(), local, action }.into());
        Ok(Plan { changes: Vec::from_iter(change), ..Plan::default() })
    }

    fn claim(args: &Args, _: &Self::State, claims: &mut Claims) {
        let gid = args.gid.filter(|_| args.state == Presence::Present).map(|gid| ("gid", gid.to_string()));
        let wants = state_from([("state", args.state.to_string())].into_iter().chain(gid));
        claims.named(Resource::new(ResourceKind::Group, &args.name), wants);
    }

    fn report(
        args: &Args,
        _: &Self::State,
        effects: &[Effect],
        host: &mut Host,
        outcome: &mut Outcome,
    ) -> Result<()> {
        let group = args.find(host);
        if !args.state.holds(group.is_some(), effects) {
            return Ok(());
        }
        outcome.fields.extend(fields! { "name" => &args.name, "state" => args.state.to_string() });
        report_output(effects, outcome);
        if let Some(group) = group {
            outcome.fields.extend(fields! { "system" => args.system, "gid" => group.gid });
        }
        Ok(())
    }
}

impl Presence {
    /// False if adding or removing the account was only planned, which leaves nothing to describe.
    pub(super) fn holds(self, exists: bool, effects: &[Effect]) -> bool {
        exists == (self == Presence::Present) || !effects.is_empty()
    }
}

pub(super) fn refuse_with_local(parameters: [(&str, bool); 3]) -> Result<()> {
    match parameters.iter().find(|(_, is_given)| *is_given) {
        Some((name, _)) => Err(Failure::new(format!("'{name}' can not be used with 'local'"))),
        None => Ok(()),
    }
}

/// Adds what the account tools printed, if they did.
pub(super) fn report_output(effects: &[Effect], outcome: &mut Outcome) {
    let printed = Effect::printed(effects).unwrap_or_default();
    let streams = [("stdout", printed.stdout), ("stderr", printed.stderr)].into_iter();
    outcome
        .fields
        .extend(streams.filter(|(_, text)| !text.is_empty()).map(|(name, text)| (name.into(), text.into())));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::testing::planned;

    #[test]
    fn plans() {
        let cases = [
            ("", None, "group:g state absent>present"),
            ("gid=7", None, "group:g state absent>present; group:g gid >7"),
            ("system=yes", Some(1000), ""),
            ("gid=7", Some(7), ""),
            ("gid=7", Some(8), "group:g gid 8>7"),
            ("state=absent", None, ""),
            ("state=absent gid=7", Some(8), "group:g state present>absent"),
            ("non_unique=yes", None, "non_unique is True but all of the following are missing: gid"),
            ("local=yes gid_min=4", None, "'gid_min' can not be used with 'local'"),
        ];
        for (words, gid, expected) in cases {
            let group = gid.map(|gid| accounts::Group { gid, ..accounts::Group::default() });
            assert_eq!(planned::<Group>(&format!("name=g {words}"), &group), expected, "{words}");
        }
    }
}

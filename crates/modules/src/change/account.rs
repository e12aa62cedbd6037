//! Every change to a user or a group.

use std::path::PathBuf;

use aplomb_protocol::{Difference, Resource, ResourceKind};

use super::{Change, Effect, account_home, account_tools};
use crate::host::accounts::{Group, Limit, Secret, User};
use crate::{Host, Result};

#[derive(Clone, Debug, PartialEq)]
pub struct AccountChange {
    pub name: String,
    /// Through libuser's tools, which leave a directory service's accounts alone.
    pub local: bool,
    pub action: AccountAction,
}

#[derive(Clone, Debug, PartialEq)]
pub enum AccountAction {
    AddGroup {
        gid: Option<u32>,
        allocation: Allocation,
    },
    SetGid {
        old: u32,
        new: u32,
        non_unique: bool,
    },
    RemoveGroup {
        before: Group,
        force: bool,
    },
    AddUser {
        profile: Profile,
        allocation: Allocation,
        setup: Setup,
    },
    /// `profile` holds only what differs from `before`.
    ModifyUser {
        before: User,
        profile: Profile,
        non_unique: bool,
        move_home: bool,
    },
    RemoveUser {
        before: User,
        force: bool,
        remove_files: bool,
    },
    /// To a hash.
    SetPassword(Secret),
    SetLock(bool),
    SetLimits(Vec<LimitChange>),
    /// For a user who exists and has none.
    MakeHome {
        skeleton: Option<PathBuf>,
    },
    GenerateKey(Key),
}

/// How an id is chosen.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Allocation {
    pub system: bool,
    pub non_unique: bool,
    pub lowest: Option<u32>,
    pub highest: Option<u32>,
}

/// What is `None` stays as it is, or is left to the system's defaults.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Profile {
    pub uid: Option<u32>,
    /// The primary group, by name or id.
    pub group: Option<String>,
    pub groups: Option<Membership>,
    pub comment: Option<String>,
    pub home: Option<PathBuf>,
    pub shell: Option<String>,
}

/// Of supplementary groups. Each list is whole.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Membership {
    pub old: Vec<String>,
    pub new: Vec<String>,
}

/// What only matters when a user is added.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Setup {
    pub create_home: bool,
    pub skeleton: Option<PathBuf>,
    pub umask: Option<String>,
    pub seuser: Option<String>,
    /// A group has the user's name already, so none is made for the user.
    pub name_is_a_group: bool,
}

/// In days. `None` is no limit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LimitChange {
    pub limit: Limit,
    pub old: Option<i64>,
    pub new: Option<i64>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Key {
    /// Of the private half. A relative path starts at the home folder.
    pub file: PathBuf,
    pub kind: String,
    pub bits: Option<i64>,
    pub comment: Option<String>,
    pub passphrase: Secret,
    pub replace: bool,
}

impl Key {
    /// The private file and the public one.
    pub fn files(&self, user: &User) -> [PathBuf; 2] {
        let private = user.home.join(&self.file);
        let public = private.with_added_extension("pub");
        [private, public]
    }
}

impl From<AccountChange> for Change {
    fn from(change: AccountChange) -> Change {
        Change::Account(Box::new(change))
    }
}

type Property = (&'static str, Option<String>, Option<String>);

impl AccountChange {
    pub(super) fn apply(&self, host: &mut Host) -> Result<Effect> {
        let output = match &self.action {
            AccountAction::MakeHome { skeleton } => {
                account_home::make_home(&self.name, skeleton.as_deref(), host).map(|()| None)
            }
            AccountAction::GenerateKey(key) => {
                account_home::generate_key(&self.name, key, host).map(|()| None)
            }
            _ => account_tools::run(self, host).map(Some),
        };
        host.forget();
        Ok(Effect { output: output?, ..Effect::default() })
    }

    fn is_about_group(&self) -> bool {
        use AccountAction::{AddGroup, RemoveGroup, SetGid};
        matches!(self.action, AddGroup { .. } | SetGid { .. } | RemoveGroup { .. })
    }

    pub(super) fn resource(&self) -> Resource {
        let kind = if self.is_about_group() { ResourceKind::Group } else { ResourceKind::User };
        Resource { kind, name: self.name.clone() }
    }

    pub(super) fn differences(&self) -> Vec<Difference> {
        let created = property("state", Some("absent"), "present");
        let properties = match &self.action {
            AccountAction::AddGroup { gid, .. } => {
                [created].into_iter().chain(gid.map(|gid| property("gid", None, gid))).collect()
            }
            AccountAction::SetGid { old, new, .. } => vec![property("gid", Some(old), new)],
            AccountAction::AddUser { profile, .. } => [vec![created], profile.properties(None)].concat(),
            AccountAction::ModifyUser { before, profile, .. } => profile.properties(Some(before)),
            AccountAction::RemoveGroup { .. } | AccountAction::RemoveUser { .. } => {
                vec![property("state", Some("present"), "absent")]
            }
            AccountAction::SetPassword(_) => vec![("password", None, None)],
            AccountAction::SetLock(lock) => vec![property("password_lock", Some(!lock), *lock)],
            AccountAction::SetLimits(limits) => limits.iter().map(LimitChange::property).collect(),
            AccountAction::MakeHome { .. } => vec![property("home_folder", Some("absent"), "present")],
            AccountAction::GenerateKey(_) => vec![("ssh_key", None, None)],
        };
        let resource = self.resource();
        properties.into_iter().map(|(name, old, wanted)| resource.differs(name, old, wanted)).collect()
    }
}

fn property<T: ToString>(name: &'static str, old: Option<T>, wanted: T) -> Property {
    (name, old.map(|old| old.to_string()), Some(wanted.to_string()))
}

impl Profile {
    fn properties(&self, before: Option<&User>) -> Vec<Property> {
        let properties = [
            self.uid.map(|uid| property("uid", before.map(|user| user.uid), uid)),
            self.group.clone().map(|group| property("group", before.map(|user| user.gid.to_string()), group)),
            self.groups
                .as_ref()
                .map(|groups| property("groups", before.map(|_| groups.old.join(",")), groups.new.join(","))),
            self.comment.as_ref().map(|text| property("comment", before.map(|user| &user.comment), text)),
            self.home
                .as_ref()
                .map(|home| property("home", before.map(|user| user.home.display()), home.display())),
            self.shell.as_ref().map(|shell| property("shell", before.map(|user| &user.shell), shell)),
        ];
        properties.into_iter().flatten().collect()
    }
}

impl LimitChange {
    fn property(&self) -> Property {
        property(self.limit.name(), Some(self.limit.show(self.old)), self.limit.show(self.new))
    }
}

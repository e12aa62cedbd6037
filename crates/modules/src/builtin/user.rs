use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use aplomb_protocol::{Difference, Fields, Outcome, Payload, Remark, Resource, ResourceKind, fields};

use super::group::{Presence, refuse_with_local, report_output};
use crate::change::Effect;
use crate::change::account::{
    AccountAction, AccountChange, Allocation, Key, LimitChange, Membership, Profile, Setup,
};
use crate::host::accounts::{self, Group, Limit, Secret, Shadow};
use crate::host::files::selinux_is_on;
use crate::host::snapshot::{membership, state_from};
use crate::{Claims, Failure, Host, Module, Part, Plan, Result, choices, params};

pub struct User;

choices! {
    pub enum UpdatePassword { Always = "always", OnCreate = "on_create" }
}

params! {
    pub struct Args {
        /// The user.
        name ["user"]: String,
        /// Whether the account exists.
        state: Presence = "present",
        /// Its id.
        uid: Option<u32>,
        /// Allow a `uid` that another user has.
        non_unique: bool = "false",
        /// Give a new user an id from the system's range.
        system: bool = "false",
        /// The lowest id that a new user may get, in place of `UID_MIN` in `/etc/login.defs`.
        uid_min: Option<u32>,
        /// The highest id that a new user may get, in place of `UID_MAX` in `/etc/login.defs`.
        uid_max: Option<u32>,
        /// The primary group, by name or id.
        group: Option<String>,
        /// The supplementary groups. The user leaves all others, unless `append` is set.
        groups: Option<Vec<String>>,
        /// Only add the user to `groups`.
        append: bool = "false",
        /// The account's description, its GECOS field.
        comment: Option<String>,
        /// The login shell.
        shell: Option<PathBuf>,
        /// The home folder.
        home: Option<PathBuf>,
        /// Make the home folder if it is missing.
        create_home ["createhome"]: bool = "true",
        /// When `home` changes, move the old folder there.
        move_home: bool = "false",
        /// The folder whose content a new home starts with.
        skeleton: Option<PathBuf>,
        /// The umask that a new user's home is made with.
        umask: Option<String>,
        /// The SELinux user of a new account.
        seuser: Option<String>,
        /// The password's hash, as it goes in `/etc/shadow`.
        password: Option<String>,
        /// With `on_create`, an existing user keeps the password that it has.
        update_password: UpdatePassword = "always",
        /// Whether the password is locked. Other ways to log in stay open.
        password_lock: Option<bool>,
        /// When the account expires, in seconds since 1970. A negative number means never.
        expires: Option<f64>,
        /// The days that must pass between changes of the password.
        password_expire_min: Option<i64>,
        /// The days for which a password is valid.
        password_expire_max: Option<i64>,
        /// The days of warning before a password expires.
        password_expire_warn: Option<i64>,
        /// The days after a password expires until the account is disabled.
        password_expire_account_disable: Option<i64>,
        /// Give the user an SSH key, unless there is one.
        generate_ssh_key: bool = "false",
        /// The kind of key, as `ssh-keygen -t` takes it.
        ssh_key_type: String = "rsa",
        /// The size of the key.
        ssh_key_bits: Option<i64>,
        /// Where the key goes, from the home folder. If left out, `.ssh/id_` and the kind.
        ssh_key_file: Option<PathBuf>,
        /// If left out, `ansible-generated on` and the host's name.
        ssh_key_comment: Option<String>,
        /// What protects the key.
        ssh_key_passphrase: Option<String>,
        /// Remove a user who is logged in, or replace an existing SSH key.
        force: bool = "false",
        /// Remove the home folder and the mail spool with the user.
        remove: bool = "false",
        /// Look in `/etc/passwd` alone, and change it with libuser's tools, such as `luseradd`.
        local: bool = "false",
        /// For Solaris. It has no effect on Linux.
        _authorization_ignored: Option<String>,
        /// For macOS. It has no effect on Linux.
        _hidden_ignored: Option<bool>,
        /// For the BSDs. It has no effect on Linux.
        _login_class_ignored: Option<String>,
        /// For Solaris. It has no effect on Linux.
        _profile_ignored: Option<String>,
        /// For Solaris. It has no effect on Linux.
        _role_ignored: Option<String>,
    }
}

#[derive(Debug)]
pub enum State {
    Missing { name_is_a_group: bool, has_selinux: bool },
    Exists(Box<Existing>),
}

/// Beyond `user`, it has only what the arguments ask about.
#[derive(Debug, Default)]
pub struct Existing {
    user: accounts::User,
    /// What `group` names.
    primary: Option<Group>,
    /// The names of what `groups` names.
    wanted_groups: Vec<String>,
    memberships: Vec<String>,
    shadow: Shadow,
    has_old_home: bool,
    has_wanted_home: bool,
    has_key: bool,
}

impl Module for User {
    const NAME: &'static str = "user";
    const SUMMARY: &'static str = "Adds, changes and removes a user account.";
    const PART: Part = Part::ACCOUNT;

    type Args = Args;
    type State = State;

    fn observe(args: &Args, _: &Payload, host: &mut Host) -> Result<State> {
        Ok(match (args.find(host), args.state) {
            (Some(user), Presence::Present) => State::Exists(Box::new(observe_existing(args, user, host)?)),
            (Some(user), Presence::Absent) => {
                State::Exists(Box::new(Existing { user, ..Existing::default() }))
            }
            (None, state) => State::Missing {
                name_is_a_group: state == Presence::Present
                    && args.group.is_none()
                    && host.group(&args.name).is_some(),
                has_selinux: selinux_is_on(),
            },
        })
    }

    fn plan(args: &Args, state: &State) -> Result<Plan> {
        args.check()?;
        let mut warnings = args.warnings();
        let actions = match (args.state, state) {
            (Presence::Absent, State::Missing { .. }) => Vec::new(),
            (Presence::Absent, State::Exists(existing)) => {
                let before = existing.user.clone();
                vec![AccountAction::RemoveUser { before, force: args.force, remove_files: args.remove }]
            }
            (Presence::Present, &State::Missing { name_is_a_group, has_selinux }) => {
                if args.seuser.is_some() && !has_selinux {
                    warnings.push("The parameter seuser is ignored, since SELinux is off.".to_owned());
                }
                plan_new(args, name_is_a_group, has_selinux)
            }
            (Presence::Present, State::Exists(existing)) => plan_existing(args, existing),
        };
        let change = |action| AccountChange { name: args.name.clone(), local: args.local, action }.into();
        Ok(Plan { changes: actions.into_iter().map(change).collect(), warnings, ..Plan::default() })
    }

    fn claim(args: &Args, _: &State, claims: &mut Claims) {
        let wants = match args.state {
            Presence::Present => args.wants(),
            Presence::Absent => state_from([("state", "absent")]),
        };
        claims.named(Resource::new(ResourceKind::User, &args.name), wants);
    }

    fn excuse(_: &Args, state: &State, difference: &Difference) -> Option<Remark> {
        let has_key = matches!(state, State::Exists(existing) if existing.has_key);
        (has_key && difference.property == "ssh_key")
            .then(|| Remark::Action("replace the SSH key".to_owned()))
    }

    fn report(
        args: &Args,
        state: &State,
        effects: &[Effect],
        host: &mut Host,
        outcome: &mut Outcome,
    ) -> Result<()> {
        let user = args.find(host);
        if !args.state.holds(user.is_some(), effects) {
            return Ok(());
        }
        outcome.fields.extend(fields! { "name" => &args.name, "state" => args.state.to_string() });
        outcome.fields.extend(match (args.state, state) {
            (Presence::Absent, State::Missing { .. }) => Fields::new(),
            (Presence::Absent, _) => fields! { "force" => args.force, "remove" => args.remove },
            (_, State::Missing { .. }) => {
                fields! { "system" => args.system, "create_home" => args.create_home }
            }
            _ => fields! { "append" => args.append, "move_home" => args.move_home },
        });
        report_output(effects, outcome);
        if let Some(user) = user {
            outcome.fields.extend(describe(args, &user, host)?);
        }
        Ok(())
    }
}

impl Args {
    fn find(&self, host: &mut Host) -> Option<accounts::User> {
        if self.local { host.local_user(&self.name) } else { host.user(&self.name) }
    }

    fn check(&self) -> Result<()> {
        if self.local {
            let (lowest, highest) = (self.uid_min.is_some(), self.uid_max.is_some());
            refuse_with_local([("umask", self.umask.is_some()), ("uid_min", lowest), ("uid_max", highest)])?;
        }
        if self.password.as_ref().is_some_and(|hash| hash.contains([':', '\n', '\r', '\0'])) {
            return Err(Failure::new(
                "value of password cannot hold a colon or a line break; it must be a hash",
            ));
        }
        if self.ssh_key_passphrase.as_ref().is_some_and(|words| words.contains(['\n', '\r', '\0'])) {
            return Err(Failure::new("value of ssh_key_passphrase cannot hold a line break"));
        }
        Ok(())
    }

    fn warnings(&self) -> Vec<String> {
        let warnings = [
            (
                self.password.as_deref().is_some_and(|hash| !looks_hashed(hash)),
                "The password does not look like a hash, so no login will match it. Use the password_hash filter.",
            ),
            (self.append && self.groups.is_none(), "The parameter append has no effect without groups."),
        ];
        warnings.iter().filter(|(applies, _)| *applies).map(|(_, text)| text.to_string()).collect()
    }

    /// An item of the list may be a list with commas itself.
    fn group_names(&self) -> impl Iterator<Item = &str> {
        let names = self.groups.iter().flatten().flat_map(|item| item.split(','));
        names.map(str::trim).filter(|name| !name.is_empty())
    }

    fn limits(&self) -> impl Iterator<Item = (Limit, Option<i64>)> {
        let limits = [
            (Limit::MinimumAge, self.password_expire_min),
            (Limit::MaximumAge, self.password_expire_max),
            (Limit::Warning, self.password_expire_warn),
            (Limit::Inactivity, self.password_expire_account_disable),
            (Limit::Expiry, self.expires.map(|seconds| (seconds / 86_400.0).floor() as i64)),
        ];
        limits.into_iter().filter_map(|(limit, days)| Some((limit, Some(days?).filter(|days| *days >= 0))))
    }

    fn wants(&self) -> aplomb_protocol::State {
        let Profile { uid, group, comment, home, shell, .. } = self.profile(None);
        let groups: BTreeSet<&str> = self.group_names().collect();
        let is_whole = self.groups.is_some() && !self.append;
        let password = self.password.clone().filter(|_| self.update_password == UpdatePassword::Always);
        let given = [
            ("state", Some("present".to_owned())),
            ("uid", uid.map(|uid| uid.to_string())),
            ("group", group),
            ("groups", is_whole.then(|| Vec::from_iter(groups.iter().copied()).join(","))),
            ("comment", comment),
            ("home", home.map(|home| home.to_string_lossy().into_owned())),
            ("shell", shell),
            ("password", password.map(|hash| Secret(hash).digest())),
            ("password_lock", self.password_lock.map(|lock| lock.to_string())),
        ];
        let mut wants = state_from(given.into_iter().filter_map(|(name, value)| Some((name, value?))));
        wants.extend(state_from(self.limits().map(|(limit, days)| (limit.name(), limit.show(days)))));
        wants.extend(groups.into_iter().filter(|_| self.append).map(membership));
        wants
    }

    fn key(&self) -> Option<Key> {
        self.generate_ssh_key.then(|| Key {
            file: self
                .ssh_key_file
                .clone()
                .unwrap_or_else(|| format!(".ssh/id_{}", self.ssh_key_type).into()),
            kind: self.ssh_key_type.clone(),
            bits: self.ssh_key_bits,
            comment: self.ssh_key_comment.clone(),
            passphrase: Secret(self.ssh_key_passphrase.clone().unwrap_or_default()),
            replace: self.force,
        })
    }

    fn set_password(&self, hash: &str) -> AccountAction {
        let lock = if self.password_lock == Some(true) { "!" } else { "" };
        AccountAction::SetPassword(Secret(format!("{lock}{hash}")))
    }

    fn profile(&self, groups: Option<Membership>) -> Profile {
        Profile {
            uid: self.uid,
            group: self.group.clone(),
            groups,
            comment: self.comment.clone(),
            home: self.home.clone(),
            shell: self.shell.as_ref().map(|shell| shell.to_string_lossy().into_owned()),
        }
    }
}

fn looks_hashed(password: &str) -> bool {
    let hash = password.trim_start_matches(['!', '*']);
    hash.is_empty() || hash.starts_with('$') && hash.matches('$').count() >= 3
}

fn observe_existing(args: &Args, user: accounts::User, host: &mut Host) -> Result<Existing> {
    let mut existing = Existing { user, ..Existing::default() };
    existing.primary = args.group.as_ref().map(|group| host.required_group(group)).transpose()?;
    if args.groups.is_some() {
        existing.memberships = host.groups_of(&args.name).into_iter().map(|(name, _)| name).collect();
    }
    for name in args.group_names() {
        let group = host.required_group(name)?;
        // A directory service's group, which the local files do not show.
        if group.members.contains(&args.name) && !existing.memberships.contains(&group.name) {
            existing.memberships.push(group.name.clone());
        }
        existing.wanted_groups.push(group.name);
    }
    if args.password.is_some() || args.password_lock.is_some() || args.limits().next().is_some() {
        existing.shadow = host.shadow(&args.name)?.unwrap_or_default();
    }
    // What cannot be looked at is not for us to make.
    let mut exists = |path: &Path| !matches!(host.lstat(path), Ok(None));
    let mut user = existing.user.clone();
    existing.has_old_home = exists(&user.home);
    user.home = args.home.clone().unwrap_or(user.home);
    existing.has_wanted_home = exists(&user.home);
    if let Some(key) = args.key() {
        let is_moving = args.move_home && !existing.has_wanted_home;
        existing.has_key =
            key.files(if is_moving { &existing.user } else { &user }).iter().any(|file| exists(file));
    }
    Ok(existing)
}

fn plan_new(args: &Args, name_is_a_group: bool, has_selinux: bool) -> Vec<AccountAction> {
    let new: Vec<String> = args.group_names().map(str::to_owned).collect();
    let add = AccountAction::AddUser {
        profile: args.profile((!new.is_empty()).then(|| Membership { old: Vec::new(), new })),
        allocation: Allocation {
            system: args.system,
            non_unique: args.non_unique,
            lowest: args.uid_min,
            highest: args.uid_max,
        },
        setup: Setup {
            create_home: args.create_home,
            skeleton: args.skeleton.clone(),
            umask: args.umask.clone(),
            seuser: args.seuser.clone().filter(|_| has_selinux),
            name_is_a_group,
        },
    };
    let password = args.password.as_ref().map(|hash| args.set_password(hash));
    [Some(add), set_limits(args, None), password, args.key().map(AccountAction::GenerateKey)]
        .into_iter()
        .flatten()
        .collect()
}

fn plan_existing(args: &Args, existing: &Existing) -> Vec<AccountAction> {
    let (user, wanted) = (&existing.user, args.profile(None));
    let profile = Profile {
        uid: wanted.uid.filter(|uid| *uid != user.uid),
        group: existing
            .primary
            .as_ref()
            .filter(|group| group.gid != user.gid)
            .map(|group| group.gid.to_string()),
        groups: membership_change(args, existing),
        comment: wanted.comment.filter(|comment| *comment != user.comment),
        home: wanted.home.filter(|home| *home != user.home),
        shell: wanted.shell.filter(|shell| *shell != user.shell),
    };
    let move_home = args.move_home && profile.home.is_some() && existing.has_old_home;
    let needs_home = args.create_home && !existing.has_wanted_home && !move_home;
    let actions = [
        (profile != Profile::default()).then(|| AccountAction::ModifyUser {
            before: user.clone(),
            profile,
            non_unique: args.non_unique,
            move_home,
        }),
        set_limits(args, Some(&existing.shadow)),
        password_change(args, &existing.shadow.hash.0),
        needs_home.then(|| AccountAction::MakeHome { skeleton: args.skeleton.clone() }),
        args.key().filter(|key| key.replace || !existing.has_key).map(AccountAction::GenerateKey),
    ];
    actions.into_iter().flatten().collect()
}

fn membership_change(args: &Args, existing: &Existing) -> Option<Membership> {
    args.groups.as_ref()?;
    let kept = existing.memberships.iter().filter(|_| args.append);
    let [old, new] = [existing.memberships.clone(), kept.chain(&existing.wanted_groups).cloned().collect()]
        .map(|mut names: Vec<String>| {
            names.sort();
            names.dedup();
            names
        });
    (old != new).then_some(Membership { old, new })
}

/// A lock is no part of the password: the same hash leaves it on.
fn password_change(args: &Args, current: &str) -> Option<AccountAction> {
    let differs = |hash: &&String| hash.trim_start_matches('!') != current.trim_start_matches('!');
    match args.password.as_ref().filter(differs) {
        Some(hash) if args.update_password == UpdatePassword::Always => Some(args.set_password(hash)),
        _ => args.password_lock.filter(|lock| *lock != current.starts_with('!')).map(AccountAction::SetLock),
    }
}

/// A new user has no `shadow` yet, and starts with the system's defaults.
fn set_limits(args: &Args, shadow: Option<&Shadow>) -> Option<AccountAction> {
    let changes = args.limits().filter_map(|(limit, new)| {
        let old = shadow.map(|shadow| shadow.limits[limit as usize]);
        (old != Some(new)).then_some(LimitChange { limit, old: old.flatten(), new })
    });
    Some(changes.collect::<Vec<_>>()).filter(|changes| !changes.is_empty()).map(AccountAction::SetLimits)
}

fn describe(args: &Args, user: &accounts::User, host: &mut Host) -> Result<Fields> {
    let groups = host.groups_of(&user.name).into_iter().filter(|(_, gid)| *gid != user.gid);
    let mut fields = fields! {
        "uid" => user.uid,
        "group" => user.gid,
        "groups" => groups.map(|(name, _)| name).collect::<Vec<_>>().join(","),
        "comment" => &user.comment,
        "home" => user.home.as_path(),
        "shell" => &user.shell,
    };
    if args.password.is_some() {
        fields.insert("password".to_owned(), "NOT_LOGGING_PASSWORD".into());
    }
    if let Some([private, public]) = args.key().filter(|_| host.detailed).map(|key| key.files(user)) {
        let command = host.tool("ssh-keygen")?.args(["-l", "-f", &private.to_string_lossy()]);
        let public = host.read(&public).ok().map(|bytes| String::from_utf8_lossy(&bytes).trim().to_owned());
        fields.extend(fields! {
            "ssh_fingerprint" => host.run(&command)?.stdout.trim(),
            "ssh_key_file" => private.as_path(),
            "ssh_public_key" => public,
        });
    }
    Ok(fields)
}

#[cfg(test)]
mod tests;

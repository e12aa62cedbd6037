//! Changes to accounts, made to the overlay, with the ids and defaults that the shadow tools would choose.

use std::path::{Path, PathBuf};

use super::Fact;
use crate::change::Effect;
use crate::change::account::{AccountAction, AccountChange, Allocation, Key, Profile, Setup};
use crate::change::account_home::{SKELETON, existing_user, owned_by};
use crate::change::file::{Content, FileAction, FileChange};
use crate::change::file_attributes::Settings;
use crate::files::missing_folders;
use crate::host::accounts::{Group, Secret, Shadow, User, login_setting, read_etc};
use crate::host::files::{Kind, folder_of, umask};
use crate::{Failure, Host, Result};

/// `users`, for an account that gets no group of its own.
const DEFAULT_GID: u32 = 100;

impl AccountChange {
    pub(crate) fn pretend(&self, host: &mut Host) -> Result<Effect> {
        let name = &self.name;
        match &self.action {
            AccountAction::AddGroup { gid, allocation } => {
                let gid = gid.unwrap_or_else(|| free_gid(allocation, host));
                host.pretend_group(Group { name: name.clone(), gid, members: Vec::new() });
            }
            AccountAction::SetGid { new, .. } => {
                let group = host.required_group(name)?;
                for user in host.local_users().into_iter().filter(|user| user.gid == group.gid) {
                    host.pretend_user(User { gid: *new, ..user });
                }
                host.pretend_group(Group { gid: *new, ..group });
            }
            AccountAction::RemoveGroup { .. } => host.record(Fact::Group(name.clone(), None)),
            AccountAction::AddUser { profile, allocation, setup } => {
                add_user(name, profile, allocation, setup, host)?
            }
            AccountAction::ModifyUser { before, profile, move_home, .. } => {
                let user = set_profile(before.clone(), profile, host)?;
                if *move_home {
                    make_home(&user, None, host)?;
                    host.pretend_pending(format!("moving the home of {name}"));
                }
            }
            AccountAction::RemoveUser { before, remove_files, .. } => {
                remove_user(before, *remove_files, host)?
            }
            AccountAction::SetPassword(hash) => host.amend_shadow(name, |shadow| shadow.hash = hash.clone()),
            AccountAction::SetLock(lock) => {
                host.amend_shadow(name, |Shadow { hash: Secret(hash), .. }| {
                    *hash = format!("{}{}", if *lock { "!" } else { "" }, hash.trim_start_matches('!'));
                })
            }
            AccountAction::SetLimits(limits) => host.amend_shadow(name, |shadow| {
                limits.iter().for_each(|change| shadow.limits[change.limit as usize] = change.new);
            }),
            AccountAction::MakeHome { skeleton } => {
                make_home(
                    &existing_user(name, host)?,
                    Some(skeleton.as_deref().unwrap_or(SKELETON.as_ref())),
                    host,
                )?;
            }
            AccountAction::GenerateKey(key) => make_key(&existing_user(name, host)?, key, host)?,
        }
        Ok(Effect::default())
    }
}

impl Host<'_> {
    fn pretend_user(&mut self, user: User) {
        self.record(Fact::User(user.name.clone(), Some(user)));
    }

    fn pretend_group(&mut self, group: Group) {
        self.record(Fact::Group(group.name.clone(), Some(group)));
    }

    fn amend_shadow(&mut self, user: &str, change: impl FnOnce(&mut Shadow)) {
        let mut shadow = self.shadow(user).ok().flatten().unwrap_or_default();
        change(&mut shadow);
        self.record(Fact::Shadow(user.to_owned(), Some(shadow)));
    }
}

fn add_user(
    name: &str,
    profile: &Profile,
    allocation: &Allocation,
    setup: &Setup,
    host: &mut Host,
) -> Result<()> {
    let used: Vec<u32> = host.local_users().iter().map(|user| user.uid).collect();
    let uid = profile.uid.unwrap_or_else(|| free_id("UID", allocation, &used));
    let has_own_group = profile.group.is_none() && !setup.name_is_a_group;
    let gid = match has_own_group {
        false => DEFAULT_GID,
        true if host.group_by_id(uid).is_none() => uid,
        true => free_gid(&Allocation { system: allocation.system, ..Allocation::default() }, host),
    };
    let defaults = read_etc("default/useradd");
    let default =
        |key: &str| defaults.lines().rev().find_map(|line| line.strip_prefix(key)?.strip_prefix('='));
    let (home, shell) =
        (Path::new(default("HOME").unwrap_or("/home")).join(name), default("SHELL").unwrap_or("/bin/sh"));
    let user =
        User { name: name.to_owned(), uid, gid, comment: String::new(), home, shell: shell.to_owned() };
    let user = set_profile(user, profile, host)?;
    if has_own_group {
        host.pretend_group(Group { name: name.to_owned(), gid, members: Vec::new() });
    }
    let login_defs = read_etc("login.defs");
    let days = |key| login_setting(&login_defs, key).filter(|_| !allocation.system)?.parse().ok();
    let limits = [days("PASS_MIN_DAYS"), days("PASS_MAX_DAYS"), days("PASS_WARN_AGE"), None, None];
    host.record(Fact::Shadow(name.to_owned(), Some(Shadow { hash: Secret("!".to_owned()), limits })));
    if setup.create_home {
        make_home(&user, Some(setup.skeleton.as_deref().unwrap_or(SKELETON.as_ref())), host)?;
    }
    Ok(())
}

fn set_profile(old: User, profile: &Profile, host: &mut Host) -> Result<User> {
    let primary = profile.group.as_ref().map(|group| host.required_group(group)).transpose()?;
    if let Some(groups) = &profile.groups {
        set_groups(&old.name, &groups.new, host)?;
    }
    let user = User {
        uid: profile.uid.unwrap_or(old.uid),
        gid: primary.map_or(old.gid, |group| group.gid),
        comment: profile.comment.clone().unwrap_or(old.comment),
        home: profile.home.clone().unwrap_or(old.home),
        shell: profile.shell.clone().unwrap_or(old.shell),
        name: old.name,
    };
    host.pretend_user(user.clone());
    Ok(user)
}

fn set_groups(user: &str, names: &[String], host: &mut Host) -> Result<()> {
    let wanted = names.iter().map(|name| host.required_group(name)).collect::<Result<Vec<_>>>()?;
    let old: Vec<Group> = host.groups_of(user).iter().filter_map(|(name, _)| host.group(name)).collect();
    for (groups, is_member) in [(old, false), (wanted, true)] {
        for mut group in groups {
            group.members.retain(|member| member != user);
            group.members.extend(is_member.then(|| user.to_owned()));
            host.pretend_group(group);
        }
    }
    Ok(())
}

fn remove_user(user: &User, remove_files: bool, host: &mut Host) -> Result<()> {
    set_groups(&user.name, &[], host)?;
    host.record(Fact::User(user.name.clone(), None));
    host.record(Fact::Shadow(user.name.clone(), None));
    let is_unused = host.local_users().iter().all(|other| other.gid != user.gid);
    if is_unused
        && host.group(&user.name).is_some_and(|group| group.gid == user.gid && group.members.is_empty())
    {
        host.record(Fact::Group(user.name.clone(), None));
    }
    if remove_files && host.lstat(&user.home)?.is_some_and(|home| home.uid == user.uid) {
        FileChange::new(&user.home, None, FileAction::Remove).pretend(host)?;
    }
    Ok(())
}

fn free_gid(allocation: &Allocation, host: &mut Host) -> u32 {
    let used: Vec<u32> = host.local_groups().iter().map(|group| group.gid).collect();
    free_id("GID", allocation, &used)
}

/// `kind` is `UID` or `GID`. Ordinary ids count up from the highest in use, and the system's down from the lowest.
fn free_id(kind: &str, allocation: &Allocation, used: &[u32]) -> u32 {
    let login_defs = read_etc("login.defs");
    let (prefix, lowest, highest) = if allocation.system { ("SYS_", 101, 999) } else { ("", 1000, 60_000) };
    let bound = |end| login_setting(&login_defs, &format!("{prefix}{kind}_{end}"))?.parse().ok();
    let (asked_lowest, asked_highest) =
        if allocation.system { (None, None) } else { (allocation.lowest, allocation.highest) };
    let lowest = asked_lowest.or_else(|| bound("MIN")).unwrap_or(lowest);
    let highest = asked_highest.or_else(|| bound("MAX")).unwrap_or(highest);
    let taken = used.iter().filter(|id| (lowest..=highest).contains(*id));
    let next = match allocation.system {
        true => taken.min().map_or(highest, |id| id.saturating_sub(1)),
        false => taken.max().map_or(lowest, |id| id.saturating_add(1)),
    };
    let gap = || (lowest..=highest).rfind(|id| !used.contains(id));
    Some(next).filter(|id| (lowest..=highest).contains(id)).or_else(gap).unwrap_or(next)
}

fn make_home(user: &User, skeleton: Option<&Path>, host: &mut Host) -> Result<()> {
    if host.lstat(&user.home)?.is_some() {
        return Ok(());
    }
    for folder in missing_folders(folder_of(&user.home), host)? {
        FileChange::new(folder, None, FileAction::MakeFolder).pretend(host)?;
    }
    let mode = host.home_mode().unwrap_or(0o777 & !umask());
    FileChange::new(&user.home, None, FileAction::MakeFolder).with(owned_by(user, mode)).pretend(host)?;
    let mut folders: Vec<(PathBuf, PathBuf)> =
        Vec::from_iter(skeleton.map(|from| (from.into(), user.home.clone())));
    while let Some((from, to)) = folders.pop() {
        for name in host.list(&from).unwrap_or_default() {
            let (source, copy) = (from.join(&name), to.join(&name));
            let Some(stat) = host.lstat(&source)? else { continue };
            let action = match stat.kind {
                Kind::Folder => FileAction::MakeFolder,
                Kind::Link => FileAction::Link { target: host.read_link(&source)? },
                Kind::File => Content::File(source.clone()).into(),
                _ => continue,
            };
            FileChange::new(&copy, None, action).with(owned_by(user, stat.mode)).pretend(host)?;
            folders.extend(stat.is_folder().then_some((source, copy)));
        }
    }
    Ok(())
}

fn make_key(user: &User, key: &Key, host: &mut Host) -> Result<()> {
    let [private, public] = key.files(user);
    if !key.replace && host.lstat(&private)?.is_some() {
        return Ok(());
    }
    if key.file.is_relative() && host.stat(&user.home)?.is_none() {
        return Err(Failure::lacking(format!("User {} home directory does not exist", user.name)));
    }
    let folder = folder_of(&private);
    if host.stat(folder)?.is_none() {
        FileChange::new(folder, None, FileAction::MakeFolder).with(owned_by(user, 0o700)).pretend(host)?;
    }
    for (path, mode) in [(&private, 0o600), (&public, 0o644)] {
        let attributes = owned_by(user, mode);
        let settings = Settings::resolve(&attributes, path, host)?;
        host.pretend_unknown_file(path, &settings)?;
    }
    Ok(())
}

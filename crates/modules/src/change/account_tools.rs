//! Changing accounts through the system's own tools, which lock the files and tell the name caches.

use aplomb_protocol::ResourceKind;

use super::account::{AccountAction, AccountChange, Allocation, LimitChange, Membership, Profile, Setup};
use crate::host::accounts::Limit;
use crate::host::files::folder_of;
use crate::host::process::{Command, Output};
use crate::{Failure, Host, Result};

pub(super) fn run(change: &AccountChange, host: &mut Host) -> Result<Output> {
    if let AccountAction::AddUser { profile, setup, .. } = &change.action {
        prepare_user(profile, setup, host)?;
    }
    let mut printed = Output::default();
    for mut command in commands(change) {
        command.argv.splice(..1, host.tool(command.program())?.argv);
        let output = host.run(&command)?;
        if output.rc != 0 {
            let failure = Failure::new(output.stderr).with("name", &change.name);
            let is_user = change.resource().kind == ResourceKind::User;
            return Err(if is_user { failure.with("rc", output.rc) } else { failure });
        }
        printed.stdout += &output.stdout;
        printed.stderr += &output.stderr;
    }
    Ok(printed)
}

/// The groups are checked only now, since in a dry run an earlier task has not made them.
fn prepare_user(profile: &Profile, setup: &Setup, host: &mut Host) -> Result<()> {
    for group in profile.group.iter().chain(profile.groups.iter().flat_map(|groups| &groups.new)) {
        host.required_group(group)?;
    }
    match profile.home.as_deref().map(folder_of) {
        Some(parent) if setup.create_home => {
            std::fs::create_dir_all(parent).map_err(Failure::cannot("create the directory", parent))
        }
        _ => Ok(()),
    }
}

/// A command line in the making.
struct Line(Vec<String>);

impl Line {
    fn flag(mut self, flag: &str, is_set: bool) -> Line {
        self.0.extend(is_set.then(|| flag.to_owned()));
        self
    }

    fn option(mut self, flag: &str, value: Option<impl ToString>) -> Line {
        self.0.extend(value.into_iter().flat_map(|value| [flag.to_owned(), value.to_string()]));
        self
    }

    /// Overrides a setting of `/etc/login.defs`.
    fn setting(self, name: &str, value: Option<impl std::fmt::Display>) -> Line {
        self.option("-K", value.map(|value| format!("{name}={value}")))
    }

    fn allocation(self, id: &str, allocation: &Allocation) -> Line {
        (self.flag("-r", allocation.system))
            .setting(&format!("{id}_MIN"), allocation.lowest)
            .setting(&format!("{id}_MAX"), allocation.highest)
    }

    fn profile(self, profile: &Profile, non_unique: bool) -> Line {
        (self.option("-u", profile.uid))
            .flag("-o", non_unique && profile.uid.is_some())
            .option("-g", profile.group.as_ref())
            .option("-c", profile.comment.as_ref())
            .option("-d", profile.home.as_ref().map(|home| home.display()))
            .option("-s", profile.shell.as_ref())
    }

    fn on(self, name: &str) -> Command {
        Command::new(self.0).args(["--", name])
    }
}

fn commands(change: &AccountChange) -> Vec<Command> {
    let AccountChange { name, local, action } = change;
    let tool = |tool: &str| Line(vec![format!("{}{tool}", if *local { "l" } else { "" })]);
    let line = match action {
        AccountAction::AddGroup { gid, allocation } => tool("groupadd")
            .option("-g", *gid)
            .flag("-o", allocation.non_unique)
            .allocation("GID", allocation),
        AccountAction::SetGid { new, non_unique, .. } => {
            tool("groupmod").option("-g", Some(new)).flag("-o", *non_unique)
        }
        AccountAction::RemoveGroup { force, .. } => tool("groupdel").flag("-f", *force),
        AccountAction::AddUser { profile, allocation, setup } => {
            let line = tool("useradd").profile(profile, allocation.non_unique).allocation("UID", allocation);
            return with_groups(change, set_up(line, setup, *local), profile.groups.as_ref());
        }
        AccountAction::ModifyUser { profile, non_unique, move_home, .. } => {
            let line = tool("usermod").profile(profile, *non_unique).flag("-m", *move_home);
            return with_groups(change, line, profile.groups.as_ref());
        }
        AccountAction::RemoveUser { force, remove_files, .. } => {
            tool("userdel").flag("-f", *force && !local).flag("-r", *remove_files)
        }
        AccountAction::SetLock(lock) => tool("usermod").flag("-L", *lock).flag("-U", !lock),
        AccountAction::SetLimits(limits) => limits.iter().fold(Line(vec!["chage".to_owned()]), set_limit),
        // Through a pipe, since every user can read a command line.
        AccountAction::SetPassword(hash) => {
            let stdin = Some(format!("{name}:{}\n", hash.0).into_bytes());
            return vec![Command { stdin, ..Command::new(["chpasswd", "-e"]) }];
        }
        AccountAction::MakeHome { .. } | AccountAction::GenerateKey(_) => return Vec::new(),
    };
    vec![line.on(name)]
}

fn set_up(line: Line, setup: &Setup, local: bool) -> Line {
    let line = line.flag(if local { "-n" } else { "-N" }, setup.name_is_a_group);
    let line = line.option("-Z", setup.seuser.as_ref());
    if !setup.create_home {
        return line.flag("-M", true);
    }
    (line.flag("-m", !local))
        .option("-k", setup.skeleton.as_ref().map(|folder| folder.display()))
        .setting("UMASK", setup.umask.as_ref())
}

fn with_groups(change: &AccountChange, line: Line, groups: Option<&Membership>) -> Vec<Command> {
    let user = change.name.as_str();
    let Some(Membership { old, new }) = groups else { return vec![line.on(user)] };
    if !change.local {
        return vec![line.option("-G", Some(new.join(","))).on(user)];
    }
    // libuser changes members group by group.
    let has_work = line.0.len() > 1 || matches!(change.action, AccountAction::AddUser { .. });
    let joined = new.iter().filter(|group| !old.contains(group)).map(|group| ("-M", group));
    let left = old.iter().filter(|group| !new.contains(group)).map(|group| ("-m", group));
    let members =
        joined.chain(left).map(|(flag, group)| Command::new(["lgroupmod", flag, user, "--", group]));
    has_work.then(|| line.on(user)).into_iter().chain(members).collect()
}

fn set_limit(line: Line, change: &LimitChange) -> Line {
    let flag = match change.limit {
        Limit::MinimumAge => "-m",
        Limit::MaximumAge => "-M",
        Limit::Warning => "-W",
        Limit::Inactivity => "-I",
        Limit::Expiry => "-E",
    };
    line.option(flag, Some(change.new.unwrap_or(-1)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::accounts::{Secret, User};

    #[test]
    fn command_lines() {
        let groups = Membership { old: vec!["a".into(), "b".into()], new: vec!["b".into(), "c".into()] };
        let regroup = AccountAction::ModifyUser {
            before: User::default(),
            profile: Profile { groups: Some(groups), ..Profile::default() },
            non_unique: true,
            move_home: false,
        };
        let add = AccountAction::AddUser {
            profile: Profile { comment: Some("-r".into()), ..Profile::default() },
            allocation: Allocation { system: true, ..Allocation::default() },
            setup: Setup { create_home: true, name_is_a_group: true, ..Setup::default() },
        };
        let cases = [
            (false, add.clone(), "useradd -c -r -r -N -m -- -x"),
            (true, add, "luseradd -c -r -r -n -- -x"),
            (false, regroup.clone(), "usermod -G b,c -- -x"),
            (true, regroup, "lgroupmod -M -x -- c; lgroupmod -m -x -- a"),
            (false, AccountAction::SetPassword(Secret("$6$hash".into())), "chpasswd -e"),
        ];
        for (local, action, expected) in cases {
            let commands = commands(&AccountChange { name: "-x".into(), local, action });
            let lines: Vec<_> = commands.iter().map(|command| command.argv.join(" ")).collect();
            assert_eq!(lines.join("; "), expected);
        }
    }
}

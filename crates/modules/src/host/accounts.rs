//! Users and groups. The local files are parsed once, and `getent` is asked only for what they lack,
//! because a static program cannot load the system's name services.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::host::process::Command;
use crate::pretence::Overlay;
use crate::{Failure, Host, Result};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct User {
    pub name: String,
    pub uid: u32,
    /// Of the primary group.
    pub gid: u32,
    pub comment: String,
    pub home: PathBuf,
    pub shell: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Group {
    pub name: String,
    pub gid: u32,
    pub members: Vec<String>,
}

/// A password's hash, or a passphrase.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Secret(pub String);

impl Secret {
    /// Of a hash, with or without a lock.
    pub fn digest(&self) -> String {
        aplomb_protocol::Digest::of(self.0.trim_start_matches('!').as_bytes()).to_string()
    }
}

impl std::fmt::Debug for Secret {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Secret(..)")
    }
}

/// A user's line in `/etc/shadow`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Shadow {
    /// With `!` in front if it is locked.
    pub hash: Secret,
    /// In days, indexed by [`Limit`].
    pub limits: [Option<i64>; 5],
}

/// In the order of `/etc/shadow`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    MinimumAge,
    MaximumAge,
    Warning,
    Inactivity,
    /// Counted from 1970.
    Expiry,
}

impl Limit {
    pub const ALL: [Limit; 5] =
        [Limit::MinimumAge, Limit::MaximumAge, Limit::Warning, Limit::Inactivity, Limit::Expiry];

    /// As a parameter of `user`.
    pub fn name(self) -> &'static str {
        match self {
            Limit::MinimumAge => "password_expire_min",
            Limit::MaximumAge => "password_expire_max",
            Limit::Warning => "password_expire_warn",
            Limit::Inactivity => "password_expire_account_disable",
            Limit::Expiry => "expires",
        }
    }

    pub fn show(self, days: Option<i64>) -> String {
        match days {
            None => "none".to_owned(),
            Some(days) if self == Limit::Expiry => jiff::Timestamp::from_second(days.saturating_mul(86_400))
                .map_or(days.to_string(), |time| time.strftime("%F").to_string()),
            Some(days) => days.to_string(),
        }
    }
}

/// One line of an account database.
trait Record: Clone {
    /// Its name for `getent`, in `nsswitch.conf` and under `/etc`.
    const DATABASE: &'static str;

    fn parse(line: &str) -> Option<Self>;
    fn name(&self) -> &str;
    fn id(&self) -> u32;
    fn cache(accounts: &mut Accounts) -> &mut Option<Table<Self>>;
    /// By name. `None` is one that was removed.
    fn pretended(overlay: &Overlay) -> &BTreeMap<String, Option<Self>>;
}

impl Record for User {
    const DATABASE: &'static str = "passwd";

    fn parse(line: &str) -> Option<User> {
        let mut fields = line.splitn(7, ':');
        Some(User {
            name: fields.next()?.to_owned(),
            uid: fields.nth(1)?.parse().ok()?,
            gid: fields.next()?.parse().ok()?,
            comment: fields.next().unwrap_or_default().to_owned(),
            home: fields.next().unwrap_or_default().into(),
            shell: fields.next().unwrap_or_default().to_owned(),
        })
    }

    fn name(&self) -> &str {
        &self.name
    }

    fn id(&self) -> u32 {
        self.uid
    }

    fn cache(accounts: &mut Accounts) -> &mut Option<Table<User>> {
        &mut accounts.users
    }

    fn pretended(overlay: &Overlay) -> &BTreeMap<String, Option<User>> {
        &overlay.users
    }
}

impl Record for Group {
    const DATABASE: &'static str = "group";

    fn parse(line: &str) -> Option<Group> {
        let mut fields = line.splitn(4, ':');
        let (name, gid) = (fields.next()?.to_owned(), fields.nth(1)?.parse().ok()?);
        let members = fields.next().unwrap_or_default().split(',').filter(|member| !member.is_empty());
        Some(Group { name, gid, members: members.map(str::to_owned).collect() })
    }

    fn name(&self) -> &str {
        &self.name
    }

    fn id(&self) -> u32 {
        self.gid
    }

    fn cache(accounts: &mut Accounts) -> &mut Option<Table<Group>> {
        &mut accounts.groups
    }

    fn pretended(overlay: &Overlay) -> &BTreeMap<String, Option<Group>> {
        &overlay.groups
    }
}

#[derive(Default)]
pub(crate) struct Accounts {
    users: Option<Table<User>>,
    groups: Option<Table<Group>>,
    /// The local groups that list each user.
    memberships: Option<HashMap<String, Vec<usize>>>,
    shadows: Option<HashMap<String, Shadow>>,
}

impl Accounts {
    /// Any file may bring an account, through some name service. Only a few can change one that is known.
    pub(super) fn forget_file(&mut self, path: &Path) {
        if ["passwd", "group", "shadow", "nsswitch.conf"].iter().any(|name| path.ends_with(name)) {
            *self = Accounts::default();
        }
        self.users.iter_mut().for_each(|table| table.remote.retain(|_, user| user.is_some()));
        self.groups.iter_mut().for_each(|table| table.remote.retain(|_, group| group.is_some()));
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Key {
    Name(String),
    Id(u32),
}

struct Table<R> {
    local: Vec<R>,
    positions: HashMap<Key, usize>,
    /// What `getent` said.
    remote: HashMap<Key, Option<R>>,
}

impl<R: Record> Table<R> {
    fn read() -> Table<R> {
        Table::parse(&read_etc(R::DATABASE))
    }

    fn parse(text: &str) -> Table<R> {
        // `+` and `-` start the lines that take in or leave out NIS accounts.
        let lines = text.lines().map(str::trim_start).filter(|line| !line.starts_with(['#', '+', '-']));
        let local: Vec<R> = lines.filter_map(R::parse).collect();
        let mut positions = HashMap::with_capacity(local.len() * 2);
        for (position, record) in local.iter().enumerate() {
            positions.entry(Key::Name(record.name().to_owned())).or_insert(position);
            positions.entry(Key::Id(record.id())).or_insert(position);
        }
        Table { local, positions, remote: HashMap::new() }
    }

    fn find_local(&self, key: &Key) -> Option<&R> {
        self.positions.get(key).map(|position| &self.local[*position])
    }
}

impl Host<'_> {
    pub fn user(&mut self, name: &str) -> Option<User> {
        self.account(Key::Name(name.to_owned()))
    }

    pub fn user_by_id(&mut self, uid: u32) -> Option<User> {
        self.account(Key::Id(uid))
    }

    pub fn group(&mut self, name: &str) -> Option<Group> {
        self.account(Key::Name(name.to_owned()))
    }

    pub fn group_by_id(&mut self, gid: u32) -> Option<Group> {
        self.account(Key::Id(gid))
    }

    /// By name or by id.
    pub fn required_group(&mut self, word: &str) -> Result<Group> {
        let group = word.parse().ok().and_then(|gid| self.group_by_id(gid)).or_else(|| self.group(word));
        group.ok_or_else(|| Failure::lacking(format!("Group {word} does not exist")))
    }

    /// From `/etc/passwd` alone.
    pub fn local_user(&mut self, name: &str) -> Option<User> {
        self.local(name)
    }

    /// From `/etc/group` alone.
    pub fn local_group(&mut self, name: &str) -> Option<Group> {
        self.local(name)
    }

    /// The local groups that list the user as a member, each as its name and id.
    pub fn groups_of(&mut self, user: &str) -> Vec<(String, u32)> {
        let Accounts { groups, memberships, .. } = &mut self.accounts;
        let groups = &groups.get_or_insert_with(Table::read).local;
        let positions = memberships.get_or_insert_with(|| index_members(groups)).get(user);
        let listed = |group: &Group| (group.name.clone(), group.gid);
        let mut found: Vec<_> = positions.into_iter().flatten().map(|at| listed(&groups[*at])).collect();
        self.pretended(|overlay| {
            found.retain(|(name, _)| !overlay.groups.contains_key(name));
            let has_user = |group: &&Group| group.members.iter().any(|member| member == user);
            found.extend(overlay.groups.values().flatten().filter(has_user).map(listed));
            Some(())
        });
        found
    }

    pub(crate) fn local_users(&mut self) -> Vec<User> {
        self.all_local()
    }

    pub(crate) fn local_groups(&mut self) -> Vec<Group> {
        self.all_local()
    }

    /// Fails unless the worker may read `/etc/shadow`.
    pub fn shadow(&mut self, user: &str) -> Result<Option<Shadow>> {
        if let Some(shadow) = self.pretended(|overlay| overlay.shadows.get(user).cloned()) {
            return Ok(shadow);
        }
        if self.accounts.shadows.is_none() {
            let bytes = self.viewing(false, |host| host.read(Path::new("/etc/shadow")))?;
            // Reversed, so that the first line of a name wins.
            self.accounts.shadows =
                Some(String::from_utf8_lossy(&bytes).lines().rev().filter_map(parse_shadow).collect());
        }
        Ok(self.accounts.shadows.as_ref().and_then(|shadows| shadows.get(user)).cloned())
    }

    /// The permission bits that `/etc/login.defs` gives a new home folder.
    pub fn home_mode(&mut self) -> Option<u32> {
        home_mode(&read_etc("login.defs"))
    }

    fn table<R: Record>(&mut self) -> &mut Table<R> {
        R::cache(&mut self.accounts).get_or_insert_with(Table::read)
    }

    fn local<R: Record>(&mut self, name: &str) -> Option<R> {
        let pretended = self.pretended(|overlay| R::pretended(overlay).get(name).cloned());
        pretended.unwrap_or_else(|| self.table().find_local(&Key::Name(name.to_owned())).cloned())
    }

    fn all_local<R: Record>(&mut self) -> Vec<R> {
        let pretended = self.pretended(|overlay| Some(R::pretended(overlay).clone())).unwrap_or_default();
        let real = self.table::<R>().local.iter().filter(|record| !pretended.contains_key(record.name()));
        real.chain(pretended.values().flatten()).cloned().collect()
    }

    fn account<R: Record>(&mut self, key: Key) -> Option<R> {
        let real = self.real_account::<R>(key.clone());
        let answer = self.pretended(|overlay| {
            let pretended = R::pretended(overlay);
            match &key {
                Key::Name(name) => pretended.get(name).cloned(),
                Key::Id(_) if real.as_ref().is_some_and(|real| !pretended.contains_key(real.name())) => None,
                Key::Id(id) => Some(pretended.values().flatten().find(|record| record.id() == *id).cloned()),
            }
        });
        answer.unwrap_or(real)
    }

    fn real_account<R: Record>(&mut self, key: Key) -> Option<R> {
        let table = self.table::<R>();
        if let Some(record) = table.find_local(&key) {
            return Some(record.clone());
        }
        if let Some(answer) = table.remote.get(&key) {
            return answer.clone();
        }
        let answer = self.ask_name_services::<R>(&key);
        self.table().remote.insert(key, answer.clone());
        answer
    }

    fn ask_name_services<R: Record>(&mut self, key: &Key) -> Option<R> {
        let word = match key {
            // `getent` would take these for an option or an id.
            Key::Name(name) if name.starts_with('-') || name.bytes().all(|b| b.is_ascii_digit()) => {
                return None;
            }
            Key::Name(name) => name.clone(),
            Key::Id(id) => id.to_string(),
        };
        if !has_other_sources(&read_etc("nsswitch.conf"), R::DATABASE) {
            return None;
        }
        let output = self.run(&Command::new(["getent", R::DATABASE, &word])).ok()?;
        R::parse(output.stdout.lines().next()?)
    }
}

/// A file that is missing or unreadable lists nothing, as for the C library.
pub(crate) fn read_etc(name: &str) -> String {
    String::from_utf8_lossy(&std::fs::read(format!("/etc/{name}")).unwrap_or_default()).into_owned()
}

fn index_members(groups: &[Group]) -> HashMap<String, Vec<usize>> {
    let mut memberships = HashMap::<_, Vec<_>>::new();
    for (position, group) in groups.iter().enumerate() {
        for member in &group.members {
            memberships.entry(member.clone()).or_default().push(position);
        }
    }
    memberships
}

fn parse_shadow(line: &str) -> Option<(String, Shadow)> {
    let mut fields = line.split(':');
    let (name, hash, _last_change) = (fields.next()?, fields.next()?, fields.next());
    let limits = std::array::from_fn(|_| fields.next()?.parse().ok().filter(|days| *days >= 0));
    Some((name.to_owned(), Shadow { hash: Secret(hash.to_owned()), limits }))
}

pub(crate) fn login_setting<'a>(login_defs: &'a str, name: &str) -> Option<&'a str> {
    login_defs.lines().rev().find_map(|line| {
        let mut words = line.split_whitespace();
        words.next().filter(|word| *word == name).and(words.next())
    })
}

fn home_mode(login_defs: &str) -> Option<u32> {
    let setting = |name| u32::from_str_radix(login_setting(login_defs, name)?, 8).ok();
    setting("HOME_MODE").or(setting("UMASK").map(|umask| 0o777 & !umask))
}

fn has_other_sources(nsswitch: &str, database: &str) -> bool {
    let lines = nsswitch.lines().filter_map(|line| line.split('#').next()?.split_once(':'));
    let mut sources =
        lines.filter(|(name, _)| name.trim() == database).flat_map(|(_, s)| s.split_whitespace());
    sources.any(|source| source != "files")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_well_formed_line_wins() {
        let table = Table::<User>::parse(
            "#old:x:7:7::/:\nbroken\n+nis:x:8:8:::\nroot:x:0:0:The root:/root:/bin/sh\ntoor:x:0:1::/:\nroot:x:9:9",
        );
        let cases = [
            (Key::Name("root".into()), Some(("root", 0))),
            (Key::Name("toor".into()), Some(("toor", 1))),
            (Key::Id(0), Some(("root", 0))),
            (Key::Id(9), Some(("root", 9))),
            (Key::Id(7), None),
            (Key::Id(8), None),
        ];
        for (key, expected) in cases {
            assert_eq!(table.find_local(&key).map(|user| (user.name.as_str(), user.gid)), expected);
        }
    }

    #[test]
    fn shadow_lines() {
        let cases = [
            ("a:!$6$x:20820:0:99999:7:::", "!$6$x", [Some(0), Some(99999), Some(7), None, None]),
            ("a::20820::-1::5:0:", "", [None, None, None, Some(5), Some(0)]),
            ("a:*", "*", [None; 5]),
        ];
        for (line, hash, limits) in cases {
            assert_eq!(parse_shadow(line), Some(("a".into(), Shadow { hash: Secret(hash.into()), limits })));
        }
    }

    #[test]
    fn home_modes() {
        let cases = [
            ("", None),
            ("UMASK\t\t027\n#HOME_MODE 0700\n", Some(0o750)),
            ("HOME_MODE 0700\nUMASK 022", Some(0o700)),
        ];
        for (login_defs, expected) in cases {
            assert_eq!(home_mode(login_defs), expected);
        }
    }

    #[test]
    fn name_services_are_asked_only_where_configured() {
        let cases = [
            ("", false),
            ("passwd: files\ngroup: files sss\n", false),
            ("passwd:\tfiles # ldap\n", false),
            ("passwd: files systemd\n", true),
            ("passwd: compat\n", true),
        ];
        for (nsswitch, expected) in cases {
            assert_eq!(has_other_sources(nsswitch, "passwd"), expected, "{nsswitch:?}");
        }
    }
}

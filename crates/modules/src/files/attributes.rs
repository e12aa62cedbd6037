//! The parameters that every file module takes, and how a file compares with them.

use std::path::{Path, PathBuf};

use aplomb_protocol::{Data, State};

use super::{Flags, Label, Mode};
use crate::host::files::{Kind, Stat, selinux_is_on, umask};
use crate::host::snapshot::state_from;
use crate::{Host, Result, params};

params! {
    #[derive(Default)]
    pub struct FileArgs {
        /// The permissions, in quoted octal such as `"0644"` or symbolic such as `u=rw,go=r`. Without it a
        /// new file follows the umask and an existing one keeps its own. `copy` and `template` also take
        /// `preserve`, for those of the source.
        mode: Option<Data>,
        /// The name or number of the owning user.
        owner: Option<String>,
        /// The name or number of the owning group.
        group: Option<String>,
        /// Inode flags as for `chattr`: `+i` adds, `-i` removes, and `i` or `=i` sets exactly these.
        attributes ["attr"]: Option<String>,
        /// The user of the SELinux context, or `_default` for the policy's. Unused where SELinux is off.
        seuser: Option<String>,
        /// The role of the SELinux context, or `_default`.
        serole: Option<String>,
        /// The type of the SELinux context, or `_default`.
        setype: Option<String>,
        /// The level of the SELinux context, or `_default`.
        selevel: Option<String>,
        /// Rewrite the file in place if it cannot be replaced atomically, as when it is bind-mounted.
        unsafe_writes: bool = "false",
    }
}

/// What is wanted of a file besides its content. What is `None` stays as it is.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Attributes {
    pub mode: Option<Mode>,
    pub owner: Option<Account>,
    pub group: Option<Account>,
    pub flags: Option<Flags>,
    pub label: Option<Box<Label>>,
}

/// A user or a group.
#[derive(Clone, Debug, PartialEq)]
pub struct Account {
    pub name: String,
    /// `None` if there was no such name when the host was observed.
    pub id: Option<u32>,
}

impl Account {
    pub fn numbered(id: u32) -> Account {
        Account { name: id.to_string(), id: Some(id) }
    }

    pub fn user(name: &str, host: &mut Host) -> Account {
        Account { name: name.to_owned(), id: name.parse().ok().or_else(|| Some(host.user(name)?.uid)) }
    }

    pub fn group(name: &str, host: &mut Host) -> Account {
        Account { name: name.to_owned(), id: name.parse().ok().or_else(|| Some(host.group(name)?.gid)) }
    }
}

/// Something in the file system. Beyond `stat` and `target`, it has only what a comparison needed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    pub stat: Stat,
    /// Of a link.
    pub target: Option<PathBuf>,
    pub owner: Option<String>,
    pub group: Option<String>,
    pub flags: Option<u32>,
    pub label: Option<String>,
}

impl From<Stat> for Node {
    fn from(stat: Stat) -> Node {
        Node { stat, ..Node::default() }
    }
}

/// A property's name, its old value and the wanted one.
pub type Mismatch = (&'static str, Option<String>, String);

impl FileArgs {
    pub fn preserves_mode(&self) -> bool {
        self.mode.as_ref().and_then(Data::as_str) == Some("preserve")
    }

    pub fn resolve(&self, path: &Path, host: &mut Host) -> Result<Attributes> {
        let mode = self.mode.as_ref().filter(|mode| mode.as_str() != Some(""));
        let mode = mode.map(|mode| Mode::parse(mode, umask())).transpose();
        let mode = mode.map_err(|failure| failure.with("path", path))?;
        Ok(Attributes { mode, ..self.resolve_without_mode(path, host)? })
    }

    pub fn resolve_without_mode(&self, path: &Path, host: &mut Host) -> Result<Attributes> {
        Ok(Attributes {
            mode: None,
            owner: self.owner.as_ref().map(|name| Account::user(name, host)),
            group: self.group.as_ref().map(|name| Account::group(name, host)),
            flags: self
                .attributes
                .as_deref()
                .filter(|letters| !letters.is_empty())
                .map(Flags::parse)
                .transpose()?,
            label: self.label(path, host),
        })
    }

    fn label(&self, path: &Path, host: &mut Host) -> Option<Box<Label>> {
        let parts = [&self.seuser, &self.serole, &self.setype, &self.selevel];
        if parts.iter().all(|part| part.is_none()) || !selinux_is_on() {
            return None;
        }
        let mut policy = None;
        Some(Box::new(Label(std::array::from_fn(|index| match parts[index].as_deref() {
            Some("_default") => policy.get_or_insert_with(|| Label::of_policy(path, host)).0[index].clone(),
            _ => parts[index].clone(),
        }))))
    }
}

impl Attributes {
    pub fn with_mode(&self, mode: Option<Mode>) -> Attributes {
        Attributes { mode, ..self.clone() }
    }

    /// Looks at `path` itself, as closely as comparing it takes.
    pub fn observe(&self, path: &Path, host: &mut Host) -> Result<Option<Node>> {
        let Some(stat) = host.lstat(path)? else { return Ok(None) };
        let mut node = Node::from(stat);
        if stat.kind == Kind::Link {
            node.target = Some(host.read_link(path)?);
        }
        if is_other(&self.owner, stat.uid) {
            node.owner = host.user_by_id(stat.uid).map(|user| user.name);
        }
        if is_other(&self.group, stat.gid) {
            node.group = host.group_by_id(stat.gid).map(|group| group.name);
        }
        if self.flags.is_some() && matches!(stat.kind, Kind::File | Kind::Folder) {
            node.flags = Some(host.inode_flags(path).unwrap_or_default().bits);
        }
        if self.label.is_some() {
            node.label = host.label(path);
        }
        Ok(Some(node))
    }

    pub fn are_met_by(&self, node: &Node) -> bool {
        self.mismatches(node).is_empty()
    }

    pub fn mismatches(&self, node: &Node) -> Vec<Mismatch> {
        let Stat { mode, uid, gid, kind, .. } = node.stat;
        let mut found = Vec::new();
        // Links have no permissions of their own.
        if let Some(wanted) = self.mode.as_ref().filter(|_| kind != Kind::Link) {
            let wanted = wanted.applied_to(mode, kind == Kind::Folder);
            if wanted != mode {
                found.push(("mode", Some(format!("{mode:04o}")), format!("{wanted:04o}")));
            }
        }
        let accounts = [("owner", &self.owner, uid, &node.owner), ("group", &self.group, gid, &node.group)];
        for (property, wanted, id, name) in accounts {
            if let Some(wanted) = wanted.as_ref().filter(|_| is_other(wanted, id)) {
                found.push((property, name.clone().or_else(|| Some(id.to_string())), wanted.name.clone()));
            }
        }
        if let Some((wanted, bits)) = self.flags.zip(node.flags)
            && wanted.applied_to(bits) != bits
        {
            found.push(("attributes", Some(Flags::letters(bits)), Flags::letters(wanted.applied_to(bits))));
        }
        if let Some((wanted, label)) = self.label.as_ref().zip(node.label.as_ref())
            && wanted.applied_to(label) != *label
        {
            found.push(("label", Some(label.clone()), wanted.applied_to(label)));
        }
        found
    }

    /// Everything that is asked for, as it is shown for a file that does not exist yet.
    pub fn all(&self) -> Vec<Mismatch> {
        let values = [
            ("mode", self.mode.as_ref().map(Mode::to_string)),
            ("owner", self.owner.as_ref().map(|owner| owner.name.clone())),
            ("group", self.group.as_ref().map(|group| group.name.clone())),
            ("attributes", self.flags.as_ref().map(Flags::to_string)),
            ("label", self.label.as_ref().map(|label| label.applied_to("*:*:*:*"))),
        ];
        values.into_iter().filter_map(|(property, wanted)| Some((property, None, wanted?))).collect()
    }

    /// As a claim has them, for something of this kind.
    pub fn wants(&self, kind: Kind) -> State {
        let mut wants =
            state_from(self.all().into_iter().filter_map(|(property, _, wanted)| match property {
                "mode" if kind == Kind::Link => None,
                "owner" | "group" if wanted == "0" => Some((property, "root".to_owned())),
                _ => Some((property, wanted)),
            }));
        if let Some((mode @ Mode::Symbolic { .. }, shown)) = self.mode.as_ref().zip(wants.get_mut("mode")) {
            let [one, other] = [0, 0o7777].map(|current| mode.applied_to(current, kind == Kind::Folder));
            if one == other {
                *shown = Mode::Bits(one).to_string();
            }
        }
        wants
    }

    /// Like [`Attributes::wants`], with the kind as `type`.
    pub fn wants_typed(&self, kind: Kind) -> State {
        let mut wants = self.wants(kind);
        wants.insert("type".to_owned(), kind.as_str().to_owned());
        wants
    }

    /// For names that only an earlier task of a real run can bring about.
    pub fn warnings(&self) -> Vec<String> {
        let unknown = |(kind, account): (&str, &Option<Account>)| {
            let account = account.as_ref().filter(|account| account.id.is_none())?;
            Some(format!("failed to look up {kind} {}: it must exist before this task runs", account.name))
        };
        [("user", &self.owner), ("group", &self.group)].into_iter().filter_map(unknown).collect()
    }
}

fn is_other(wanted: &Option<Account>, id: u32) -> bool {
    wanted.as_ref().is_some_and(|wanted| wanted.id != Some(id))
}

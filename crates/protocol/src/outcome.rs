//! What came of a request.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::guard::Observation;
use crate::ledger::{Answer, Refusal};
use crate::{Claim, Digest, Fields, Remark};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    pub status: Status,
    pub changed: bool,
    /// The module's return values, without `changed`, `failed` and `skipped`.
    pub fields: Fields,
    /// The planned changes, applied or not.
    pub differences: Vec<Difference>,
    /// Only when the request asked for them.
    pub diffs: Vec<Diff>,
    pub warnings: Vec<String>,
    pub claims: Vec<Claim>,
    pub remarks: Vec<Remark>,
    /// Why the ledger failed the request.
    pub refusal: Option<Box<Refusal>>,
    /// To a request for the ledger.
    pub answer: Option<Box<Answer>>,
    /// For each of the request's probes.
    pub observations: Vec<Vec<Observation>>,
    /// Something was written, if only in pretence, or a command ran, so earlier observations of any host may be stale.
    pub wrote: bool,
}

impl Outcome {
    pub fn failed(message: impl Into<String>) -> Outcome {
        let fields = crate::fields! { "msg" => message.into() };
        Outcome { status: Status::Failed, fields, ..Outcome::default() }
    }

    pub fn not_compared(reason: String) -> Outcome {
        let remarks = vec![Remark::NotCompared(reason.clone())];
        Outcome { status: Status::Skipped, remarks, ..Outcome::failed(reason) }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Status {
    #[default]
    Ok,
    Failed,
    /// In check mode, there was nothing to compare.
    Skipped,
}

/// One property of one resource that is not as wanted.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Difference {
    pub resource: Resource,
    /// Such as `content`, `mode`, `owner`, `state` or `enabled`.
    pub property: String,
    /// Short and never secret: `0644`, `absent`, `stopped`. Content and passwords have none.
    pub old: Option<String>,
    pub wanted: Option<String>,
}

/// A thing on a host, shown as `kind:name`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Resource {
    pub kind: ResourceKind,
    pub name: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum ResourceKind {
    File,
    /// Part of a file, named `PATH#TAG`. See [`Resource::line`] and [`Resource::path`].
    Line,
    Package,
    Unit,
    User,
    Group,
    /// What the kernel or a system tool keeps, named `TOPIC/KEY`: `sysctl/vm.swappiness`, `mount/srv`.
    Setting,
    /// A Git checkout, named by its folder.
    Checkout,
    /// A Python package, named `PREFIX#PROJECT`.
    Pip,
}

impl ResourceKind {
    pub fn as_str(self) -> &'static str {
        match self {
            ResourceKind::File => "file",
            ResourceKind::Line => "line",
            ResourceKind::Package => "package",
            ResourceKind::Unit => "unit",
            ResourceKind::User => "user",
            ResourceKind::Group => "group",
            ResourceKind::Setting => "setting",
            ResourceKind::Checkout => "checkout",
            ResourceKind::Pip => "pip",
        }
    }
}

impl Resource {
    pub fn new(kind: ResourceKind, name: impl Into<String>) -> Resource {
        Resource { kind, name: name.into() }
    }

    /// Tags are full of `#`, so it is the path in which that is escaped.
    pub fn line(path: &str, tag: &str) -> Resource {
        Resource::new(ResourceKind::Line, format!("{}#{tag}", path.replace('%', "%25").replace('#', "%23")))
    }

    /// Whether it is a secret line as a module names it: by six hex digits of a plain digest. Such a name is
    /// never shown or stored, but given another mark first.
    pub fn has_plain_mark(&self) -> bool {
        let tag = (self.kind == ResourceKind::Line).then(|| self.name.split_once('#')).flatten();
        let mark = tag.and_then(|(_, tag)| tag.strip_prefix("secret-"));
        mark.is_some_and(|mark| mark.len() == 6 && mark.bytes().all(|byte| byte.is_ascii_hexdigit()))
    }

    /// Replaces a plain mark with what `mark` makes of the whole name.
    pub fn replace_mark(&mut self, mark: impl FnOnce(&str) -> String) {
        if self.has_plain_mark() {
            self.name = format!("{}{}", &self.name[..self.name.len() - 6], mark(&self.name));
        }
    }

    /// The file that holds a line, or else the resource itself.
    pub fn whole(&self) -> Resource {
        self.path().map_or_else(|| self.clone(), |path| Resource::new(ResourceKind::File, path))
    }

    /// Of a file, or of the file that holds a line.
    pub fn path(&self) -> Option<String> {
        match self.kind {
            ResourceKind::File => Some(self.name.clone()),
            ResourceKind::Line => Some(self.name.split('#').next()?.replace("%23", "#").replace("%25", "%")),
            _ => None,
        }
    }

    pub fn differs(
        &self,
        property: &str,
        old: Option<impl Into<String>>,
        wanted: Option<impl Into<String>>,
    ) -> Difference {
        let (old, wanted) = (old.map(Into::into), wanted.map(Into::into));
        Difference { resource: self.clone(), property: property.to_owned(), old, wanted }
    }
}

/// `kind:name`, or an absolute path for a file.
impl std::str::FromStr for Resource {
    type Err = String;

    fn from_str(text: &str) -> Result<Resource, String> {
        use ResourceKind::{Checkout, File, Group, Line, Package, Pip, Setting, Unit, User};
        let (word, name) =
            if text.starts_with('/') { ("file", text) } else { text.split_once(':').unwrap_or_default() };
        match [File, Line, Package, Unit, User, Group, Setting, Checkout, Pip]
            .into_iter()
            .find(|kind| kind.as_str() == word)
        {
            Some(File) if name.starts_with('/') => {
                let path: std::path::PathBuf = std::path::Path::new(name).components().collect();
                Ok(Resource::new(File, path.to_string_lossy()))
            }
            Some(Unit) if !name.is_empty() && !name.contains('.') => {
                Ok(Resource::new(Unit, format!("{name}.service")))
            }
            Some(kind) if kind != File && !name.is_empty() => Ok(Resource::new(kind, name)),
            _ => Err(format!(
                "`{text}` is not a resource: write an absolute path, or file:, line:, package:, unit:, user:, group:, setting:, checkout: or pip: and a name"
            )),
        }
    }
}

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.kind.as_str(), self.name)
    }
}

/// The content of one file before and after.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Diff {
    pub path: String,
    pub before: DiffSide,
    pub after: DiffSide,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum DiffSide {
    Text(String),
    /// Content of the request's payload, which the controller already has.
    Payload(Digest),
    Binary,
    /// Longer than [`DiffSide::MAX_BYTES`].
    TooLarge,
    Secret,
}

impl DiffSide {
    /// Ansible's default `max_diff_size`.
    pub const MAX_BYTES: u64 = 104_448;

    pub fn of(bytes: &[u8]) -> DiffSide {
        match std::str::from_utf8(bytes) {
            _ if bytes.len() as u64 > DiffSide::MAX_BYTES => DiffSide::TooLarge,
            Ok(text) if !text.contains('\0') => DiffSide::Text(text.to_owned()),
            _ => DiffSide::Binary,
        }
    }
}

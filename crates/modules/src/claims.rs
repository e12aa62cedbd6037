//! What a module says that it manages. The harness names each resource and works out whether it differs.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use aplomb_protocol::{Claim, Difference, Digest, Remark, Resource, ResourceKind, State};

use crate::{Host, Result};

/// The most characters of a task's text in the name of a line.
const TAG_LENGTH: usize = 60;

/// A module's part in drift, ownership and undo, in a sentence each for its reference page.
#[derive(Clone, Copy, Debug)]
pub struct Part {
    pub drift: &'static str,
    pub ownership: &'static str,
    pub undo: &'static str,
}

impl Part {
    pub const READS: Part = Part {
        drift: "It compares nothing.",
        ownership: "It owns nothing.",
        undo: "It changes nothing on the host.",
    };
    pub const COMMAND: Part = Part {
        drift: "It is unknown, unless `creates` or `removes` shows whether it is due.",
        ownership: "It owns nothing.",
        undo: "It cannot be taken back, and is listed.",
    };
    pub const WHOLE_FILES: Part = Part {
        drift: "It compares each file's content, each link's target, and the attributes that are given.",
        ownership: "It owns each file, link and folder that it copies, but not the folders above them.",
        undo: "The old content and attributes come back.",
    };
    pub const PASSAGE: Part = Part {
        drift: "It differs if it would edit the file, as earlier tasks leave it.",
        ownership: "It owns its own text and the attributes that are given, not the rest of the file.",
        undo: "The file's old content comes back.",
    };
    pub const PACKAGES: Part = Part {
        drift: "It compares presence and pinned versions. A newer candidate and `update_cache` are only listed.",
        ownership: "It owns the packages that it names, not their dependencies.",
        undo: "It cannot be taken back, and is listed.",
    };
    pub const UNIT: Part = Part {
        drift: "It compares whether the unit runs, is enabled and is masked. Restarts and reloads are only listed.",
        ownership: "It owns the properties that are given.",
        undo: "The unit's old state comes back. A restart cannot be taken back.",
    };
    pub const ACCOUNT: Part = Part {
        drift: "It compares whether the account exists, and the properties that are given.",
        ownership: "It owns the properties that are given.",
        undo: "It cannot be taken back, and is listed.",
    };
}

/// Each `wants` follows from the request alone, and is spelled as [`Host::snapshot`] spells it.
#[derive(Default)]
pub struct Claims {
    staked: Vec<(Subject, State)>,
    pub(crate) remarks: Vec<Remark>,
}

enum Subject {
    File(PathBuf),
    Line { path: PathBuf, tag: String },
    Named(Resource),
}

impl Claims {
    /// `path` is the thing itself: a link that is followed has been resolved.
    pub fn file(&mut self, path: &Path, wants: State) {
        self.staked.push((Subject::File(path.to_owned()), wants));
    }

    /// `tag` tells it from other lines of the file. It is shortened, and hidden if the request is secret.
    pub fn line(&mut self, path: &Path, tag: &str, wants: State) {
        self.staked.push((Subject::Line { path: path.to_owned(), tag: tag.to_owned() }, wants));
    }

    /// A package, unit, user or group.
    pub fn named(&mut self, resource: Resource, wants: State) {
        self.staked.push((Subject::Named(resource), wants));
    }

    /// For what was asked for and cannot be compared.
    pub fn not_compared(&mut self, reason: impl Into<String>) {
        self.remarks.push(Remark::NotCompared(reason.into()));
    }

    /// Joins the claims that turn out to be on one resource.
    pub(crate) fn name(self, secret: bool, host: &mut Host) -> Result<Register> {
        let mut register = Register::default();
        for (subject, wants) in self.staked {
            let resource = match subject {
                Subject::File(path) => host.file_resource(&path)?,
                Subject::Line { path, tag } => {
                    let file = host.file_resource(&path)?;
                    let line = Resource::line(&file.name, &shown_tag(&tag, secret));
                    register.lines.insert(file, register.claims.len());
                    line
                }
                Subject::Named(resource) => full_resource(resource, host)?,
            };
            let place = register.place_of(resource);
            register.claims[place].wants.extend(wants);
        }
        Ok(register)
    }
}

#[derive(Default)]
pub(crate) struct Register {
    pub claims: Vec<Claim>,
    places: HashMap<Resource, usize>,
    /// For each file, the claim on a line of it.
    lines: HashMap<Resource, usize>,
}

impl Register {
    /// Marks the claim that a difference belongs to, and restates it as that claim's. What has no claim of its own,
    /// such as a folder on the way or a dependency, belongs to the first.
    pub fn charge(&mut self, mut difference: Difference, host: &mut Host) -> Result<Difference> {
        debug_assert!(!self.claims.is_empty(), "{} is changed without a claim", difference.resource);
        let resource = full_resource(difference.resource, host)?;
        let is_text = matches!(difference.property.as_str(), "content" | "type");
        let own = self.lines.get(&resource).filter(|_| is_text).or(self.places.get(&resource));
        let place = match own {
            Some(place) => *place,
            None if self.claims.is_empty() => self.place_of(resource),
            None => {
                difference.property = format!("{} of {}", difference.property, resource.name);
                0
            }
        };
        self.claims[place].differs = true;
        Ok(Difference { resource: self.claims[place].resource.clone(), ..difference })
    }

    fn place_of(&mut self, resource: Resource) -> usize {
        *self.places.entry(resource).or_insert_with_key(|resource| {
            self.claims.push(Claim { resource: resource.clone(), wants: State::new(), differs: false });
            self.claims.len() - 1
        })
    }
}

fn full_resource(resource: Resource, host: &mut Host) -> Result<Resource> {
    match resource.kind {
        ResourceKind::File => host.file_resource(Path::new(&resource.name)),
        ResourceKind::Package => Ok(Resource { name: host.short_package_name(&resource.name)?, ..resource }),
        _ => Ok(resource),
    }
}

fn shown_tag(tag: &str, secret: bool) -> String {
    // Enough to tell the lines of a file apart. That of a secret is keyed later: see `Key::rename`.
    let mark = || hex::encode(&Digest::of(tag.as_bytes()).0[..3]);
    if secret {
        return format!("secret-{}", mark());
    }
    let start = tag.chars().take(TAG_LENGTH).map(|letter| if letter.is_control() { ' ' } else { letter });
    let start: String = start.collect();
    if start == tag { start } else { format!("{start}~{}", mark()) }
}

#[cfg(test)]
impl Claims {
    /// The packages, units and accounts, each with its wants.
    pub fn listing(&self) -> impl Iterator<Item = String> {
        self.staked.iter().filter_map(|(subject, wants)| {
            let Subject::Named(resource) = subject else { return None };
            Some(
                wants.iter().fold(resource.to_string(), |all, (name, value)| format!("{all} {name}={value}")),
            )
        })
    }
}

//! One thing that a comparison found.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Report;

/// Of one subject's findings.
const MOST_BYTES: usize = 1 << 20;
const LONGEST_TEXT: usize = 4096;

/// From the best to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Agrees,
    Unknown,
    Drift,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    /// Such as `edited`.
    pub kind: String,
    /// A stable word for the cause, finer than the kind.
    pub reason: String,
    pub counts_as: Verdict,
    pub resource: Option<String>,
    /// `FILE:LINE` in the repository.
    pub source: Option<String>,
    pub guard: Option<String>,
    pub detail: String,
    /// Where the resource is, if that is not the host that has the finding.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub machine: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub task: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub role: Option<String>,
    /// The repository's file that the content comes from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub content_from: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub properties: Vec<Difference>,
    /// The commit that the live copy matches.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub matches: Option<Box<Commit>>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub prunable: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hold: Option<Box<Hold>>,
    /// Only by the project's opt-in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub content: Option<Box<Content>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Difference {
    pub name: String,
    pub applied: Option<String>,
    pub live: Option<String>,
    pub wanted: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Commit {
    pub commit: String,
    #[schemars(with = "String")]
    pub time: Timestamp,
    pub subject: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Hold {
    /// A whole file, where the finding is about one of its lines.
    pub resource: String,
    pub reason: String,
    pub by: String,
    #[schemars(with = "String")]
    pub since: Timestamp,
    #[schemars(with = "String")]
    pub until: Timestamp,
}

/// A file's three versions. One that does not exist or is not known is absent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Content {
    pub applied: Option<Side>,
    pub live: Option<Side>,
    pub wanted: Option<Side>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Side {
    Text(String),
    Withheld {
        /// `secret`, `binary` or `too-large`.
        withheld: String,
    },
}

impl Verdict {
    pub const ALL: [Verdict; 3] = [Verdict::Agrees, Verdict::Unknown, Verdict::Drift];

    /// The worst of them.
    pub fn of(findings: impl IntoIterator<Item: Into<Verdict>>) -> Verdict {
        findings.into_iter().map(Into::into).max().unwrap_or(Verdict::Agrees)
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Verdict::Agrees => "agrees",
            Verdict::Unknown => "unknown",
            Verdict::Drift => "drift",
        }
    }
}

impl From<&Finding> for Verdict {
    fn from(finding: &Finding) -> Verdict {
        finding.counts_as
    }
}

impl Finding {
    pub fn new(kind: &str, reason: &str, counts_as: Verdict, detail: impl Into<String>) -> Finding {
        Finding {
            kind: kind.to_owned(),
            reason: reason.to_owned(),
            counts_as,
            resource: None,
            source: None,
            guard: None,
            detail: detail.into(),
            machine: None,
            task: None,
            role: None,
            content_from: None,
            properties: Vec::new(),
            matches: None,
            prunable: false,
            hold: None,
            content: None,
        }
    }

    pub fn unknown(reason: &str, detail: impl Into<String>) -> Finding {
        Finding::new("unknown", reason, Verdict::Unknown, detail)
    }

    pub fn is_hand_edit(&self) -> bool {
        matches!(&*self.kind, "edited" | "conflict" | "two-owners")
    }

    /// What it is about, in a word.
    pub fn subject(&self) -> &str {
        let resource = self.resource.as_deref().map(|name| name.strip_prefix("file:").unwrap_or(name));
        resource.or(self.guard.as_deref()).or(self.source.as_deref()).unwrap_or(&self.reason)
    }

    /// All that a repository or a host has worded, apart from file content.
    pub fn texts(&mut self) -> impl Iterator<Item = &mut String> {
        let Finding { resource, source, guard, machine, task, role, content_from, .. } = self;
        let values =
            self.properties.iter_mut().flat_map(|it| [&mut it.applied, &mut it.live, &mut it.wanted]);
        ([resource, source, guard, machine, task, role, content_from].into_iter().chain(values).flatten())
            .chain([&mut self.detail])
            .chain(self.matches.iter_mut().map(|commit| &mut commit.subject))
            .chain(self.hold.iter_mut().flat_map(|hold| [&mut hold.resource, &mut hold.reason]))
    }
}

impl Content {
    pub fn sides(&mut self) -> impl Iterator<Item = &mut Side> {
        [&mut self.applied, &mut self.live, &mut self.wanted].into_iter().flatten()
    }

    pub fn withhold(&mut self, why: &str) {
        self.sides().for_each(|side| *side = Side::withheld(why));
    }
}

impl Side {
    pub fn withheld(why: &str) -> Side {
        Side::Withheld { withheld: why.to_owned() }
    }
}

/// Brings one subject's findings within the limits, gravest first, and leaves their verdict as it is.
pub fn fit_findings(findings: &mut Vec<Finding>) {
    findings.sort_by_key(|finding| std::cmp::Reverse(finding.counts_as));
    let (mut room, mut kept) = (MOST_BYTES, 0);
    for finding in findings.iter_mut().take(Report::MOST_FINDINGS - 1) {
        finding.texts().for_each(|text| text.truncate(text.floor_char_boundary(LONGEST_TEXT)));
        // Content may take only half, so that it pushes no finding out.
        if finding.content.is_some() && json_length(finding) + MOST_BYTES / 2 > room {
            finding.content.iter_mut().for_each(|content| content.withhold("too-large"));
        }
        let Some(left) = room.checked_sub(json_length(finding)) else { break };
        (room, kept) = (left, kept + 1);
    }
    if kept < findings.len() {
        let worst = Verdict::of(&findings.split_off(kept));
        let kind = if worst == Verdict::Agrees { "action" } else { "unknown" };
        findings.push(Finding::new(kind, "too-many", worst, "There are more findings than a report holds."));
    }
}

pub fn json_length(value: &impl Serialize) -> usize {
    serde_json::to_vec(value).map_or(0, |json| json.len())
}

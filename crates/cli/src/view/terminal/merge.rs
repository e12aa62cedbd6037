//! Gathers the hosts that had the same result.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};

use aplomb_engine::{Report, Status};
use aplomb_template::{Error, Text, dict};
use indexmap::IndexMap;
use indexmap::map::Entry;

use crate::view::has_failed;
use crate::view::hosts::Numbered;

pub struct Group {
    pub report: Report,
    pub hosts: Vec<Text>,
    /// A host for which this same result has been shown before.
    pub shown_for: Option<Text>,
}

/// Results are known by a keyed hash, so that none is kept once it has been shown.
#[derive(Default)]
pub struct Merger {
    waiting: IndexMap<u64, Group>,
    shown: HashMap<u64, Text>,
    hasher: RandomState,
}

impl Merger {
    /// `text` gives what would be shown of a report's return values.
    pub fn add(&mut self, report: &Report, text: impl Fn(&Report) -> String) {
        let general = without_own_name(report);
        let it = general.as_ref().unwrap_or(report);
        let outcome = (it.status, it.changed, it.ignored, &it.label, &it.delegate);
        let key = self.hasher.hash_one((outcome, text(it), &it.error, &it.differences, &it.diffs));
        match self.waiting.entry(key) {
            Entry::Vacant(entry) => {
                let shown_for = self.shown.get(&key).cloned();
                entry.insert(Group { report: report.clone(), hosts: vec![report.host.clone()], shown_for });
            }
            Entry::Occupied(entry) => {
                let group = entry.into_mut();
                group.hosts.push(report.host.clone());
                if let Some(general) = general {
                    group.report = general;
                }
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    /// A loop's items stay in their order. Other results go by host, with the failures last.
    pub fn take(&mut self) -> Vec<Group> {
        let mut groups = Vec::new();
        for (key, mut group) in self.waiting.drain(..) {
            group.hosts.sort_by(|a, b| Numbered::by_last(a).cmp(&Numbered::by_last(b)));
            self.shown.entry(key).or_insert_with(|| group.hosts[0].clone());
            groups.push(group);
        }
        if groups.iter().all(|group| group.report.label.is_none()) {
            groups.sort_by(|a, b| rank(a).cmp(&rank(b)));
        }
        groups
    }
}

fn rank(group: &Group) -> (bool, Numbered<'_>) {
    (has_failed(&group.report), Numbered::by_last(&group.hosts[0]))
}

/// ssh names the host in its complaint, which would keep a thousand hosts with one fault apart.
fn without_own_name(report: &Report) -> Option<Report> {
    let error = report.error.as_ref().filter(|_| report.status == Status::Unreachable)?;
    let message = anonymous(error.message(), &report.host);
    let hint = error.hint().map(|hint| anonymous(hint, &report.host));
    let error = hint.into_iter().fold(Error::invalid(&message), Error::with_hint);
    Some(Report { error: Some(error), result: dict! { "msg" => message }.into(), ..report.clone() })
}

fn anonymous(text: &str, host: &str) -> String {
    let is_boundary = |character: char| !character.is_alphanumeric() && !".-_".contains(character);
    let replace = |word: &str| match word.strip_prefix(host).filter(|rest| rest.chars().all(is_boundary)) {
        Some(rest) => format!("<host>{rest}"),
        None => word.to_owned(),
    };
    text.split_inclusive(is_boundary).map(replace).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_the_whole_name_is_replaced() {
        assert_eq!(
            super::anonymous("ops@h1: h1 h10 xh1 h1.lan h1", "h1"),
            "ops@<host>: <host> h10 xh1 h1.lan <host>"
        );
    }
}

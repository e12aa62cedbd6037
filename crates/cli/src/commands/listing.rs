//! The flags of `aplomb apply` that describe the playbooks and run nothing.

use std::collections::BTreeSet;

use aplomb_engine::Outline;
use aplomb_project::Settings;
use aplomb_template::{Text, Value};
use clap::Args;

use crate::view::{Page, Tone, console};

#[derive(Args)]
#[command(next_help_heading = "Instead of running")]
pub struct ListingFlags {
    /// List the hosts of each play
    #[arg(long)]
    list_hosts: bool,
    /// List the tasks that would run
    #[arg(long)]
    list_tasks: bool,
    /// List the tags of each play's tasks
    #[arg(long)]
    list_tags: bool,
    /// Only read the playbooks, and report what is wrong with them
    #[arg(long)]
    pub syntax_check: bool,
}

impl ListingFlags {
    pub fn any(&self) -> bool {
        self.lists() || self.syntax_check
    }

    fn lists(&self) -> bool {
        self.list_hosts || self.list_tasks || self.list_tags
    }

    pub fn adjust(&self, settings: &mut Settings) {
        if self.list_tags && settings.tags_run.is_empty() {
            settings.tags_run = vec!["all".into(), "never".into()];
        }
    }

    /// `names` are the playbooks as the user gave them.
    pub fn print(&self, names: &[String], playbooks: &[Vec<Outline>]) {
        let mut page = Page::default();
        for (name, plays) in names.iter().zip(playbooks) {
            page.end().line(Tone::Plain, format_args!("playbook: {name}"));
            for (play, number) in plays.iter().zip(1..).filter(|_| self.lists()) {
                self.write_play(page.end(), play, number);
            }
        }
        console::print(page.as_str());
    }

    fn write_play(&self, page: &mut Page, play: &Outline, number: usize) {
        let (patterns, name, tags) = (play.patterns.join(","), &play.name, joined(&play.tags, ","));
        page.line(Tone::Plain, format_args!("  play #{number} ({patterns}): {name}\tTAGS: [{tags}]"));
        if self.list_hosts {
            let patterns: Value = play.patterns.iter().map(String::as_str).collect();
            page.line(Tone::Plain, format_args!("    pattern: {patterns}"));
            write_hosts(page, 4, &play.hosts);
        }
        if self.list_tasks {
            page.line(Tone::Plain, "    tasks:");
            for task in &play.tasks {
                page.line(
                    Tone::Plain,
                    format_args!("      {}\tTAGS: [{}]", task.name, joined(&task.tags, ", ")),
                );
            }
        }
        if self.list_tags {
            let tags = play.tasks.iter().flat_map(|task| &task.tags);
            page.line(Tone::Plain, format_args!("      TASK TAGS: [{}]", joined(tags, ", ")));
        }
    }
}

pub fn write_hosts(page: &mut Page, indent: usize, hosts: &[Text]) {
    page.indent(indent).line(Tone::Plain, format_args!("hosts ({}):", hosts.len()));
    hosts.iter().for_each(|host| _ = page.indent(indent + 2).line(Tone::Plain, host));
}

fn joined<'a>(tags: impl IntoIterator<Item = &'a String>, separator: &str) -> String {
    Vec::from_iter(BTreeSet::from_iter(tags.into_iter().map(String::as_str))).join(separator)
}

//! Decisions as text, JSON and Markdown.

use aplomb_api::{Decision, Ruling};
use aplomb_pytext::counted;
use clap::ValueEnum;
use serde::Serialize;

use crate::policies::exceptions::describe;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    Text,
    Json,
    Markdown,
}

#[derive(Serialize)]
pub struct Judged {
    pub plan: String,
    #[serde(flatten)]
    pub decision: Decision,
}

impl Format {
    pub fn show(self, worst: Ruling, judged: &[Judged]) -> String {
        match self {
            Format::Json => {
                format!("{:#}", serde_json::json!({"format": 1, "ruling": worst, "plans": judged}))
            }
            _ => judged.iter().flat_map(|one| self.lines(one)).collect::<Vec<_>>().join("\n"),
        }
    }

    fn lines(self, Judged { plan, decision }: &Judged) -> Vec<String> {
        let mut lines = vec![self.line(0, &format!("{plan}: {}", headline(decision)))];
        for alike in decision.denials.chunk_by(|a, b| a.cause() == b.cause()) {
            lines.push(self.line(1, &alike[0].cause()));
            lines.extend(alike.iter().map(|denial| self.line(2, &denial.subject())));
        }
        if decision.denials_left_out > 0 {
            lines.push(self.line(1, &format!("and {} more", decision.denials_left_out)));
        }
        lines.extend(decision.exceptions.iter().map(|one| {
            self.line(1, &format!("excepted from {} until {:.0}: {}", describe(one), one.expires, one.reason))
        }));
        lines
    }

    fn line(self, level: usize, text: &str) -> String {
        let text = printable(text, &[]);
        match (self, level) {
            (Format::Markdown, 0) => format!("### {}\n", inert(&text)),
            (Format::Markdown, _) => format!("{}- {}", "  ".repeat(level - 1), inert(&text)),
            _ => "  ".repeat(level) + &text,
        }
    }
}

fn headline(decision: &Decision) -> String {
    let ruling = match decision.ruling {
        Ruling::Allowed => "allowed".to_owned(),
        Ruling::NeedsApproval => format!("needs {}", counted(decision.approvals_needed as usize, "approval")),
        Ruling::Denied => "denied".to_owned(),
    };
    format!("{ruling} ({} judged)", counted(decision.changes, "change"))
}

pub fn printable(text: &str, but: &[char]) -> String {
    text.replace(|letter: char| letter.is_control() && !but.contains(&letter), " ")
}

/// Names stay text, whatever markup they hold.
fn inert(text: &str) -> String {
    let escaped = |letter: char| ["\\`*_[]<>&|~#!@$".contains(letter).then_some('\\'), Some(letter)];
    text.chars().flat_map(escaped).flatten().collect()
}

//! `aplomb approve`.

use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use aplomb_api::{
    APPROVAL_LIFE, Changes, NewApproval, PLAN_LIFE, PlanDetail, PlanSummary, Rejection, SignedStatement,
    plan_authors, plan_lines,
};
use aplomb_client::{Client, Error as Fault};
use aplomb_engine::ledger::show_time;
use aplomb_fleet::plan::SavedPlan;
use aplomb_protocol::approval::{FORMAT, NAMESPACE, Signed, Statement, Tree};
use aplomb_template::{Error, Result};
use aplomb_transport::Prompter;
use clap::Args;

use crate::approving::{self, Document, path_of};
use crate::exit::Outcome;
use crate::prompt::Terminal;
use crate::reporting::fault;
use crate::view::{self, Page, Tone, tally};

#[derive(Args)]
pub struct Approve {
    /// A saved plan, or the digest of one that was submitted
    #[arg(value_name = "PLAN")]
    plan: String,
    /// Your SSH key, or its public half if ssh-agent holds it. Without one, only the server counts the approval
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
    /// How long the approval holds, up to 7d [default: 1d]
    #[arg(long = "for", value_name = "TIME", requires = "key", value_parser = life)]
    life: Option<Duration>,
    /// Add the signed approval to this file [default: PLAN.approvals, if PLAN is a file]
    #[arg(short, long, value_name = "FILE", requires = "key")]
    output: Option<PathBuf>,
    /// Reject the plan on the server
    #[arg(long, value_name = "REASON", conflicts_with = "key")]
    reject: Option<String>,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
}

fn life(text: &str) -> std::result::Result<Duration, String> {
    let life = aplomb_pytext::parse_duration(text)?;
    let fits = (1..=PLAN_LIFE).contains(&life.as_secs());
    fits.then_some(life).ok_or_else(|| "an approval holds for between a second and 7 days".to_owned())
}

/// A plan, with the server that has it and what that says of it.
struct Subject {
    document: Document,
    submitted: Option<(Client, PlanSummary)>,
}

impl Approve {
    pub fn execute(self) -> Outcome {
        let subject = self.find()?;
        let submitted = || {
            let lack = Error::invalid("no server has this plan");
            subject
                .submitted
                .as_ref()
                .ok_or(lack.with_hint("`aplomb plan --submit` sends it; --key FILE signs it without one"))
        };
        let send = |deed, body: serde_json::Value| {
            let client = &submitted()?.0;
            let plan: PlanSummary =
                client.post(&path_of(client, &subject.document.digest, deed), &body).map_err(fault)?;
            Ok::<_, Error>(format!("On the server, the plan is now {}.", plan.standing()))
        };
        if let Some(reason) = self.reject.clone() {
            say(send("/rejection", serde_json::json!(Rejection { reason }))?);
            return Ok(0);
        }
        if self.key.is_none() {
            submitted()?;
        }
        let statement = self.show(&subject)?;
        self.confirm()?;
        let signed = self.key.as_deref().map(|key| sign(key, statement.text())).transpose()?;
        if subject.submitted.is_some() {
            let signed =
                signed.clone().map(|it| SignedStatement { statement: it.statement, signature: it.signature });
            say(send("/approvals", serde_json::json!(NewApproval { signed }))?);
        }
        match signed.zip(self.output.clone().or_else(|| self.file().map(approving::approvals_beside))) {
            Some((signed, path)) => keep(signed, &statement, &path)?,
            None if self.key.is_none() => {
                say("It is not signed, so a host that demands approvals does not count it.")
            }
            None => {}
        }
        Ok(0)
    }

    fn file(&self) -> Option<&Path> {
        let is_digest = self.plan.len() == 64 && self.plan.bytes().all(|byte| byte.is_ascii_hexdigit());
        (!is_digest).then(|| Path::new(&self.plan))
    }

    fn find(&self) -> Result<Subject> {
        let (server, local) = (approving::server()?, self.file().map(Document::read).transpose()?);
        let digest =
            local.as_ref().map_or_else(|| self.plan.to_lowercase(), |document| document.digest.clone());
        let found = server
            .map(|client| client.get::<PlanDetail>(&path_of(&client, &digest, "")).map(|it| (client, it)));
        match (found, local) {
            (Some(Ok((client, detail))), local) => {
                // The server is not trusted to send the plan that was asked for.
                let document = local.unwrap_or_else(|| Document::of(detail.document));
                if document.digest != digest {
                    return Err(Error::invalid(
                        "the server sent a plan with another digest; nothing was signed",
                    ));
                }
                Ok(Subject { document, submitted: Some((client, detail.summary)) })
            }
            (Some(Err(cause @ (Fault::Away(_) | Fault::Refused { status: 404, .. }))), Some(document)) => {
                view::print_warning(&fault(cause).with_hint("the approval goes to a file alone"));
                Ok(Subject { document, submitted: None })
            }
            (Some(Err(cause)), _) => Err(fault(cause)),
            (None, Some(document)) => Ok(Subject { document, submitted: None }),
            (None, None) => Err(Error::invalid("a digest needs a server")
                .with_hint("set APLOMB_SERVER, or name the plan's file")),
        }
    }

    /// Gives the statement of what it has shown.
    fn show(&self, Subject { document, submitted }: &Subject) -> Result<Statement> {
        let saved = (!document.is_of_stacks()).then(|| SavedPlan::of(&document.value)).transpose()?;
        let known = submitted.iter().flat_map(|(_, plan)| &plan.authors).map(String::as_str);
        let authors = plan_authors(&document.value)
            .chain(known)
            .map(|name| name.trim_start_matches("token:").to_lowercase());
        let life = self.life.map_or(APPROVAL_LIFE, |life| life.as_secs());
        let statement = Statement {
            format: FORMAT,
            plan: document.digest.clone(),
            project: Changes::of_plan(&document.value).map_err(Error::invalid)?.project,
            hosts: Tree::of(&saved.iter().flat_map(|saved| saved.plan.allowances()).collect::<Vec<_>>())
                .root(),
            authors: std::collections::BTreeSet::from_iter(authors).into_iter().collect(),
            until: jiff::Timestamp::now().as_second() + life as i64,
        };
        tally::print(|page| {
            match &saved {
                Some(saved) => view::plan::write_for_approver(page, &saved.plan),
                None => write_stacks(page, document),
            }
            let on_server = submitted
                .as_ref()
                .map(|(_, plan)| [vec![plan.standing()], plan.denials.clone()].concat().join("; "));
            let facts = [
                ("Digest", Some(statement.plan.clone())),
                ("Project", statement.project.clone()),
                ("Commit", saved.as_ref().and_then(|saved| saved.plan.commit.clone())),
                (
                    "Hosts",
                    saved.as_ref().map(|it| [&it.plan.hosts[..], &it.plan.delegates].concat().join(", ")),
                ),
                ("Authors", Some(statement.authors.join(", "))),
                ("Server", on_server),
                ("Until", Some(show_time(statement.until))),
            ];
            page.end();
            for (name, value) in facts.iter().filter_map(|(name, value)| Some((name, value.as_ref()?))) {
                page.put(Tone::Faint, format_args!("{name:<9}")).line(Tone::Plain, value);
            }
            if let Some(plan) = saved.iter().map(|it| &it.plan).find(|plan| !plan.uncommitted.is_empty()) {
                let files = plan.uncommitted.join(", ");
                page.line(Tone::Warning, format_args!("It rests on changes that the commit lacks: {files}"));
            }
        });
        Ok(statement)
    }

    fn confirm(&self) -> Result<()> {
        let answer = match Terminal::open() {
            _ if self.yes => return Ok(()),
            Some(terminal) => terminal.ask("Approve it? [y/N] ", true).unwrap_or_default(),
            None => {
                return Err(
                    Error::invalid("nothing was approved: nobody is there to ask").with_hint("pass --yes")
                );
            }
        };
        let agrees = matches!(&*answer.trim().to_lowercase(), "y" | "yes");
        if agrees { Ok(()) } else { Err(Error::invalid("nothing was approved")) }
    }
}

fn say(line: impl std::fmt::Display) {
    tally::print(|page| _ = page.line(Tone::Plain, line));
}

fn write_stacks(page: &mut Page, document: &Document) {
    let lines = plan_lines(&document.value);
    page.put(Tone::Plain, "plan: ")
        .line(Tone::Heading, view::page::counted(lines.len(), "change") + " in stacks");
    for line in lines {
        page.indent(2).put(Tone::Changed, format_args!("{:<8}", line.effect)).put(Tone::Plain, &line.what);
        page.put(Tone::Faint, "  in ").line(Tone::Plain, &line.place).block(4, Tone::Plain, &line.detail);
    }
}

fn sign(key: &Path, statement: String) -> Result<Signed> {
    let run = || {
        let mut input = tempfile::tempfile()?;
        input.write_all(statement.as_bytes()).and_then(|()| input.rewind())?;
        let mut command = Command::new("ssh-keygen");
        command.args(["-q", "-Y", "sign", "-n", NAMESPACE, "-f"]).arg(std::path::absolute(key)?);
        // It may ask for a passphrase, or for a touch.
        view::console::hold_for(|| command.stdin(input).stderr(Stdio::inherit()).output())
    };
    let output = run().map_err(|error| Error::invalid(format!("cannot run ssh-keygen: {error}")))?;
    match String::from_utf8(output.stdout) {
        Ok(signature) if output.status.success() => Ok(Signed { statement, signature }),
        _ => Err(Error::invalid(format!("ssh-keygen cannot sign with {}", key.display()))),
    }
}

/// Those of an earlier plan in the same file are of no more use.
fn keep(signed: Signed, statement: &Statement, path: &Path) -> Result<()> {
    let mut approvals = if path.exists() { approving::read_approvals(path)? } else { Vec::new() };
    approvals.retain(|one| {
        *one != signed && Statement::parse(&one.statement).is_none_or(|it| it.plan == statement.plan)
    });
    approvals.push(signed);
    approving::write_approvals(path, &approvals)?;
    say(format_args!("Signed, in {}.", path.display()));
    Ok(())
}

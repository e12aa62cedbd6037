//! `aplomb promote`.

use std::path::Path;
use std::time::Duration;

use aplomb_agent::git::short;
use aplomb_agent::promote::{Rings, objection};
use aplomb_agent::state::PullState;
use aplomb_engine::ledger::Purpose;
use aplomb_fleet::guards::{self, Status};
use aplomb_fleet::upkeep::Ledger;
use aplomb_project::Guard;
use aplomb_pytext::parse_duration;
use aplomb_template::{Error, Result};
use clap::Args;
use serde_json::json;

use super::pull::reference;
use crate::errand::ErrandFlags;
use crate::exit::{self, Outcome};
use crate::view::Tone;
use crate::view::page::counted;
use crate::view::tally::{self, DataFlags, errors_json, hosts_json};

const MAX_STATE_BYTES: usize = 1 << 20;

#[derive(Args)]
pub struct Promote {
    /// The canaries: a group, or a pattern
    canaries: String,
    /// Playbooks whose plays say how to reach them [default: those of aplomb.yml, or site.yml]
    #[arg(value_name = "PLAYBOOK")]
    playbooks: Vec<String>,
    /// The branch that the canaries follow [default: the remote's HEAD]
    #[arg(long, value_name = "BRANCH", value_parser = reference)]
    from: Option<String>,
    /// The branch that the later ring follows
    #[arg(long, value_name = "BRANCH", value_parser = reference)]
    to: String,
    /// The name or the address of the remote that has both
    #[arg(short = 'U', long, alias = "url", default_value = "origin")]
    remote: String,
    /// How long ago a canary's last pull may be
    #[arg(long, value_name = "TIME", default_value = "1h", value_parser = parse_duration)]
    max_age: Duration,
    /// Ask the canaries, and move nothing
    #[arg(short = 'C', long)]
    check: bool,
    #[command(flatten)]
    flags: ErrandFlags,
    #[command(flatten)]
    output: DataFlags,
}

impl Promote {
    pub fn execute(self) -> Outcome {
        let errand = self.flags.load(&self.playbooks)?.on(&self.canaries)?;
        let (folder, from) = (errand.repository.root.clone(), self.from.as_deref().unwrap_or("HEAD"));
        let rings = Rings { folder: &folder, remote: &self.remote };
        let missing = || Error::invalid(format!("the remote has no branch `{from}`"));
        let revision = rings.revision(from)?.ok_or_else(missing)?;
        let old = rings.revision(&self.to)?;
        if let Some(old) = &old
            && !rings.descends(&revision, old)?
        {
            let message =
                format!("{} does not descend from {}, where `{}` is", short(&revision), short(old), self.to);
            return Err(Error::invalid(message).with_hint("a ring's branch only moves forward").into());
        }
        let options = errand.ledger("promote", Purpose::Reach, false)?;
        let answers = errand.reach(options, async |run, machines, repository| {
            let mut answers = machines.each(async |ledger| self.ask(ledger, &revision).await).await;
            let gates = Guard::named(&repository.guards, &repository.rollout.gates)?;
            let red = guards::check(run, &gates, None)
                .await?
                .into_iter()
                .filter(|gate| gate.status() != Status::Pass);
            answers.extend(red.map(|gate| {
                let error =
                    Error::invalid(format!("the gate `{}` is red now: {}", gate.guard, gate.detail()));
                (gate.host.unwrap_or_else(|| "the controller".to_owned()), Err(error))
            }));
            Ok(answers)
        })?;
        let said = |gates: &usize| {
            vec![format!("runs {}, with {} green.", short(&revision), counted(*gates, "gate"))]
        };
        let (vouching, failed) = tally::split(answers);
        self.output.text(|page| tally::write_sentences(page, &vouching, said));
        let object = |outcome: &str| {
            json!({
                "format": 1, "outcome": outcome, "branch": self.to, "revision": revision,
                "hosts": hosts_json(&vouching, |gates| json!({"gates": gates})), "failed": errors_json(&failed),
            })
        };
        if tally::failures(&failed) != 0 || vouching.is_empty() {
            self.output.json(|| object("refused"));
            let error = Error::invalid(format!(
                "`{}` stays where it is: not every canary vouches for {}",
                self.to,
                short(&revision)
            ));
            return Err(exit::Stop { error, code: exit::ERROR });
        }
        let (how, outcome) = match old {
            Some(old) if old == revision => ("is already at", "unchanged"),
            _ if self.check => ("would move to", "would-move"),
            _ => rings.advance(&self.to, &revision).map(|()| ("is now at", "moved"))?,
        };
        self.output.print(
            |page| _ = page.line(Tone::Good, format_args!("`{}` {how} {}.", self.to, short(&revision))),
            || object(outcome),
        );
        Ok(0)
    }

    /// Gives the number of its gates. Of several pulls on a canary, one must vouch for the revision.
    async fn ask(&self, ledger: Ledger<'_>, revision: &str) -> Result<usize> {
        let mut answer = Err(Error::invalid("no pull or agent has applied anything there")
            .with_hint("if it pulls as root, pass -b to reach root's ledger"));
        let opened = ledger.opened()?;
        for steward in &opened.stewards {
            let bytes = ledger.run.download(ledger.book, &steward.state_file, MAX_STATE_BYTES).await;
            let state = bytes
                .map_err(Error::invalid)
                .and_then(|bytes| PullState::parse(&bytes, Path::new(&steward.state_file)));
            answer = state.and_then(|mut state| {
                // Its own pull learns of that only at its next turn.
                state.heed_undo(&opened.undone);
                match objection(&state, revision, self.max_age, aplomb_agent::now()) {
                    Some(why) => Err(Error::invalid(why)),
                    None => Ok(state.gates.len()),
                }
            });
            if answer.is_ok() {
                break;
            }
        }
        answer
    }
}

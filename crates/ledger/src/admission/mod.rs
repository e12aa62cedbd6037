//! Whether a run may write on a host that demands approvals. Anything in doubt is refused.

mod approvers;
mod notes;

use std::os::unix::net::UnixDatagram;

use aplomb_protocol::Digest;
use aplomb_protocol::approval::{
    APPROVERS_FILE, Allowance, Attempt, Grounds, Purport, Signed, Statement, Warrant,
};
use aplomb_protocol::ledger::Time;
use aplomb_pytext::wildcard;

use self::approvers::Approvers;
pub(crate) use self::notes::Admission;
use crate::{Ledger, Result, now};

const DAY: Time = 86400;
/// As the ledger's history.
const KEPT: Time = 30 * DAY;
const GLASS_KEPT: Time = 366 * DAY;
/// Facility `auth`, severity `warning`.
const SYSLOG_PRIORITY: u8 = 36;
pub const NO_APPROVAL: &str = "this run has no signed approval";

/// The refusal, for a reason such as [`NO_APPROVAL`].
pub fn unapproved(why: impl std::fmt::Display) -> String {
    format!(
        "This host demands approvals, and {why}. Have a saved plan signed with `aplomb approve` and pass it with \
         --plan, or use --break-glass REASON."
    )
}

/// An approval that holds.
struct Vouching {
    names: Vec<String>,
    mark: String,
    until: Time,
}

impl Ledger {
    /// Lets the run in at its first attempt, and then holds each to the plan.
    pub fn permit(&mut self, attempt: &Attempt) -> Result<()> {
        if !aplomb_modules::warden::demands_approval() || self.is_way_back()? {
            return Ok(());
        }
        if self.admitted.is_none() {
            self.admitted = Some(self.admit());
        }
        self.admitted.clone().transpose().map_err(|why| self.refusal(why))?;
        match &self.pass.grounds {
            Grounds::Approved(warrant) => within(&warrant.allowance, attempt).map_err(unapproved),
            _ => Ok(()),
        }
    }

    /// Whether the run would be let in. It uses no approval up.
    pub(crate) fn try_pass(&self) -> Result<()> {
        self.admissions().and_then(|notes| self.decide(&notes)).map(drop).map_err(|why| self.refusal(why))
    }

    /// A pull takes no plan, and breaks no glass.
    fn refusal(&self, why: String) -> String {
        match self.pass.grounds {
            Grounds::SignedCommit => format!("This host demands approvals, and {why}."),
            _ => unapproved(why),
        }
    }

    fn is_way_back(&self) -> Result<bool> {
        let is_undone = |id: &String| self.pass.undoes.contains(id);
        if self.pass.undoes.is_empty() || self.summaries().iter().any(|past| is_undone(&past.run.id)) {
            return Ok(!self.pass.undoes.is_empty());
        }
        Ok(self.admissions()?.iter().any(|note| is_undone(&note.run.id)))
    }

    fn admit(&self) -> Result<()> {
        if self.pass.grounds == Grounds::None {
            return self.decide(&[]).map(drop);
        }
        if let Some(Admission { run, grounds, .. }) = self.note_admission(|notes| self.decide(notes))? {
            syslog(&format!("{} by {} (run {}): {grounds}", run.command, run.by, run.id));
        }
        Ok(())
    }

    /// The note to keep. A run that was let in stays so, even when its approval ends meanwhile.
    fn decide(&self, notes: &[Admission]) -> Result<Option<Admission>> {
        let is_noted = |root: &str| notes.iter().any(|note| note.run == self.run && note.root == root);
        let note = |grounds, kept_until| Admission {
            run: self.run.clone(),
            grounds,
            broke_glass: false,
            root: String::new(),
            spent: Vec::new(),
            kept_until,
        };
        match &self.pass.grounds {
            Grounds::None => Approvers::read().and(Err(NO_APPROVAL.to_owned())),
            Grounds::SignedCommit if Approvers::read()?.takes_signed_commits => Ok(None),
            Grounds::SignedCommit => Err(format!("{APPROVERS_FILE} lacks `pull = signed`")),
            Grounds::BrokenGlass(_) if is_noted("") => Ok(None),
            Grounds::BrokenGlass(reason) => Ok(Some(Admission {
                broke_glass: true,
                ..note(format!("broke the glass: {reason}"), now() + GLASS_KEPT)
            })),
            Grounds::Approved(warrant) => {
                let (approvers, root) = (Approvers::read()?, warrant.root());
                let machine = &warrant.allowance.machine;
                if !approvers.names.iter().any(|name| name.eq_ignore_ascii_case(machine)) {
                    let own = approvers.names.join(" or ");
                    return Err(format!(
                        "the approval is for {machine}, while its list of approvers calls it {own}"
                    ));
                } else if is_noted(&root) {
                    return Ok(None);
                }
                let good = self.count(&approvers, warrant, &root, notes)?;
                let names: Vec<&str> = good.iter().map(|one| &*one.names[0]).collect();
                let grounds = format!("plan {} approved by {}", warrant.plan, names.join(", "));
                let end = good.iter().map(|one| one.until).max().unwrap_or_default().saturating_add(KEPT);
                Ok(Some(Admission {
                    root,
                    spent: good.into_iter().map(|one| one.mark).collect(),
                    ..note(grounds, end)
                }))
            }
        }
    }

    /// The approvals that hold, if they are by enough people.
    fn count(
        &self,
        approvers: &Approvers,
        warrant: &Warrant,
        root: &str,
        notes: &[Admission],
    ) -> Result<Vec<Vouching>> {
        let (mut good, mut faults, mut people) = (Vec::<Vouching>::new(), Vec::new(), 0);
        for signed in &warrant.approvals {
            match self.examine(approvers, signed, (&warrant.plan, root), notes) {
                Ok(one) => {
                    let is_again =
                        good.iter().flat_map(|other| &other.names).any(|name| one.names.contains(name));
                    people += usize::from(!is_again);
                    good.push(one);
                }
                Err(fault) => faults.push(fault),
            }
        }
        if approvers.needed > 1 || faults.is_empty() {
            faults.insert(0, format!("this run has {people} of the {} that it needs", approvers.needed));
        }
        faults.dedup();
        if people < approvers.needed { Err(faults.join("; ")) } else { Ok(good) }
    }

    fn examine(
        &self,
        approvers: &Approvers,
        signed: &Signed,
        plan: (&str, &str),
        notes: &[Admission],
    ) -> Result<Vouching> {
        let statement =
            Statement::parse(&signed.statement).ok_or("an approval is damaged, or of a newer format")?;
        let names: Vec<String> =
            approvers.signer_of(signed)?.iter().map(|name| name.to_lowercase()).collect();
        let signer = names.first().ok_or("an approval has no good signature by a key in its list")?;
        let mark = Digest::of(format!("{signer}\n{}", signed.statement).as_bytes()).to_string();
        let is_author =
            |author: &String| names.iter().any(|name| wildcard::matches(name, &author.to_lowercase()));
        let fault = match notes.iter().find(|note| note.spent.contains(&mark)) {
            _ if (&*statement.plan, &*statement.hosts) != plan => "is for another plan".to_owned(),
            _ if statement.project != self.run.project => "is for another project".to_owned(),
            _ if statement.until <= now() => "has expired".to_owned(),
            _ if statement.authors.iter().any(is_author) => "is by an author of the plan".to_owned(),
            Some(note) => format!("was used up by the run {}", note.run.id),
            None => return Ok(Vouching { names, mark, until: statement.until }),
        };
        Err(format!("the approval of {signer} {fault}"))
    }
}

fn within(allowance: &Allowance, attempt: &Attempt) -> Result<()> {
    let is_unpredicted = match &attempt.purport {
        Purport::Unnamed => false,
        Purport::Task(sources) => sources.iter().any(|source| allowance.tasks.contains(source)),
        Purport::Indirect => allowance.indirect,
        Purport::Hook => allowance.hooks,
        Purport::Compared | Purport::Reading => true,
    };
    let is_named = |resource: &&String| {
        allowance.resources.contains(*resource)
            || allowance.patterns.iter().any(|it| wildcard::matches(it, resource))
    };
    match attempt.resources.iter().find(|resource| !is_named(resource)) {
        _ if is_unpredicted => Ok(()),
        Some(resource) => Err(format!("the approved plan does not name {resource}")),
        None if attempt.is_opaque => Err("the approved plan does not name this task".to_owned()),
        None => Ok(()),
    }
}

/// journald listens there too. The ledger has the note if nothing does.
fn syslog(message: &str) {
    let line = format!("<{SYSLOG_PRIORITY}>aplomb: {}", message.replace(char::is_control, " "));
    let send = |socket: UnixDatagram| {
        socket.set_write_timeout(Some(std::time::Duration::from_secs(2)))?;
        socket.send_to(line.as_bytes(), "/dev/log")
    };
    let _ = UnixDatagram::unbound().and_then(send);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_attempt_is_held_to_what_the_plan_predicts() {
        let allowance = Allowance {
            resources: ["file:/etc/motd".into()].into(),
            patterns: ["file:/home/*/key".into()].into(),
            tasks: ["site.yml:7".into()].into(),
            hooks: true,
            ..Allowance::default()
        };
        let task =
            |lines: &[u32]| Purport::Task(lines.iter().map(|line| format!("site.yml:{line}")).collect());
        for (purport, resources, is_opaque, is_permitted) in [
            (task(&[3]), "file:/etc/motd file:/home/x/key", false, true),
            (task(&[3]), "", false, true),
            (task(&[3]), "file:/etc/motd file:/etc/shadow", false, false),
            (task(&[3]), "file:/etc/motd", true, false),
            (task(&[7]), "file:/etc/shadow", true, true),
            (task(&[7, 20]), "", true, true),
            (Purport::Indirect, "file:/etc/motd", false, true),
            (Purport::Indirect, "", true, false),
            (Purport::Hook, "", true, true),
            (Purport::Unnamed, "", true, false),
        ] {
            let attempt = Attempt {
                purport,
                resources: resources.split_whitespace().map(String::from).collect(),
                is_opaque,
            };
            assert_eq!(within(&allowance, &attempt).is_ok(), is_permitted, "{attempt:?}");
        }
    }
}

//! The run's side of the hosts' ledgers: opening them, telling them who writes, and settling up at the end.

mod account;
mod author;
mod books;
mod commit;
mod deeds;
mod downloads;
mod dry_run;
mod gate;
mod keeper;
mod namesakes;
mod owed;
mod plays;
mod secrets;
mod steward;

use std::cell::{OnceCell, RefCell};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use account::{Account, Claimed, Coverage, Fate, Note, NoteKind};
use aplomb_protocol::ledger::RunInfo;
pub use author::names_task;
pub use books::Book;
pub(crate) use books::answer_of;
pub use commit::{Holdings, still_stands, wants_absence};
pub use deeds::Deed;
pub(crate) use deeds::is_inert;
pub(crate) use gate::explain_refusal;
pub use gate::three_way;
pub(crate) use owed::Debts;
pub(crate) use secrets::rename_secret_lines;

/// What a run is for.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Purpose {
    #[default]
    Apply,
    /// Only pretend to write, and carry on past what cannot be known. Handlers do not run.
    Compare,
    /// As `Compare`, but the handlers that hosts are owed really run.
    PayHandlers,
    /// Run no task: only open the ledger of each play's hosts.
    Reach,
}

#[derive(Clone, Debug, Default)]
pub struct LedgerOptions {
    pub purpose: Purpose,
    pub run: RunInfo,
    /// What recorded paths are relative to.
    pub root: PathBuf,
    /// The playbooks include all that the project file lists.
    pub is_whole_project: bool,
    /// For this machine, unless a host sets `aplomb_state_dir`.
    pub local_state_dir: Option<String>,
    /// Seconds to wait for a machine's lock. Without it, ledgers are only read.
    pub write_within: Option<u32>,
    /// The host's own pull or agent, if this is its run. Its wards are filled in.
    pub steward: Option<aplomb_protocol::steward::Steward>,
    pub overwrite: bool,
    pub take_over: bool,
    /// Files that their own service rewrites.
    pub shared: Vec<String>,
    pub watch: Vec<String>,
    /// The names of the commands that are run even while comparing.
    pub probes: Vec<String>,
    /// Keep the content that tasks send, in [`Account::renderings`].
    pub keeps_renderings: bool,
    pub draft: Option<Draft>,
}

/// Other content for one of the repository's files, to see what a run would make of it.
#[derive(Clone, Debug)]
pub struct Draft {
    pub path: PathBuf,
    pub content: Arc<[u8]>,
}

impl LedgerOptions {
    pub fn relative(&self, path: &Path) -> String {
        aplomb_pytext::path::relative(&path.to_string_lossy(), &self.root.to_string_lossy())
    }

    pub fn is_shared(&self, path: &str) -> bool {
        self.shared.iter().any(|pattern| aplomb_pytext::wildcard::matches(pattern, path))
    }
}

pub fn show_time(time: aplomb_protocol::ledger::Time) -> String {
    jiff::Timestamp::from_second(time)
        .map_or_else(|_| time.to_string(), |time| time.strftime("%Y-%m-%d %H:%M UTC").to_string())
}

pub(crate) struct Ledgers {
    pub options: LedgerOptions,
    pub account: RefCell<Account>,
    namesakes: OnceCell<namesakes::Index>,
    foresight: tokio::sync::OnceCell<gate::Foresight>,
}

impl Ledgers {
    pub fn new(options: LedgerOptions) -> Ledgers {
        Ledgers {
            options,
            account: RefCell::default(),
            namesakes: OnceCell::new(),
            foresight: Default::default(),
        }
    }
}

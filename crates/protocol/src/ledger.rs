//! What the controller asks of a host's ledger, and what it hears back. The stored form is the ledger's own.

use serde::{Deserialize, Serialize};

use crate::approval::Pass;
use crate::consult::{Consultation, Ruling};
use crate::steward::Steward;
use crate::{DIGEST_PROPERTIES, DiffSide, Digest, Resource, State};

/// Seconds since 1970.
pub type Time = i64;

/// Whose records these are. Orphans and owed handlers are judged within one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Owner {
    /// Absent for all projects without a `name`.
    pub project: Option<String>,
    /// Relative to the project's root.
    pub playbook: String,
    /// The inventory host whose task it was, which for a delegated task is not this machine.
    pub host: String,
}

/// Recognises a task in a later run, though its file was moved or its text edited. Either key is enough.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct TaskKey {
    pub by_name: u64,
    pub by_text: u64,
    /// The loop item, or 0.
    pub item: u64,
}

impl TaskKey {
    pub fn is_same_task(&self, other: &TaskKey) -> bool {
        self.by_name == other.by_name || self.by_text == other.by_text
    }
}

/// The task behind a record.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Author {
    pub role: Option<String>,
    pub task: String,
    /// `roles/web/tasks/main.yml:12`.
    pub source: String,
    /// The repository's file that the content came from.
    pub content_from: Option<String>,
    /// The includes on the way to the task, then the task.
    pub keys: Vec<TaskKey>,
    /// For content made from the clock or from chance: a digest of its source, which stands in for `content`
    /// in what was asked.
    pub recipe: Option<Digest>,
    pub secret: bool,
}

/// One task's claim on a resource, as recorded.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stake {
    pub author: Author,
    /// As [`Key::asked`] gives it.
    pub wants: State,
}

/// One owner's stakes in a resource, in the order of its tasks.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tenure {
    pub owner: Owner,
    pub stakes: Vec<Stake>,
    /// The run that last wrote the resource or changed these stakes.
    pub run: RunInfo,
    /// The state after the last run that carried out all of these stakes. Any other write clears it.
    pub left: Option<State>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    pub resource: Resource,
    pub tenures: Vec<Tenure>,
    /// As the last run left it. Its digests are keyed.
    pub state: State,
    /// It did not exist before a run made it.
    pub created: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RunInfo {
    /// The same on every host of a run. Ids sort by time.
    pub id: String,
    /// `apply`, `undo`, `prune`, `drift --record`.
    pub command: String,
    /// `user@controller`.
    pub by: String,
    pub started: Time,
    pub project: Option<String>,
    pub commit: Option<String>,
}

/// A ledger's own key, so that its digests do not help to guess a secret elsewhere.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Key(pub [u8; 32]);

impl std::fmt::Debug for Key {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("<key>")
    }
}

impl Key {
    pub fn digest(&self, text: &str) -> String {
        hex::encode(&blake3::keyed_hash(&self.0, text.as_bytes()).as_bytes()[..16])
    }

    /// Gives a secret line the name that it has in this ledger. Without a ledger there is no key, and no mark.
    pub fn rename(&self, resource: &mut Resource) {
        let has_key = *self != Key::default();
        resource
            .replace_mark(|name| if has_key { self.digest(name)[..8].to_owned() } else { "new".to_owned() });
    }

    /// `state` with its digests keyed.
    pub fn protect(&self, state: &State) -> State {
        let protect = |(name, value): (&String, &String)| {
            let is_digest = DIGEST_PROPERTIES.contains(&name.as_str());
            (name.clone(), if is_digest { self.digest(value) } else { value.clone() })
        };
        state.iter().map(protect).collect()
    }

    /// `author` as a ledger may hold it: a recipe may be made of secrets.
    pub fn author(&self, author: &Author) -> Author {
        let recipe = author.recipe.map(|recipe| blake3::keyed_hash(&self.0, &recipe.0).into());
        Author { recipe, ..author.clone() }
    }

    /// What a ledger records of a claim's wants.
    pub fn asked(&self, wants: &State, author: &Author) -> State {
        let mut asked = self.protect(wants);
        for (name, value) in &mut asked {
            if let Some(recipe) = author.recipe.filter(|_| DIGEST_PROPERTIES.contains(&name.as_str())) {
                *value = self.digest(&recipe.to_string());
            }
        }
        asked
    }
}

/// Sums up one owner's records in any order. If it has not moved, the records themselves need not travel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fingerprint(pub u128);

impl Fingerprint {
    pub fn add(&mut self, resource: &Resource, stakes: &[Stake]) {
        let digest = Digest::of(&postcard::to_stdvec(&(resource, stakes)).unwrap_or_default());
        self.0 = self.0.wrapping_add(u128::from_le_bytes(std::array::from_fn(|at| digest.0[at])));
    }
}

/// A handler that was notified and has not run.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Owed {
    pub owner: Owner,
    /// What was notified: a handler's name, or a topic that handlers listen to.
    pub topic: String,
    /// The name of the play, or else its hosts.
    pub play: String,
    pub notifier: TaskKey,
    pub source: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hold {
    pub resource: Resource,
    pub reason: String,
    pub by: String,
    pub since: Time,
    pub until: Time,
}

/// Goes with each request that may write. The ledger journals the write under it, or refuses it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ticket {
    pub owner: Owner,
    pub author: Author,
    /// Owed from the moment that a change which counts is about to be made.
    pub notifies: Vec<Owed>,
    /// Other files of the repository with the name of this one: their digests and paths.
    pub namesakes: Vec<(Digest, String)>,
    /// Replace hand edits and namesakes too.
    pub overwrite: bool,
    /// Paths whose content may be replaced although it has moved. They may hold wildcards.
    pub replaceable: Vec<String>,
    pub take_over: bool,
    /// Files that the command may write. Their old content is kept, and a hold on one stops the command.
    pub named_paths: Vec<String>,
}

/// Why a write was not made. Nothing in a playbook can catch it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Refusal {
    Edited {
        resource: Resource,
        versions: Versions,
    },
    /// The live file is `namesake`, and the task would put another file of that name over it.
    WrongVariant {
        resource: Resource,
        namesake: String,
    },
    OtherOwner {
        resource: Resource,
        tenure: Tenure,
    },
    /// The ledger cannot be used: it is locked, damaged, too new or cannot be written. Says which.
    Ledger(String),
}

/// A file's content three ways. A side is absent where there was no file or nothing was kept.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Versions {
    pub applied: Option<DiffSide>,
    pub live: Option<DiffSide>,
    pub wanted: Option<DiffSide>,
}

impl Versions {
    pub fn withhold(&mut self) {
        [&mut self.applied, &mut self.live, &mut self.wanted]
            .into_iter()
            .flatten()
            .for_each(|side| *side = DiffSide::Secret);
    }
}

/// A difference that the project file accepts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Accepted {
    pub resource: Resource,
    pub reason: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Call {
    /// Comes first on every session. The worker that gets it keeps the ledger for all of that session.
    Open(Open),
    /// Replaces the handlers that this owner is owed.
    Owe {
        owner: Owner,
        owed: Vec<Owed>,
    },
    /// Every record, without a look at the resources.
    Records,
    /// Describes every resource that has a record, and these too.
    Survey {
        also: Vec<Resource>,
    },
    /// Ends the run's work on this machine.
    Commit(Vec<Entry>),
    /// Notes both sides of each difference the first time that it is accepted for this reason, and says whether
    /// they are still the same. It needs no lock.
    Witness(Vec<Accepted>),
    /// Replaces this steward's note. It needs no lock.
    Appoint(Box<Steward>),
    /// Puts these back as they are recorded, and owes the handlers that the steward's note has for them.
    Repair {
        state_file: String,
        resources: Vec<Resource>,
    },
    Hold(Hold),
    Release(Resource),
    /// Drops the open run's project from these records, and leaves the resources.
    Forget(Vec<Resource>),
    /// Removes those of these that a run created and nobody has edited, and forgets them. One with several
    /// tenures is left unless it is listed once for each.
    Prune {
        resources: Vec<Resource>,
        dry_run: bool,
    },
    Undo {
        run: String,
        dry_run: bool,
    },
    /// The runs that changed anything, newest first; or those that changed one resource.
    Log(Option<Resource>),
    /// Whether a host that demands approvals would let the run write. It needs no lock.
    TryPass,
    Switch(Box<crate::switch::Order>),
    /// Between workers, about a write under the request's ticket. `writer` is its user, unless that is root.
    Consult {
        writer: Option<u32>,
        consultation: Consultation,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Open {
    /// In place of `/var/lib/aplomb` or the user's state folder.
    pub folder: Option<String>,
    pub run: RunInfo,
    /// Takes the machine's lock, waiting at most this many seconds. Without it nothing is written or created.
    pub write_within: Option<u32>,
    /// Folders in which to look for files that nothing owns.
    pub watch: Vec<String>,
    pub pass: Pass,
}

/// What a run has to say about one resource at its end.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub resource: Resource,
    pub owner: Owner,
    /// They replace this owner's. With none, the owner lets go of the resource.
    pub stakes: Vec<Stake>,
    /// The run wrote or compared all of the file's content, so whatever is there now is no hand edit.
    pub confirmed: bool,
    /// The run carried out all of the stakes and reached its end, so the present state is the tenure's `left`.
    pub complete: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Answer {
    Opened(Box<Opened>),
    Records(Vec<Record>),
    Surveyed(Vec<Surveyed>),
    Witnessed(Vec<bool>),
    Log(Vec<PastRun>),
    /// Of `Prune`, `Undo`, `Forget` and `Release`: one for each resource.
    Handled(Vec<Handled>),
    Switch(Box<crate::switch::Sight>),
    Done,
    Ruled(Ruling),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Opened {
    pub folder: String,
    pub key: Key,
    pub fingerprints: Vec<(Owner, Fingerprint)>,
    /// Files whose content is not what the last run left, through no fault of a run or a package.
    pub edited: Vec<Edited>,
    /// Some file is not as recorded, or a run was cut short. A `Commit` would put the records right.
    pub unsettled: bool,
    pub owed: Vec<Owed>,
    /// Those that have not expired.
    pub holds: Vec<Hold>,
    /// The files that a task has put a secret in.
    pub secrets: Vec<Resource>,
    pub watched: Vec<Watched>,
    pub stewards: Vec<Steward>,
    /// The ids of the runs that were taken back.
    pub undone: Vec<String>,
    /// The run whose lock is held, if this one only reads.
    pub busy_with: Option<RunInfo>,
    pub demands_approval: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Edited {
    pub resource: Resource,
    /// Those that write it whole.
    pub owners: Vec<Owner>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Watched {
    pub folder: String,
    /// The files and links under it that have no record and belong to no package, or why it cannot be read.
    pub unowned: Result<Vec<String>, String>,
}

/// All digests are keyed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Surveyed {
    pub resource: Resource,
    pub record: Option<Record>,
    /// Or why it cannot be read.
    pub live: Result<State, String>,
    /// As it would be after all that was pretended. For a line, both describe the file that holds it.
    pub wanted: State,
    /// The content is not the recorded one, through no fault of a run or a package. For a line: the recorded
    /// text is no longer in its file.
    pub edited: bool,
    /// For a file whose three contents are not all the same.
    pub versions: Option<Versions>,
    /// For a resource that was asked about: why the change to `wanted` could not be undone.
    pub lasting: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PastRun {
    pub run: RunInfo,
    pub changes: Vec<PastChange>,
    /// Tasks whose effect is not known, such as commands.
    pub commands: Vec<Author>,
    /// What a rollout's undo could not restore or run.
    pub left: Vec<Handled>,
    pub finished: bool,
    /// The id of the run that took it back.
    pub undone_by: Option<String>,
    /// Why a host that demands approvals let it in.
    pub grounds: Option<String>,
}

impl PastRun {
    /// The host has only its note of letting the run in.
    pub fn is_bare(&self) -> bool {
        self.grounds.is_some() && self.changes.is_empty() && self.commands.is_empty()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PastChange {
    pub resource: Resource,
    pub author: Author,
    pub before: State,
    pub after: State,
    pub reversible: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Handled {
    /// A resource, or the task of a command.
    pub what: String,
    /// What was done, such as `restored` or `removed`, or why it was left.
    pub result: Result<String, String>,
}

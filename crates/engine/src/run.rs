//! A whole run: its playbooks, and what it knows of each host.

use std::cell::{Cell, OnceCell, Ref, RefCell, RefMut};
use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use aplomb_project::playbook::{Context, Node, Play, Reader, Role};
use aplomb_project::{HostId, Inventory, Loader};
use aplomb_template::{Dict, Error, Result, Text, Value};
use aplomb_transport::Transport;

use crate::ahead::Window;
use crate::execution::Bridging;
use crate::ledger::{Account, Book, Debts, LedgerOptions, Ledgers, Purpose};
use crate::links::Links;
use crate::preflight::{self, Selected};
use crate::probes::Offer;
use crate::sources::Sources;
use crate::variables::{Learned, Vars};
use crate::{Event, Observer, Options, Silence, Stats, flow, redact};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Standing {
    #[default]
    Active,
    /// A task failed and nothing has rescued it.
    Failed,
    /// A failure that nothing may rescue.
    Refused,
    Unreachable,
    /// By `meta: end_role`, until the role ends.
    LeftRole,
    /// By `meta: end_host` and its kin, until the play ends.
    LeftPlay,
}

#[derive(Default)]
pub(crate) struct HostState {
    pub learned: Learned,
    /// What the fact cache gave.
    pub recalled_facts: Arc<Dict>,
    pub stats: Option<Stats>,
    pub standing: Standing,
    /// How many blocks around the current task have a `rescue` still to come.
    pub rescues: u32,
    /// How many `always` sections it is running in spite of a failure that nothing will rescue.
    pub cleanups: u32,
    /// Positions in the play's list of handlers.
    pub notified: BTreeSet<usize>,
    pub finished_roles: Vec<Arc<Role>>,
    pub tasks_run: u64,
    pub window: Window,
    /// The ledgers that its tasks have reached.
    pub books: BTreeSet<usize>,
    /// Of those, the ones that were not reached by delegation. The latest is last.
    pub own_books: Vec<Rc<Book>>,
    /// It has answered for a guard.
    pub was_probed: bool,
    /// Gathered for guards alone, so that no task sees facts that its play did not ask for.
    pub guard_facts: Option<Arc<Dict>>,
    /// Those with a play whose fixed `hosts` matched it.
    pub playbooks: BTreeSet<String>,
    pub debts: Debts,
    pub haul: crate::actions::fetch::Haul,
}

impl HostState {
    pub fn is_lost(&self) -> bool {
        matches!(self.standing, Standing::Failed | Standing::Refused | Standing::Unreachable)
    }

    /// Whether it counts among the play's hosts.
    pub fn is_in_play(&self) -> bool {
        match self.standing {
            Standing::Active | Standing::LeftRole => self.cleanups == 0,
            Standing::Failed => self.rescues > 0,
            Standing::Refused | Standing::Unreachable | Standing::LeftPlay => false,
        }
    }

    pub fn stats(&mut self) -> &mut Stats {
        self.stats.get_or_insert_default()
    }
}

#[derive(Default)]
pub struct Summary {
    /// By host name.
    pub stats: Vec<(Text, Stats)>,
    pub any_failed: bool,
    pub any_unreachable: bool,
    /// Commands that check mode skipped, whose effect is therefore not known, and globs that gave nothing.
    pub not_compared: u32,
    /// Some task had a state to compare, as `ping` and `debug` have not.
    pub any_compared: bool,
    /// Some resource was not as wanted, whatever its task reported.
    pub any_differs: bool,
    /// What ran in the Python bridge, such as `module community.general.ufw`.
    pub bridged: Vec<String>,
}

pub struct Run {
    pub(crate) options: Options,
    pub(crate) loader: Arc<Loader>,
    pub(crate) inventory: RefCell<Inventory>,
    pub(crate) links: Links,
    /// By machine.
    pub(crate) offers: RefCell<HashMap<Text, Offer>>,
    pub(crate) ledgers: Option<Ledgers>,
    pub(crate) playbooks: RefCell<Vec<Vec<Play>>>,
    pub(crate) may_become: OnceCell<bool>,
    pub(crate) foresight: OnceCell<crate::switch::Foresight>,
    pub(crate) sources: Sources,
    pub(crate) bridging: Bridging,
    pub(crate) playbook_dir: RefCell<PathBuf>,
    pub(crate) selected: Selected,
    /// The only hosts that carry out tasks, in a part of a run.
    pub(crate) playing: Option<HashSet<HostId>>,
    /// By a play's `hosts`: how many hosts there were when it began, since `add_host` makes more.
    pub(crate) census: RefCell<HashMap<aplomb_template::Origin, usize>>,
    pub(crate) trail: RefCell<crate::wave::Trail>,
    pub(crate) nested_evaluations: Cell<u32>,
    pub(crate) tasks_started: Cell<usize>,
    pub(crate) not_compared: Cell<u32>,
    pub(crate) any_compared: Cell<bool>,
    pub(crate) any_differs: Cell<bool>,
    pub(crate) rehearsed_jobs: RefCell<Vec<crate::actions::waiting::Rehearsed>>,
    /// The last `ansible_facts` that any host sent.
    pub(crate) latest_facts: RefCell<aplomb_template::Value>,
    /// An empty set of variables, shared so that none is allocated.
    pub(crate) nothing: Arc<Dict>,
    hosts: RefCell<Vec<HostState>>,
    /// How many there were before any `add_host`.
    listed_hosts: usize,
    /// Counts the writes and commands on all hosts. An observation holds while this stands still.
    writes: Cell<u64>,
    observer: Rc<dyn Observer>,
    warned: RefCell<HashSet<Error>>,
    /// By question, so that a rehearsal need not ask again.
    answers: RefCell<HashMap<String, String>>,
}

impl Run {
    pub fn new(
        options: Options,
        loader: Arc<Loader>,
        inventory: Inventory,
        transport: Transport,
        observer: Rc<dyn Observer>,
    ) -> Run {
        let run = Run {
            playbook_dir: options.environment.cwd.clone().into(),
            selected: Selected::new(&options),
            playing: None,
            census: RefCell::default(),
            trail: RefCell::default(),
            ledgers: options.ledger.clone().map(Ledgers::new),
            links: Links::new(
                transport,
                options.ledger.as_ref().is_some_and(|ledger| ledger.purpose != Purpose::Apply),
            ),
            offers: RefCell::default(),
            playbooks: RefCell::default(),
            may_become: OnceCell::new(),
            foresight: OnceCell::new(),
            answers: RefCell::default(),
            sources: Sources::new(options.ledger.as_ref().and_then(|ledger| ledger.draft.as_ref())),
            options,
            loader,
            listed_hosts: inventory.len(),
            inventory: inventory.into(),
            bridging: Bridging::default(),
            nested_evaluations: Cell::default(),
            tasks_started: Cell::default(),
            not_compared: Cell::default(),
            any_compared: Cell::default(),
            any_differs: Cell::default(),
            rehearsed_jobs: RefCell::default(),
            latest_facts: RefCell::default(),
            nothing: Arc::default(),
            hosts: RefCell::default(),
            writes: Cell::default(),
            observer,
            warned: RefCell::default(),
        };
        run.follow_inventory();
        run
    }

    /// Reads a playbook and all that it imports. `path` is absolute.
    pub fn read_playbook(&self, path: &Path) -> Result<Vec<Play>> {
        self.read(|reader| reader.playbook(path)).map_err(|error| self.masked(&error))
    }

    /// Reads a play that no file holds, as if it were in `folder`.
    pub fn read_play(&self, play: &Dict, folder: &Path) -> Result<Play> {
        self.loader.bridge().add_folder(folder, true);
        let context = Arc::new(Context::of_playbook(&folder.join("-")));
        self.read(|reader| reader.play(play, &context)).map_err(|error| self.masked(&error))
    }

    pub(crate) fn read<T>(&self, read: impl FnOnce(&mut Reader) -> Result<T>) -> Result<T> {
        self.read_with(&[], read)
    }

    pub(crate) fn read_with<T>(
        &self,
        play_vars: &[Arc<Dict>],
        read: impl FnOnce(&mut Reader) -> Result<T>,
    ) -> Result<T> {
        let render = |value: &Value, context: &Context, own: &[Arc<Dict>]| {
            Vars::before_hosts(self, context, &[play_vars, own].concat()).resolve(value)
        };
        read(&mut Reader::new(&self.loader, &self.options.settings, &render))
    }

    /// Finds the faults in the playbooks that would otherwise stop the run half way.
    pub fn check_support(&self, playbooks: &[Vec<Play>]) -> Result<()> {
        preflight::check_support(self, playbooks)
    }

    /// Runs the playbooks in order. An error means that the run was invalid or could not go on.
    pub async fn execute(&self, playbooks: Vec<Vec<Play>>) -> Result<()> {
        self.playbooks.replace(playbooks.clone());
        playbooks
            .iter()
            .flatten()
            .flat_map(|play| &play.sections)
            .for_each(|section| self.note_tasks(section));
        let played = self.play_all(playbooks).await;
        self.keep_facts();
        self.close_account(matches!(played, Ok(ControlFlow::Continue(()))));
        let writes = self.ledgers.as_ref().is_some_and(|ledgers| ledgers.options.write_within.is_some());
        if writes && matches!(self.purpose(), Purpose::Apply | Purpose::PayHandlers) {
            let account = self.take_account();
            self.commit(&account, &|_, _| !self.compares())
                .await
                .into_iter()
                .for_each(|fault| self.warn(fault));
            self.trail.replace(crate::wave::Trail::of(&account));
        }
        let result =
            played.and_then(|flow| if flow.is_continue() { self.selected.check_used(self) } else { Ok(()) });
        self.pass_on_warnings();
        result.map_err(|error| self.masked(&error))
    }

    /// Breaks if failures kept plays from running.
    async fn play_all(&self, playbooks: Vec<Vec<Play>>) -> Result<ControlFlow<()>> {
        self.pass_on_warnings();
        preflight::check_selection(self, &playbooks)?;
        for plays in playbooks {
            if self.hosts.borrow().iter().any(HostState::is_lost) && !self.compares() {
                return Ok(ControlFlow::Break(()));
            }
            for play in plays {
                if flow::run_play(self, play).await?.is_break() {
                    return Ok(ControlFlow::Break(()));
                }
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    /// A silent run of the same selection, on sessions of its own.
    pub fn rehearsal(&self, ledger: LedgerOptions) -> Run {
        self.again(ledger, Rc::new(Silence))
    }

    /// Another run of the same selection, on sessions of its own. It asks the user nothing.
    pub fn again(&self, ledger: LedgerOptions, observer: Rc<dyn Observer>) -> Run {
        self.again_with(Options { ledger: Some(ledger), ..self.options.clone() }, observer)
    }

    /// The same, with other options.
    pub fn again_with(&self, options: Options, observer: Rc<dyn Observer>) -> Run {
        let options = Options { prompter: None, live_output: false, ..options };
        let (inventory, transport) = (self.inventory.borrow().clone(), self.links.transport.clone());
        Run {
            answers: self.answers.clone(),
            ..Run::new(options, self.loader.clone(), inventory, transport, observer)
        }
    }

    /// Makes the variables beside a play's playbook count.
    pub(crate) fn enter_folder_of(&self, play: &Play) -> Result<()> {
        let folder = play.context.playbook_dir();
        if self.playbook_dir.replace(folder.to_owned()) != folder || self.tasks_started.get() == 0 {
            self.inventory.borrow_mut().set_playbook_dir(folder, &self.loader)?;
        }
        Ok(())
    }

    /// The book of the host's own machine, if the run has opened it.
    pub fn own_book(&self, host: HostId) -> Option<usize> {
        self.host(host).debts.book
    }

    pub(crate) fn purpose(&self) -> Purpose {
        self.ledgers.as_ref().map_or(Purpose::Apply, |ledgers| ledgers.options.purpose)
    }

    /// Whether tasks are kept from changing anything.
    pub(crate) fn compares(&self) -> bool {
        self.purpose() != Purpose::Apply
    }

    pub(crate) fn note_tasks(&self, nodes: &[Node]) {
        self.ledgers.iter().for_each(|ledgers| ledgers.account.borrow_mut().add_tasks(nodes));
    }

    /// What the run has claimed and noted.
    pub fn take_account(&self) -> Account {
        self.ledgers.as_ref().map(|ledgers| ledgers.account.take()).unwrap_or_default()
    }

    /// The hosts of the inventory's own sources whose ledgers were opened, or that answered for a guard.
    /// Each comes with its playbooks.
    pub fn reached_hosts(&self) -> Vec<(String, BTreeSet<String>)> {
        let inventory = self.inventory.borrow();
        let listed = inventory.hosts().take_while(|host| host.0 < self.listed_hosts);
        listed
            .filter(|host| !self.host(*host).books.is_empty() || self.host(*host).was_probed)
            .map(|host| (inventory.name(host).to_string(), self.host(host).playbooks.clone()))
            .collect()
    }

    pub fn inventory(&self) -> Ref<'_, Inventory> {
        self.inventory.borrow()
    }

    pub fn options(&self) -> &Options {
        &self.options
    }

    pub fn loader(&self) -> &Loader {
        &self.loader
    }

    pub fn summary(&self) -> Summary {
        let hosts = self.hosts.borrow();
        let counted =
            hosts.iter().enumerate().filter_map(|(id, host)| Some((self.name(HostId(id)), host.stats?)));
        let mut stats: Vec<_> = counted.collect();
        stats.sort_by(|(a, _), (b, _)| a.as_str().cmp(b));
        Summary {
            stats,
            any_failed: hosts
                .iter()
                .any(|host| matches!(host.standing, Standing::Failed | Standing::Refused)),
            any_unreachable: hosts.iter().any(|host| host.standing == Standing::Unreachable),
            not_compared: self.not_compared.get(),
            any_compared: self.any_compared.get(),
            any_differs: self.any_differs.get(),
            bridged: self.loader.bridge().used(),
        }
    }

    pub(crate) fn host(&self, host: HostId) -> Ref<'_, HostState> {
        Ref::map(self.hosts.borrow(), |hosts| &hosts[host.0])
    }

    pub(crate) fn host_mut(&self, host: HostId) -> RefMut<'_, HostState> {
        RefMut::map(self.hosts.borrow_mut(), |hosts| &mut hosts[host.0])
    }

    pub(crate) fn all_hosts(&self) -> RefMut<'_, Vec<HostState>> {
        self.hosts.borrow_mut()
    }

    pub(crate) fn name(&self, host: HostId) -> Text {
        self.inventory.borrow().name(host).clone()
    }

    /// Makes room for the hosts that the inventory has gained.
    pub(crate) fn follow_inventory(&self) {
        let (known, now) = (self.hosts.borrow().len(), self.inventory.borrow().len());
        self.hosts.borrow_mut().resize_with(now, HostState::default);
        (known..now).for_each(|host| self.recall_facts(HostId(host)));
    }

    pub(crate) fn writes(&self) -> u64 {
        self.writes.get()
    }

    /// Something may have changed a host, so what was observed ahead no longer counts.
    pub(crate) fn note_write(&self) {
        self.writes.set(self.writes.get() + 1);
    }

    pub(crate) fn emit(&self, event: Event) {
        self.observer.notify(event);
    }

    /// Each distinct warning is given once.
    pub(crate) fn warn(&self, warning: Error) {
        if self.warned.borrow_mut().insert(warning.clone()) {
            self.emit(Event::Warning(self.masked(&warning)));
        }
    }

    pub(crate) fn pass_on_warnings(&self) {
        self.loader.take_warnings().into_iter().for_each(|warning| self.warn(warning));
    }

    pub(crate) fn masked(&self, error: &Error) -> Error {
        redact::error(self.loader.masker(), error)
    }

    /// Marks text as secret and has it masked from now on.
    pub(crate) fn secret(&self, text: String) -> Text {
        self.loader.masker().add(&text);
        Text::from(text).into_secret()
    }

    /// Asks the user, or gives `None` if nobody is there.
    pub async fn ask(&self, question: &str, echo: bool) -> Result<Option<String>> {
        let Some(prompter) = self.options.prompter.clone() else {
            return Ok(self.answers.borrow().get(question).cloned());
        };
        let shown = self.loader.masker().mask(question).into_owned();
        let answer = tokio::task::spawn_blocking(move || prompter.ask(&shown, echo)).await;
        let answer = answer.map_err(std::io::Error::from).flatten();
        self.answers.borrow_mut().extend(answer.iter().map(|answer| (question.to_owned(), answer.clone())));
        answer.map(Some).map_err(|error| Error::invalid(format!("cannot read the answer: {error}")))
    }
}

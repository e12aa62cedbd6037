use std::cell::{Cell, RefCell};
use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use aplomb_modules::warden::Warden;
use aplomb_modules::{Controller, Host};
use aplomb_protocol::consult::{Consultation, Ruling};
use aplomb_protocol::ledger::{
    Answer, Author, Call, Entry, Handled, Hold, Open, Opened, Owed, Owner, Record, Refusal, RunInfo, Stake,
    Surveyed, TaskKey, Ticket,
};
use aplomb_protocol::{Blob, Digest, Fields, Outcome, Payload, Request, Resource, SourceFile, Status};

use crate::book::{file, writes_whole};
use crate::{Ledger, Result};

/// A controller whose every blob is one text.
#[derive(Default)]
pub struct Feed {
    content: String,
    pub shown: String,
}

impl Controller for Feed {
    fn receive(&mut self, _: &Blob, sink: &mut dyn Write) -> io::Result<()> {
        sink.write_all(self.content.as_bytes())
    }

    fn send(&mut self, _: &[u8]) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    fn show_output(&mut self, text: &[u8]) {
        self.shown += &String::from_utf8_lossy(text);
    }

    fn keep_alive(&mut self) {}
}

/// The folder `files`, for which `@` stands, and a ledger beside it.
pub struct Machine {
    scratch: tempfile::TempDir,
    runs: AtomicU32,
}

impl Machine {
    pub fn after(script: &str) -> Machine {
        let machine = Machine { scratch: tempfile::tempdir().unwrap(), runs: 0.into() };
        fs::create_dir(machine.path("")).unwrap();
        machine.by_hand(script);
        machine
    }

    pub fn folder(&self) -> PathBuf {
        self.scratch.path().join("ledger")
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.scratch.path().canonicalize().unwrap().join("files").join(name).components().collect()
    }

    pub fn file(&self, name: &str) -> Resource {
        file(self.path(name).to_str().unwrap())
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Clear of any command's window, by the kernel's coarse clock too.
    pub fn by_hand(&self, script: &str) {
        let tick = || {
            let now = crate::moment();
            while crate::moment_of_files() <= now {
                std::thread::sleep(Duration::from_millis(1));
            }
        };
        tick();
        let status =
            std::process::Command::new("sh").args(["-ec", script]).current_dir(self.path("")).status();
        assert!(status.unwrap().success(), "{script}");
        tick();
    }

    /// Every file under `top`, with its mode, owner and content.
    pub fn listing(top: &Path) -> Vec<String> {
        let (mut lines, mut waiting) = (Vec::new(), vec![top.to_owned()]);
        while let Some(path) = waiting.pop() {
            let found = path.symlink_metadata().unwrap();
            let content = found.is_file().then(|| fs::read(&path).unwrap().escape_ascii().to_string());
            lines.push(format!(
                "{path:?} {:o} {} {content:?} {:?}",
                found.mode(),
                found.uid(),
                path.read_link().ok()
            ));
            if found.is_dir() {
                waiting.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
            }
        }
        lines.sort();
        lines
    }

    pub fn opening(&self, writes: bool) -> Open {
        let run = RunInfo {
            id: format!("run-{}", self.runs.fetch_add(1, Ordering::Relaxed) + 1),
            command: "apply".into(),
            by: "ops@desk".into(),
            project: Some("site".into()),
            ..RunInfo::default()
        };
        let folder = Some(self.folder().to_str().unwrap().to_owned());
        Open { folder, run, write_within: writes.then_some(60), ..Open::default() }
    }

    pub fn open(&self, open: &Open) -> Result<Session<'_>> {
        let (ledger, opened) = Ledger::open(open, &mut Host::new(&mut Feed::default()))?;
        let owner =
            Owner { project: open.run.project.clone(), playbook: "site.yml".into(), host: "h".into() };
        let ticket = Ticket { owner, ..Ticket::default() };
        let (entries, dies) = (RefCell::default(), false.into());
        Ok(Session { machine: self, ledger: ledger.into(), opened, ticket, entries, dies })
    }

    pub fn writer(&self) -> Session<'_> {
        self.open(&self.opening(true)).unwrap()
    }

    pub fn reader(&self) -> Session<'_> {
        self.open(&self.opening(false)).unwrap()
    }

    /// A whole run, in which every task succeeds. Gives its id.
    pub fn apply(&self, tasks: &[&str]) -> String {
        let session = self.writer();
        session.run_all(tasks);
        session.commit();
        session.ledger.borrow().run.id.clone()
    }

    pub fn edited(&self) -> String {
        let names = self.reader().opened.edited.into_iter().map(|edited| self.shorten(&edited.resource.name));
        names.collect::<Vec<_>>().join(" ")
    }

    pub fn shorten(&self, text: &str) -> String {
        text.replace(&format!("{}/", self.path("").display()), "")
    }
}

pub struct Session<'a> {
    machine: &'a Machine,
    pub ledger: RefCell<Ledger>,
    pub opened: Opened,
    /// What each task's ticket starts from.
    pub ticket: Ticket,
    entries: RefCell<Vec<Entry>>,
    /// The ledger hears nothing after a write.
    pub dies: Cell<bool>,
}

impl Warden for Session<'_> {
    fn consult(&self, ticket: &Ticket, consultation: Consultation, host: &mut Host) -> Ruling {
        match consultation {
            Consultation::After { .. } if self.dies.get() => Ok(Vec::new()),
            _ => self.ledger.borrow_mut().consult(ticket, None, &consultation, host),
        }
    }
}

impl Session<'_> {
    /// A task is a module and `name=value` words, in which `·` is a space. `text` is what `copy` puts.
    pub fn run(&self, task: &str) -> Outcome {
        let words = task.replace('@', self.machine.path("").to_str().unwrap());
        let pairs = words.split(' ').filter_map(|word| word.split_once('='));
        let mut args: Fields =
            pairs.map(|(name, value)| (name.to_owned(), value.replace('·', " ").into())).collect();
        let content = args.shift_remove("text").map(|text| text.as_str().unwrap().to_owned());
        let payload = content.as_ref().map_or(Payload::None, |text| {
            let blob = Blob { digest: Digest::of(text.as_bytes()), sha1: [0; 20], size: text.len() as u64 };
            Payload::File(SourceFile { name: None, blob, mode: None })
        });
        let mut ticket = self.ticket.clone();
        let place = task.split(' ').take(2).collect::<Vec<_>>().join(" ");
        let key = u64::from_le_bytes(*Digest::of(place.as_bytes()).0.first_chunk().unwrap());
        let keys = vec![TaskKey { by_name: key, by_text: key, item: 0 }];
        ticket.author = Author { task: place, keys, ..ticket.author };
        let module = task.split(' ').next().unwrap().to_owned();
        let request =
            Request { module, args, payload, ticket: Some(ticket.clone().into()), ..Request::default() };

        let mut feed = Feed { content: content.unwrap_or_default(), ..Feed::default() };
        let mut host = Host::new(&mut feed);
        host.warden = Some(self);
        let outcome = aplomb_modules::find(&request.module).unwrap().execute(&request, &mut host);
        self.enter(&ticket, &outcome);
        outcome
    }

    fn enter(&self, ticket: &Ticket, outcome: &Outcome) {
        let mut entries = self.entries.borrow_mut();
        for claim in outcome.claims.iter().filter(|_| outcome.status == Status::Ok) {
            let stake = Stake {
                wants: self.opened.key.asked(&claim.wants, &ticket.author),
                author: ticket.author.clone(),
            };
            let (resource, owner) = (claim.resource.clone(), ticket.owner.clone());
            let mut entry = (entries
                .iter()
                .position(|entry| entry.resource == resource)
                .map(|at| entries.remove(at)))
            .unwrap_or(Entry { resource, owner, stakes: Vec::new(), confirmed: false, complete: true });
            entry.confirmed |= writes_whole(&stake);
            entry.stakes.push(stake);
            entries.push(entry);
        }
    }

    pub fn run_all(&self, tasks: &[&str]) {
        for task in tasks {
            let outcome = self.run(task);
            assert!(outcome.status == Status::Ok && outcome.warnings.is_empty(), "{task}: {outcome:?}");
        }
    }

    pub fn refusal(&self, task: &str) -> Option<Refusal> {
        self.run(task).refusal.map(|refusal| *refusal)
    }

    pub fn try_call(&self, call: Call) -> Result<Answer> {
        self.ledger.borrow_mut().answer(&call, &mut Host::new(&mut Feed::default()))
    }

    pub fn call(&self, call: Call) -> Answer {
        self.try_call(call).unwrap()
    }

    pub fn commit(&self) {
        self.call(Call::Commit(self.entries.take()));
    }

    pub fn records(&self) -> Vec<Record> {
        let Answer::Records(records) = self.call(Call::Records) else { panic!("no records") };
        records
    }

    pub fn survey(&self, resource: &Resource) -> Surveyed {
        let Answer::Surveyed(all) = self.call(Call::Survey { also: vec![resource.clone()] }) else {
            panic!("no survey")
        };
        all.into_iter().find(|surveyed| surveyed.resource == *resource).unwrap()
    }

    pub fn handled(&self, call: Call) -> Vec<String> {
        let Answer::Handled(handled) = self.call(call) else { panic!("nothing was handled") };
        let line = |Handled { what, result }| {
            format!("{what}: {}", result.unwrap_or_else(|why| format!("left, {why}")))
        };
        handled.into_iter().map(|handled| self.machine.shorten(&line(handled))).collect()
    }

    pub fn hold(&self, resource: Resource, until: i64) {
        self.call(Call::Hold(Hold { resource, reason: "hotfix".into(), by: "ops".into(), since: 0, until }));
    }

    pub fn notify(&mut self, topic: &str) {
        let owner = self.ticket.owner.clone();
        let (play, source) = ("all".into(), "site.yml:3".into());
        self.ticket.notifies =
            vec![Owed { owner, topic: topic.into(), play, notifier: TaskKey::default(), source }];
    }
}

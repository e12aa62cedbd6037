//! The files and the lock.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use aplomb_modules::Host;
use aplomb_protocol::Resource;
use aplomb_protocol::ledger::{Answer, Call, Hold, Key, Open, Opened};
use aplomb_protocol::steward::{Steward, Ward};

use super::rig::{Feed, Machine};
use crate::Ledger;
use crate::book::Event;
use crate::format::{bytes_of, value_of};
use crate::journal::{Journal, frame};

/// A journal with a sealed part, and after it a run that is still open. Gives the length of the first.
fn with_open_run(machine: &Machine) -> usize {
    machine.apply(&["copy dest=@/a text=one"]);
    let sealed = journal(machine).len();
    let mut session = machine.writer();
    session.notify("restart");
    session.run_all(&["copy dest=@/a text=two", "lineinfile path=@/b create=yes line=x"]);
    sealed
}

fn journal(machine: &Machine) -> Vec<u8> {
    fs::read(machine.folder().join("journal")).unwrap()
}

fn open_with(machine: &Machine, journal: &[u8]) -> Result<Opened, String> {
    // Truncating a file makes ext4 flush it.
    fs::remove_file(machine.folder().join("journal")).ok();
    fs::write(machine.folder().join("journal"), journal).unwrap();
    machine.open(&machine.opening(false)).map(|session| session.opened)
}

#[test]
fn a_journal_may_end_anywhere_after_its_sealed_part() {
    let machine = Machine::after("");
    let sealed = with_open_run(&machine);
    let whole = journal(&machine);
    let mut seed = 0x2545_f491_4f6c_dd1d_u64;
    for length in 0..=whole.len() {
        let opened = open_with(&machine, &whole[..length]);
        match &opened {
            Ok(opened) => assert!(length >= sealed && opened.fingerprints.len() == 1, "{length}"),
            Err(why) => assert!(length < sealed && why.contains("is damaged"), "{length}: {why}"),
        }
        // Once the intent is whole, the write that followed is no edit and its handler is owed.
        assert!(
            opened.as_ref().map_or(true, |opened| opened.edited.is_empty() != opened.owed.is_empty()),
            "{length}"
        );
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        if length >= sealed && seed >> 57 == 0 {
            let copy = Machine::after("");
            fs::create_dir(copy.folder()).unwrap();
            fs::write(copy.folder().join("lock"), "").unwrap();
            // A power cut may leave zeros up to the length that the file was to have.
            let zeros = vec![0; if seed >> 56 == 0 { 0 } else { 1024 }];
            let kept = if zeros.is_empty() { length } else { sealed.max(length / 512 * 512) };
            open_with(&copy, &[&whole[..kept], &zeros].concat()).unwrap();
            copy.apply(&["copy dest=@/c text=x"]);
            assert!(copy.reader().records().len() >= 2);
        }
    }
}

#[test]
fn a_changed_byte_is_damage() {
    let machine = Machine::after("");
    with_open_run(&machine);
    let whole = journal(&machine);
    let path = machine.folder().join("journal");
    let mut missed = Vec::new();
    for at in 0..whole.len() {
        let mut bytes = whole.clone();
        bytes[at] ^= 0x40;
        match open_with(&machine, &bytes) {
            Err(why) => assert!(why.contains(&format!("{} is damaged", path.display())), "{why}"),
            Ok(_) => missed.push(at),
        }
    }
    assert_eq!(missed, [0usize; 0]);
}

#[test]
fn a_newer_or_missing_journal_is_refused_and_left_alone() {
    let machine = Machine::after("");
    machine.apply(&["copy dest=@/a text=one"]);
    let why = open_with(&machine, b"aplomb ledger 2\nanything").unwrap_err();
    assert!(why.contains("has format 2") && why.contains("newer version"), "{why}");
    assert_eq!(machine.open(&machine.opening(true)).err(), Some(why));
    assert_eq!(journal(&machine), b"aplomb ledger 2\nanything");
    fs::remove_file(machine.folder().join("journal")).unwrap();
    assert!(machine.open(&machine.opening(true)).err().unwrap().contains("is missing"));
}

#[test]
fn reading_creates_nothing_and_a_converged_run_writes_only_its_name() {
    let machine = Machine::after("");
    let reader = machine.reader();
    assert_eq!(reader.opened, Opened { folder: reader.opened.folder.clone(), ..Opened::default() });
    assert!(!machine.folder().exists() && reader.try_call(Call::Commit(Vec::new())).is_err());
    assert!(reader.refusal("copy dest=@/a text=one").is_some());

    let tasks = [
        "copy dest=@/a text=one",
        "lineinfile path=@/a state=absent line=two",
        "file path=@/d state=directory",
    ];
    machine.apply(&tasks);
    assert_eq!(machine.folder().metadata().unwrap().mode() & 0o777, 0o700);
    let files = || {
        Machine::listing(&machine.folder())
            .into_iter()
            .filter(|line| !line.contains("/lock"))
            .collect::<Vec<_>>()
    };
    let before = files();
    machine.apply(&tasks);
    assert_eq!(files(), before);
}

#[test]
fn a_folder_with_another_use_is_not_taken() {
    let machine = Machine::after("chmod 755 .; touch data");
    let open = Open { folder: Some(machine.file("").name), ..machine.opening(true) };
    assert!(machine.open(&open).err().unwrap().contains("a folder of its own"));
}

#[test]
fn one_run_writes_at_a_time() {
    let machine = Machine::after("");
    let open = machine.opening(true);
    let sessions = [machine.open(&open).unwrap(), machine.open(&open).unwrap()];
    assert_eq!(machine.reader().opened.busy_with, Some(open.run));

    let holder = "`aplomb apply` by ops@desk, running since 1970-01-01 00:00:00 UTC";
    let mut feed = Feed::default();
    let waited =
        Ledger::open(&Open { write_within: Some(1), ..machine.opening(true) }, &mut Host::new(&mut feed));
    assert_eq!(waited.err(), Some(format!("The host is locked by {holder}. Gave up after 1 s.")));
    assert_eq!(feed.shown, format!("waiting for {holder}\n"));

    for (round, session) in sessions.iter().cycle().take(4).enumerate() {
        session.run_all(&[&format!("copy dest=@/{round} text=x")]);
        session.commit();
    }
    sessions[0].run_all(&["shell _raw_params=sleep·2·>/dev/null·2>&1·&"]);
    drop(sessions);
    let next = machine.writer();
    assert_eq!(next.records().len(), 4);
    let Answer::Log(runs) = next.call(Call::Log(None)) else { panic!("no log") };
    assert_eq!(runs.iter().map(|run| run.changes.len()).collect::<Vec<_>>(), [4]);
}

/// The fixture is never written again. If this fails, the format has changed, and needs a new number.
#[test]
fn format_1_is_read_whole() {
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/format-1");
    let machine = Machine::after(&format!("cp -R '{}' ../ledger", fixture.join("ledger").display()));
    let session = machine.reader();
    let ledger = session.ledger.borrow();
    assert_ne!(ledger.book.key, Key::default());
    let mut facts = Vec::new();
    for (resource, page) in &ledger.book.pages {
        let (record, writer, on) = (&page.record, page.writer, &page.turned_on);
        facts.push(format!(
            "{resource} {:?} created={} edited={} {writer:?} {on:?}",
            record.state, record.created, page.edited
        ));
        for tenure in &record.tenures {
            facts.push(format!("  {:?} {:?} {:?}", tenure.owner, tenure.run, tenure.left));
            facts.extend(tenure.stakes.iter().map(|stake| format!("    {stake:?}")));
        }
        facts.extend(
            page.content()
                .and_then(|content| ledger.shelf.applied(content))
                .map(|text| format!("  {text:?}")),
        );
    }
    facts.extend(ledger.book.owed.iter().map(|owed| format!("{owed:?}")));
    facts.extend(ledger.book.holds.values().map(|hold| format!("{hold:?}")));
    for summary in ledger.summaries() {
        facts.push(format!("{summary:?}"));
        let history = ledger.history(&summary.run.id).unwrap();
        facts.extend(
            history.priors.iter().map(|(resource, page)| format!("  before: {resource} {}", page.is_some())),
        );
        for task in &history.tasks {
            facts.push(format!("  {task:?}"));
            let kept = task.changes.iter().filter_map(|change| ledger.shelf.kept(&summary.run.id, change));
            facts.extend(kept.map(|path| format!("    kept: {:?}", fs::read_to_string(path).unwrap())));
        }
    }
    facts.extend(ledger.book.tasks().filter(|task| !task.concluded).map(|task| format!("intent: {task:?}")));
    assert_eq!(facts, fs::read_to_string(fixture.join("content.txt")).unwrap().lines().collect::<Vec<_>>());
}

#[test]
fn secret_lines_that_are_stored_under_plain_names_get_keyed_ones() {
    let machine = Machine::after("touch conf");
    let task = "lineinfile path=@/conf line=quagga";
    machine.apply(&[task]);
    let plain = Resource::line(&machine.file("conf").name, "secret-1a2b3c");
    let (mut keyed, session) = (plain.clone(), machine.writer());
    session.opened.key.rename(&mut keyed);
    assert!(!keyed.name.contains("1a2b3c"), "{keyed}");
    {
        let ledger = &mut *session.ledger.borrow_mut();
        let mut page = ledger.book.pages.values().next().unwrap().clone();
        let open = std::mem::replace(&mut page.record.resource, plain.clone());
        let (reason, by) = Default::default();
        let hold = Hold { resource: plain.clone(), reason, by, since: 0, until: i64::MAX };
        ledger.journal.append(&vec![Event::Drop(open), Event::Put(page.into()), Event::Hold(hold)]).unwrap();
        let ward = Ward { resource: plain.clone(), wants: Vec::new(), notifies: Vec::new() };
        ledger.appoint(&Steward { wards: vec![ward], ..Steward::default() }).unwrap();
    }
    drop(session);

    let session = machine.writer();
    let recorded: Vec<Resource> = session.records().into_iter().map(|record| record.resource).collect();
    assert_eq!(recorded, [keyed.clone()]);
    assert_eq!(session.opened.holds[0].resource, keyed);
    assert!(session.opened.stewards[0].ward(&keyed).is_some());
    assert_eq!(session.handled(Call::Release(plain)), [machine.shorten(&format!("{keyed}: released"))]);
}

/// Checksums stop nearly every change to a file, so this changes what they cover and writes them anew.
#[test]
fn fuzz_journals() {
    let machine = Machine::after("");
    with_open_run(&machine);
    let path = machine.folder().join("journal");
    let events = Journal::at(path.clone(), false).read::<Vec<Event>>().unwrap().frames;
    let whole = journal(&machine);
    let samples = [bytes_of(&Vec::from_iter(events.into_iter().flatten()))];
    aplomb_fuzz::Fuzzer::new(1000, samples).tokens("\x01 \x02 / .. #").bytes(|body| {
        let Some(events) = value_of::<Vec<Event>>(body) else { return false };
        assert_eq!(bytes_of(&value_of::<Vec<Event>>(&bytes_of(&events)).unwrap()), bytes_of(&events));
        let header = &whole[..whole.iter().position(|byte| *byte == b'\n').unwrap() + 1];
        let bytes = [header, &frame(&[0; 8]).unwrap(), &frame(body).unwrap()].concat();
        open_with(&machine, &bytes).is_ok() && {
            let session = machine.reader();
            let calls = [Call::Records, Call::Log(None), Call::Survey { also: Vec::new() }];
            calls.into_iter().all(|call| session.try_call(call).is_ok())
        }
    });
}

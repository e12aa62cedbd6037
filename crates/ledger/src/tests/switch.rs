//! The dead-man switch's files, and firing it.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use aplomb_modules::Host;
use aplomb_protocol::Request;
use aplomb_protocol::ledger::{Answer, Call, Handled, Refusal};
use aplomb_protocol::switch::{Arming, Deed, Lifeline, Record, Report, Status, Step, Topic};

use super::rig::{Feed, Machine, Session};
use crate::Switch;
use crate::journal::Journal;
use crate::switch::Pulse;

fn topics(names: &str) -> Vec<Topic> {
    let topic = |name: &str| Topic {
        host: "h".into(),
        playbook: "site.yml".into(),
        play: "all".into(),
        name: name.into(),
    };
    names.split_whitespace().map(topic).collect()
}

/// Its name says what its one request does.
fn step(name: &str, listens: &str, notifies: &str) -> Step {
    let deeds =
        vec![Deed { request: Request { module: name.into(), ..Request::default() }, ..Deed::default() }];
    Step {
        name: name.into(),
        source: "handlers.yml:1".into(),
        listens: topics(listens),
        notifies: topics(notifies),
        deeds,
        ..Step::default()
    }
}

fn arm(machine: &Machine, session: &Session, lifeline: &Lifeline) -> Record {
    let record = Record { id: "r".into(), waves: vec![vec!["h".into()]], ..Record::default() };
    let arming = Arming { record, lifeline: lifeline.clone(), deadline: 60, may_install: false };
    let switch = Switch::seize(&machine.folder()).unwrap();
    switch.arm(&arming, &session.ledger.borrow().run, &Host::new(&mut Feed::default())).unwrap();
    switch.record().unwrap().unwrap()
}

fn fire(machine: &Machine, session: &Session, record: &Record, lifeline: &Lifeline) -> String {
    let mut perform = |deed: &Deed, _: &mut Host| match &*deed.request.module {
        "fails" => Err("no".to_owned()),
        other => Ok(other != "idles"),
    };
    let mut ledger = session.ledger.borrow_mut();
    ledger.fire(record, lifeline, Status::Fired, &mut Host::new(&mut Feed::default()), &mut perform).unwrap();
    let Report { restored, spared, irreversible, ran } = ledger.rollout().unwrap().unwrap().report;
    let names = |list: Vec<Handled>| list.into_iter().map(|one| one.what).collect::<Vec<_>>().join(" ");
    machine.shorten(&[restored, ran, spared, irreversible].map(names).join(" | "))
}

#[test]
fn only_what_the_undo_makes_due_runs_and_the_rest_stays_owed() {
    let obstructed = Step { deeds: vec![], obstacle: Some("why".into()), ..step("bridged", "web", "") };
    let cases = [
        (vec![step("other", "db", ""), step("reload", "web", "")], "file:a | reload |  | ", false),
        (
            vec![step("check", "web", "next"), step("reload", "next", "")],
            "file:a | check reload |  | ",
            false,
        ),
        (vec![step("idles", "web", "next"), step("reload", "next", "")], "file:a | idles |  | ", false),
        (vec![step("fails", "web", "next"), step("reload", "next", "")], "file:a |  | fails | ", true),
        (vec![Step { ignores_errors: true, ..step("fails", "web", "") }], "file:a | fails |  | ", false),
        (vec![step("reload", "web", ""), obstructed], "file:a | reload | bridged | ", true),
        (vec![], "file:a |  | web | ", true),
    ];
    for (handlers, expected, stays_owed) in cases {
        let (machine, lifeline) = (Machine::after("printf old >a"), Lifeline { reverts: vec![], handlers });
        let mut session = machine.writer();
        session.notify("web");
        let record = arm(&machine, &session, &lifeline);
        session.run_all(&["copy dest=@/a text=new"]);
        assert_eq!(fire(&machine, &session, &record, &lifeline), expected);
        assert_eq!(machine.read("a"), "old");
        assert_eq!(!machine.reader().opened.owed.is_empty(), stays_owed, "{expected}");
    }
}

#[test]
fn an_unfinished_run_is_taken_back_once_and_may_write_no_more() {
    let machine = Machine::after("printf old >a");
    let lifeline = Lifeline { reverts: vec![step("revert", "", "")], handlers: vec![] };
    let opening = machine.opening(true);
    let (wave, watcher) = (machine.open(&opening).unwrap(), machine.open(&opening).unwrap());
    let record = arm(&machine, &wave, &lifeline);
    wave.run_all(&["command cmd=true"]);
    wave.dies.set(true);
    wave.run_all(&["copy dest=@/a text=new"]);
    for _ in 0..2 {
        assert_eq!(fire(&machine, &watcher, &record, &lifeline), "file:a | revert |  | command cmd=true");
    }
    let refusal = "This host has taken the run run-1 back, so it may write no more.";
    assert_eq!(wave.refusal("copy dest=@/a text=newer"), Some(Refusal::Ledger(refusal.into())));
    assert_eq!(wave.try_call(Call::Commit(vec![])), Err(refusal.into()));
    assert_eq!(machine.read("a"), "old");

    let Answer::Log(log) = machine.reader().call(Call::Log(None)) else { panic!("no log") };
    let log: Vec<_> = log
        .iter()
        .map(|past| (&*past.run.id, past.commands.len(), past.left.len(), past.undone_by.as_deref()))
        .collect();
    assert_eq!(log, [("run-1-back", 1, 1, None), ("run-1", 1, 0, Some("run-1-back"))]);
    drop((wave, watcher));
    machine.apply(&["copy dest=@/a text=newer"]);
}

#[test]
fn a_run_that_wrote_nothing_needs_no_revert() {
    let (machine, lifeline) =
        (Machine::after(""), Lifeline { reverts: vec![step("revert", "", "")], handlers: vec![] });
    let session = machine.writer();
    assert_eq!(fire(&machine, &session, &arm(&machine, &session, &lifeline), &lifeline), " |  |  | ");
}

#[test]
fn the_deadline_starts_afresh_at_a_heartbeat_and_at_a_boot() {
    let machine = Machine::after("");
    let run = arm(&machine, &machine.writer(), &Lifeline::default()).run;
    let (switch, path) = (Switch::seize(&machine.folder()).unwrap(), machine.folder().join("switch/pulse"));
    let hours_left = || switch.time_left(3600).unwrap().as_secs().div_ceil(3600);
    let age = |boot: Option<&str>| {
        let pulse: Pulse = crate::switch::read(path.clone()).unwrap().unwrap();
        let (boot, heard) = (boot.map_or(pulse.boot, Into::into), pulse.heard - 9 * 3600 * crate::SECOND);
        Journal::at(path.clone(), true).replace(&Pulse { boot, heard, ..pulse }).unwrap();
    };
    assert_eq!(hours_left(), 1);
    age(None);
    switch.renew("another run", None).unwrap();
    assert_eq!(switch.time_left(3600), Ok(Duration::ZERO));
    switch.renew(&run, Some(7200)).unwrap();
    switch.renew(&run, None).unwrap();
    assert_eq!(hours_left(), 3);
    age(Some("an earlier boot"));
    assert_eq!(hours_left(), 3);
    switch.renew(&run, Some(0)).unwrap();
    assert_eq!(hours_left(), 1);
    for name in ["rollout", "switch/charge", "switch/pulse"] {
        assert_eq!(machine.folder().join(name).metadata().unwrap().mode() & 0o777, 0o600);
    }
}

/// The fixture is never written again. If this fails, the format has changed, and needs a new number.
#[test]
fn format_1_of_the_switch_is_read() {
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/switch-1");
    let read = |name: &str| fixture.join(name);
    let facts = format!(
        "{:?}\n{:?}\n{:?}\n{:?}\n",
        crate::switch::read::<Record>(read("rollout")).unwrap().unwrap(),
        crate::switch::read::<Report>(read("report")).unwrap().unwrap(),
        crate::switch::read::<crate::switch::Charge>(read("charge")).unwrap().unwrap(),
        crate::switch::read::<Pulse>(read("pulse")).unwrap().unwrap(),
    );
    assert_eq!(facts, std::fs::read_to_string(read("content.txt")).unwrap());
}

//! `undo`, `prune` and `log`.

use std::fs::{self, File};

use aplomb_modules::Host;
use aplomb_modules::change::file::{Content, FileAction, FileChange};
use aplomb_modules::files::{Attributes, Mode, Node};
use aplomb_protocol::ledger::{Answer, Call, PastRun};

use super::rig::{Feed, Machine};
use crate::book::Event;
use crate::own_run::{OwnRun, Remedy};
use crate::shelf::RUN_BYTES;

const START: &str = r"echo old >a; chmod 640 a; ln -s a link; mkdir -p empty tree/deep; chmod 750 tree
    printf '\377\0' >tree/deep/$(printf 'caf\351'); ln -s ../a tree/link; echo twin >b; ln b twin";

fn undo(machine: &Machine, run: &str) -> Vec<String> {
    let call = |dry_run| Call::Undo { run: run.to_owned(), dry_run };
    let before = Machine::listing(machine.folder().parent().unwrap());
    let foreseen = machine.reader().handled(call(true));
    assert_eq!(Machine::listing(machine.folder().parent().unwrap()), before);
    assert_eq!(machine.writer().handled(call(false)), foreseen);
    foreseen
}

fn log(machine: &Machine) -> Vec<PastRun> {
    let Answer::Log(runs) = machine.reader().call(Call::Log(None)) else { panic!("no log") };
    runs
}

#[test]
fn undo_gives_back_the_exact_files_and_can_be_undone() {
    let runs: [&[&str]; 9] = [
        &[
            "copy dest=@/a text=new mode=0600",
            "lineinfile path=@/a line=more",
            "copy dest=@/b text=new unsafe_writes=yes",
        ],
        &["file path=@/a mode=0600", "copy dest=@/a text=new"],
        &[
            "file path=@/tree recurse=yes mode=0700 follow=no",
            "copy dest=@/tree/new text=x",
            "file path=@/tree state=absent",
        ],
        &["file path=@/tree state=absent", "copy dest=@/tree text=now-a-file"],
        &["file path=@/a state=absent", "file path=@/a/b/c state=directory", "copy dest=@/a/b/d text=x"],
        &["file path=@/link src=b state=link", "file path=@/a src=b state=link force=yes"],
        &["copy dest=@/link text=x", "file path=@/empty src=b state=link force=yes"],
        &["lineinfile path=@/new/file create=yes line=x", "lineinfile path=@/link line=x"],
        &["copy dest=@/a text=new", "shell _raw_params=echo·more·>>@/a"],
    ];
    for tasks in runs {
        let machine = Machine::after(START);
        let listing = || Machine::listing(&machine.path(""));
        let before = listing();
        let run = machine.apply(tasks);
        let after = listing();
        let handled = undo(&machine, &run);
        assert_eq!(listing(), before, "{tasks:?} {handled:?}");
        let runs = log(&machine);
        assert_eq!(runs[1].undone_by.as_ref(), Some(&runs[0].run.id));
        let handled = undo(&machine, &runs[0].run.id);
        assert_eq!((listing(), machine.edited()), (after, String::new()), "{tasks:?} {handled:?}");
    }
}

#[test]
fn a_restored_hand_edit_is_a_hand_edit_again() {
    let machine = Machine::after("");
    machine.apply(&["copy dest=@/a text=one"]);
    machine.by_hand("echo fix >a");
    let before = machine.reader().survey(&machine.file("a"));
    let mut session = machine.writer();
    session.ticket.overwrite = true;
    session.notify("restart");
    session.run_all(&["copy dest=@/a text=two"]);
    session.call(Call::Owe { owner: session.ticket.owner.clone(), owed: Vec::new() });
    session.commit();
    drop(session);
    assert_eq!(undo(&machine, &log(&machine)[0].run.id), ["file:a: restored"]);
    assert_eq!(machine.reader().survey(&machine.file("a")), before);
    assert_eq!(machine.reader().opened.owed[0].topic, "restart");
}

#[test]
fn undo_spares_what_came_later() {
    let machine = Machine::after("echo old >a; echo old >b; echo old >c");
    let first = machine.apply(&[
        "copy dest=@/a text=1",
        "copy dest=@/b text=1",
        "copy dest=@/c text=1",
        "file path=@/d state=directory",
        "command _raw_params=true",
    ]);
    let second = machine.apply(&["copy dest=@/b text=2"]);
    machine.by_hand("echo fix >a; touch d/data");
    machine.writer().hold(machine.file("c"), i64::MAX);
    let expected = [
        "file:d: left, it still holds data",
        "file:a: left, it has changed since that run",
        "file:b: left, the later run run-2 changed it too",
        "file:c: left, ops holds it: hotfix",
        "command _raw_params=true: left, a command cannot be taken back",
    ];
    assert_eq!(undo(&machine, &first), expected);
    assert_eq!(undo(&machine, &second), ["file:b: restored"]);
    assert_eq!(undo(&machine, &first)[2], "file:b: restored");
    assert_eq!(machine.read("b"), "old\n");
}

#[test]
fn what_is_over_the_cap_is_not_reversible() {
    let machine = Machine::after("mkdir d");
    File::create(machine.path("d/huge")).unwrap().set_len(RUN_BYTES + 1).unwrap();
    let run = machine.apply(&["file path=@/d state=absent"]);
    assert!(matches!(&log(&machine)[0].changes[..], [change] if !change.reversible));
    assert_eq!(undo(&machine, &run), ["file:d: left, what was there was not kept"]);
}

#[test]
fn old_secrets_go_after_a_day() {
    let machine = Machine::after("echo hunter2 >a");
    let mut session = machine.writer();
    session.ticket.author.secret = true;
    session.run_all(&["copy dest=@/a text=new"]);
    session.commit();
    let is_kept = || Machine::listing(&machine.folder()).concat().contains("hunter2");
    assert!(is_kept());
    let mut runs = session.ledger.borrow().book.runs.clone();
    runs[0].closed -= 24 * 60 * 60;
    session.ledger.borrow_mut().write(vec![Event::Runs(runs)]).unwrap();
    drop(session);
    drop(machine.writer());
    assert!(!is_kept());
    assert_eq!(undo(&machine, "run-1"), ["file:a: left, its old content is no longer kept"]);
}

#[test]
fn old_content_from_memory_stays_in_memory() {
    let (machine, memory) = (Machine::after(""), tempfile::tempdir_in("/dev/shm").unwrap());
    let path = memory.path().join("token");
    fs::write(&path, "hunter2").unwrap();
    let run = machine.apply(&[&format!("copy dest={} text=hunter3", path.display())]);
    let on_disk = Machine::listing(&machine.folder()).concat();
    undo(&machine, &run);
    let volatile = format!("/dev/shm/aplomb-{}", machine.reader().opened.key.digest("volatile"));
    // It is not made if the scratch folder is in memory too.
    assert_eq!(fs::remove_dir_all(volatile).is_ok(), !on_disk.contains("hunter"));
    assert_eq!(fs::read_to_string(path).unwrap(), "hunter2");
}

#[test]
fn prune_removes_only_what_runs_created_and_nobody_touched() {
    let machine = Machine::after("echo old >old; printf 'k=0\nlast' >conf");
    machine.apply(&[
        "copy dest=@/old text=new",
        "file path=@/d state=directory",
        "copy dest=@/d/a text=x",
        "file path=@/d/link src=a state=link",
        "file path=@/full state=directory",
        "copy dest=@/full/edited text=x",
        "file path=@/log state=touch",
        "copy dest=@/shared text=x",
        "lineinfile regexp=^k path=@/conf line=k=1",
        "lineinfile line=added path=@/conf",
        "blockinfile path=@/conf block=b marker=#{mark} insertbefore=BOF",
    ]);
    let mut other = machine.writer();
    other.ticket.owner.playbook = "other.yml".into();
    other.run_all(&["copy dest=@/shared text=x"]);
    other.commit();
    drop(other);
    machine.by_hand("echo fix >full/edited; echo data >log");
    machine.apply(&["file path=@/log state=touch"]);

    let resources: Vec<_> = machine.reader().records().into_iter().map(|record| record.resource).collect();
    let prune = |dry_run| Call::Prune { resources: resources.clone(), dry_run };
    let expected = [
        "line:conf#added: removed",
        "line:conf#^k: left, no run created it",
        "line:conf##BEGIN: removed",
        "file:shared: left, another playbook or host still owns it",
        "file:old: left, no run created it",
        "file:log: left, no run created it",
        "file:full/edited: left, it was edited on the host",
        "file:full: left, it still holds edited",
        "file:d/link: removed",
        "file:d/a: removed",
        "file:d: removed",
    ];
    let state = || (Machine::listing(&machine.path("")), machine.reader().records());
    let before = state();
    assert_eq!(machine.reader().handled(prune(true)), expected);
    assert_eq!(state(), before);
    assert_eq!(machine.writer().handled(prune(false)), expected);
    assert_eq!((machine.read("conf").as_str(), machine.path("d").exists()), ("k=1\nlast\n", false));
    assert_eq!(machine.reader().records().len(), 6);
    undo(&machine, &log(&machine)[0].run.id);
    assert_eq!(state(), before);
}

#[test]
fn a_link_that_is_swapped_in_after_the_checks_is_not_followed() {
    let mode = Attributes { mode: Some(Mode::Bits(0o666)), ..Attributes::default() };
    let cases = [
        ("mv home gone; ln -s elsewhere home", FileAction::Remove),
        ("mv home gone; ln -s elsewhere home", Content::Bytes(b"old".to_vec()).into()),
        ("mv home gone; ln -s elsewhere home", FileAction::SetAttributes),
        ("ln -sf ../elsewhere/a home/a", FileAction::SetAttributes),
    ];
    for (swap, action) in cases {
        let machine = Machine::after("mkdir home elsewhere; echo own >home/a; echo secret >elsewhere/a");
        let (session, untouched) = (machine.writer(), Machine::listing(&machine.path("elsewhere")));
        let mut feed = Feed::default();
        let mut host = Host::new(&mut feed);
        let observed = host.lstat(&machine.path("home/a")).unwrap().map(Node::from);
        let change = FileChange::new(machine.path("home/a"), observed, action).with(mode.clone());
        machine.by_hand(swap);
        let remedy = Remedy { changes: vec![change.into()], ..Remedy::default() };
        let fault = session.ledger.borrow_mut().carry_out(remedy, &mut OwnRun::new(false), &mut host);
        assert!(fault.unwrap_err().ends_with("it was replaced while the task ran"), "{swap}");
        assert_eq!(Machine::listing(&machine.path("elsewhere")), untouched);
    }
}

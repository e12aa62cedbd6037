//! Hand edits, holds, owners and handlers.

use std::fs;

use aplomb_modules::Host;
use aplomb_protocol::consult::{Act, Consultation, Proposal, Step};
use aplomb_protocol::ledger::{Accepted, Answer, Call, Fingerprint, Refusal, Ticket, Versions};
use aplomb_protocol::{Claim, DiffSide, Digest, Remark, State};

use super::rig::{Feed, Machine};
use crate::packaged::Packaged;

const COPY: &str = "copy dest=@/a text=one\n";
const COPY_NEW: &str = "copy dest=@/a text=two\n";

fn text(text: &str) -> Option<DiffSide> {
    Some(DiffSide::Text(text.to_owned()))
}

#[test]
fn only_edited_content_is_refused() {
    let cases = [
        ("echo fix >a", COPY, true),
        ("touch -r a old; echo eno >a; touch -r old a", COPY_NEW, true),
        ("echo fix >a", "file path=@/a state=absent", true),
        ("echo fix >a", "file path=@ state=absent", true),
        ("echo fix >a", "file path=@/a state=link src=/ force=yes", true),
        ("echo fix >a", "file path=@/a mode=0600", false),
        ("echo fix >a", "lineinfile path=@/a line=more", false),
        ("echo fix >a", "copy dest=@/a text=fix\n", false),
        ("rm a", COPY_NEW, false),
        ("chmod 600 a; touch a", COPY_NEW, false),
        ("echo fix >b", "copy dest=@/b text=first-contact", false),
    ];
    for (by_hand, task, is_refused) in cases {
        let machine = Machine::after("");
        machine.apply(&[COPY]);
        machine.by_hand(by_hand);
        let before = Machine::listing(&machine.path(""));
        let refusal = machine.writer().refusal(task);
        assert_eq!(
            matches!(refusal, Some(Refusal::Edited { .. })),
            is_refused,
            "{by_hand}, {task}: {refusal:?}"
        );
        assert!(!is_refused || Machine::listing(&machine.path("")) == before);
    }
}

#[test]
fn a_refusal_shows_three_versions_and_can_be_overruled() {
    let machine = Machine::after("echo one >a");
    machine.apply(&[COPY]);
    machine.by_hand("echo fix >a");
    let versions = Versions {
        applied: text("one\n"),
        live: text("fix\n"),
        wanted: Some(DiffSide::Payload(Digest::of(b"two\n"))),
    };
    assert_eq!(
        machine.writer().refusal(COPY_NEW),
        Some(Refusal::Edited { resource: machine.file("a"), versions })
    );
    let overrulings: [fn(&mut Ticket); 2] =
        [|ticket| ticket.overwrite = true, |ticket| ticket.replaceable = vec!["*/files/?".into()]];
    for overrule in overrulings {
        machine.by_hand("echo fix >a");
        let mut session = machine.writer();
        overrule(&mut session.ticket);
        session.run_all(&[COPY_NEW]);
        assert_eq!(machine.edited(), "");
    }
}

#[test]
fn a_partial_run_never_absorbs_an_edit() {
    let tasks = [
        "lineinfile path=@/a line=more mode=0600",
        "file path=@/a mode=0640",
        "shell _raw_params=echo·more·>>@/a",
    ];
    for (task, commits) in tasks.into_iter().flat_map(|task| [(task, true), (task, false)]) {
        let machine = Machine::after("");
        machine.apply(&[COPY]);
        machine.by_hand("echo fix >a");
        let mut session = machine.writer();
        session.ticket.owner.playbook = "other.yml".into();
        session.dies.set(!commits);
        session.run_all(&[task]);
        assert_eq!(machine.edited(), "a", "{task}");
        if commits {
            session.commit();
        }
        drop(session);
        machine.apply(&[]);
        assert_eq!(machine.edited(), "a", "{task}");
        machine.apply(&[&format!("copy dest=@/a text={}", machine.read("a"))]);
        assert_eq!(machine.edited(), "", "{task}");
    }
}

#[test]
fn a_runs_own_doing_is_no_edit() {
    const APPEND: &str = "shell _raw_params=echo·more·>>@/a";
    let runs: [&[&str]; 4] = [
        &[COPY_NEW],
        &[APPEND],
        &[APPEND, "file path=@/a mode=0600"],
        &[COPY_NEW, "lineinfile path=@/a line=x", APPEND],
    ];
    for (tasks, dies) in runs.into_iter().flat_map(|tasks| [(tasks, true), (tasks, false)]) {
        let machine = Machine::after("");
        machine.apply(&[COPY]);
        let session = machine.writer();
        session.dies.set(dies);
        session.run_all(tasks);
        drop(session);
        assert!(machine.reader().opened.unsettled);
        assert_eq!(machine.edited(), "", "{tasks:?}");
        let next = machine.writer().opened;
        assert!(!next.unsettled && next.edited.is_empty(), "{tasks:?}");
        machine.by_hand("echo fix >a");
        assert_eq!(machine.edited(), "a", "{tasks:?}");
    }
}

#[test]
fn an_edit_between_two_commands_shows() {
    let machine = Machine::after("");
    machine.apply(&[COPY]);
    let session = machine.writer();
    session.run_all(&["command _raw_params=true"]);
    machine.by_hand("echo fix >a");
    session.run_all(&["command _raw_params=true"]);
    session.commit();
    assert_eq!(machine.edited(), "a");
}

#[test]
fn what_a_package_shipped_is_no_edit() {
    const SUM: &str = "$(md5sum <a | cut -c-32)";
    let cases = [
        (format!("printf 'Conffiles:\\n %s %s\\n' $(pwd -P)/a {SUM} >dpkg/status"), false),
        (format!("echo \"{SUM}  $(pwd -P)/a\" >ucf/hashfile"), false),
        (format!("echo \"{SUM}  $(pwd -P)/b\" >ucf/hashfile"), true),
    ];
    for (script, is_refused) in cases {
        let machine = Machine::after("mkdir dpkg ucf");
        machine.apply(&[COPY]);
        machine.by_hand(&format!("echo shipped >a; {script}"));
        let session = machine.writer();
        session.ledger.borrow_mut().packaged = Packaged::under(machine.path(""));
        assert_eq!(session.refusal(COPY).is_some(), is_refused, "{script}");
    }
}

#[test]
fn a_held_resource_is_left() {
    let cases = [
        ("copy dest=@/d/a text=new", false),
        ("lineinfile path=@/d/a line=new", false),
        ("file path=@/d state=absent", false),
        ("file path=@/d recurse=yes mode=0700", true),
    ];
    for (task, changed) in cases {
        let machine = Machine::after("mkdir d; touch d/b");
        machine.apply(&["copy dest=@/d/a text=one"]);
        machine.by_hand("echo fix >d/a");
        let before = Machine::listing(&machine.path("d/a"));
        let session = machine.writer();
        session.hold(machine.file("d/a"), i64::MAX);
        let outcome = session.run(task);
        assert!(
            matches!(outcome.remarks[..], [Remark::Held(_)]) && outcome.changed == changed,
            "{outcome:?}"
        );
        session.commit();
        assert_eq!((Machine::listing(&machine.path("d/a")), machine.edited()), (before, "d/a".to_owned()));
        for expected in ["file:d/a: released", "file:d/a: left, it is not held"] {
            assert_eq!(session.handled(Call::Release(machine.file("d/a"))), [expected]);
        }
    }
}

#[test]
fn a_hold_expires() {
    let machine = Machine::after("");
    machine.writer().hold(machine.file("a"), 1);
    assert_eq!(machine.reader().opened.holds, []);
    assert!(machine.writer().run(COPY).changed);
}

#[test]
fn a_namesake_is_refused_when_its_source_is_new() {
    for (recorded, source, is_refused) in
        [(None, "b/x", true), (Some("a/x"), "b/x", true), (Some("b/x"), "b/x", false)]
    {
        let machine = Machine::after("echo one >a");
        if let Some(recorded) = recorded {
            let mut session = machine.writer();
            session.ticket.author.content_from = Some(recorded.into());
            session.run_all(&[COPY]);
            session.commit();
        }
        let mut session = machine.writer();
        session.ticket.author.content_from = Some(source.into());
        session.ticket.namesakes = vec![(Digest::of(b"one\n"), "a/x".into())];
        let refusal = Refusal::WrongVariant { resource: machine.file("a"), namesake: "a/x".into() };
        assert_eq!(session.refusal(COPY_NEW), is_refused.then_some(refusal));
    }
}

#[test]
fn another_project_keeps_what_it_wants() {
    let machine = Machine::after("");
    machine.apply(&[COPY]);
    let mut open = machine.opening(true);
    open.run.project = Some("other".into());
    let mut session = machine.open(&open).unwrap();
    session.run_all(&["file path=@/a mode=0600"]);
    assert!(matches!(session.refusal(COPY_NEW), Some(Refusal::OtherOwner { .. })));
    session.ticket.take_over = true;
    session.run_all(&[COPY_NEW]);
    let owners: Vec<_> = session.records()[0].tenures.iter().map(|tenure| tenure.owner.clone()).collect();
    assert_eq!(owners, [session.ticket.owner.clone()]);
    drop(session);
    let forget = || Call::Forget(vec![machine.file("a")]);
    assert_eq!(machine.writer().handled(forget()), ["file:a: left, only other projects have a record of it"]);
    assert_eq!(machine.open(&open).unwrap().handled(forget()), ["file:a: forgotten"]);
    assert_eq!(machine.reader().records(), []);
}

#[test]
fn a_handler_is_owed_for_what_may_have_changed() {
    let cases = [
        (COPY, false, 0),
        (COPY_NEW, false, 1),
        (COPY_NEW, true, 1),
        ("copy dest=@/a text=bad validate=false·%s", false, 0),
        ("command _raw_params=false", false, 1),
    ];
    for (task, dies, count) in cases {
        let machine = Machine::after("echo one >a");
        let mut session = machine.writer();
        session.notify("restart");
        session.dies.set(dies);
        session.run(task);
        let owner = session.ticket.owner.clone();
        drop(session);
        let next = machine.writer();
        assert_eq!(next.opened.owed.len(), count, "{task}");
        next.call(Call::Owe { owner, owed: Vec::new() });
        assert_eq!(machine.reader().opened.owed, []);
    }
}

#[test]
fn a_run_that_never_commits_owns_what_it_wrote() {
    let machine = Machine::after("");
    let session = machine.writer();
    session.dies.set(true);
    session.run_all(&[COPY]);
    drop(session);
    machine.by_hand("touch .aplomb-left");
    let next = machine.writer();
    let [record] = &next.records()[..] else { panic!("not one record") };
    assert!(record.created && !machine.path(".aplomb-left").exists());
    assert_eq!(next.survey(&record.resource).live, Ok(record.state.clone()));
    let mut fingerprint = Fingerprint::default();
    fingerprint.add(&record.resource, &record.tenures[0].stakes);
    assert_eq!(next.opened.fingerprints, [(next.ticket.owner.clone(), fingerprint)]);
}

#[test]
fn a_secret_file_shows_and_keeps_no_text() {
    let machine = Machine::after("");
    let mut session = machine.writer();
    session.run_all(&[COPY]);
    session.ticket.author.secret = true;
    session.run_all(&["lineinfile path=@/a regexp=^key line=key:hunter2", "copy dest=@/b text=hunter2"]);
    session.commit();
    machine.by_hand("echo fix >>a");
    let hidden = Some(DiffSide::Secret);
    let versions = Versions { applied: hidden.clone(), live: hidden.clone(), wanted: hidden };
    assert_eq!(session.survey(&machine.file("a")).versions, Some(versions));
    let stored = Machine::listing(&machine.folder()).concat();
    assert!(!stored.contains("hunter2") && !stored.contains(&Digest::of(b"hunter2").to_string()));
}

#[test]
fn a_line_is_edited_when_its_text_is_gone() {
    let machine = Machine::after("echo k=1 >a");
    machine.apply(&["lineinfile path=@/a regexp=^k line=k=1"]);
    let line = machine.reader().records()[0].resource.clone();
    for (by_hand, edited) in [("echo other >>a", false), ("echo k=2 >a", true)] {
        machine.by_hand(by_hand);
        assert_eq!(machine.reader().survey(&line).edited, edited);
    }
}

#[test]
fn an_acceptance_lapses_when_the_host_moves() {
    let machine = Machine::after("echo one >a");
    for (by_hand, reason, stands) in
        [("", "x", true), ("", "x", true), ("echo two >a", "x", false), ("", "y", true)]
    {
        machine.by_hand(by_hand);
        let call = Call::Witness(vec![Accepted { resource: machine.file("a"), reason: reason.into() }]);
        assert_eq!(machine.reader().call(call), Answer::Witnessed(vec![stands]));
    }
}

#[test]
fn a_watched_folder_lists_what_nothing_owns() {
    let machine = Machine::after(
        "mkdir -p dpkg/info lib w/deep w/systemd/system/x.wants; touch w/packaged w/deep/stray lib/p.service lib/q.service
         printf '%s\\n' $(pwd -P)/w/packaged $(pwd -P)/lib/p.service >dpkg/info/p.list
         ln -s /etc/alternatives/vi w/vi; ln -s ../lib w/link; cd w/systemd/system
         ln -s ../../../lib/p.service alias.service
         for unit in p q own; do ln -s ../../../../lib/$unit.service x.wants; done",
    );
    machine.apply(&["copy dest=@/w/recorded text=x", "copy dest=@/lib/own.service text=x"]);
    let session = machine.reader();
    let mut ledger = session.ledger.borrow_mut();
    ledger.packaged = Packaged::under(machine.path(""));
    let watched = ledger
        .watch(&["w", "gone"].map(|name| machine.file(name).name), &mut Host::new(&mut Feed::default()));
    let unowned = machine.shorten(&watched[0].unowned.as_ref().unwrap().join(" "));
    assert_eq!(unowned, "w/deep/stray w/link w/systemd/system/x.wants/q.service");
    assert!(watched[1].unowned.as_ref().unwrap_err().contains("No such file"));
}

#[test]
fn an_unprivileged_worker_is_believed_only_about_its_own_files() {
    let machine = Machine::after(
        "chmod 755 . ..; mkdir closed; echo root >closed/a; mkdir -m 777 open; ln -s ../closed open/link",
    );
    let session = machine.writer();
    let paths = ["closed/a", "open/link/a", "open/b"].map(|name| machine.file(name));
    let steps =
        paths.iter().map(|path| Step::File { path: path.name.clone().into(), act: Act::Remove }).collect();
    let claims = paths
        .iter()
        .map(|path| Claim { resource: path.clone(), wants: State::new(), differs: true })
        .collect();
    for consultation in [
        Consultation::Before(Proposal { steps, claims, ..Proposal::default() }),
        Consultation::After { failed: false },
    ] {
        let mut ledger = session.ledger.borrow_mut();
        ledger
            .consult(&session.ticket, Some(65534), &consultation, &mut Host::new(&mut Feed::default()))
            .unwrap();
    }
    // Anyone but root has no rights to lend.
    let expected = if rustix::process::geteuid().is_root() { 1 } else { 3 };
    assert_eq!(session.records().len(), expected);
    assert_eq!(fs::read_to_string(machine.path("closed/a")).unwrap(), "root\n");
}

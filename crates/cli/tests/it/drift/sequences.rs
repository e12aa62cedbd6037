//! Verdicts and refusals that depend on what earlier runs left.

use libtest_mimic::Trial;

use super::{copy, lab};

pub fn tests() -> Vec<Trial> {
    host_tests![
        a_later_command_hides_no_lost_writer,
        a_folder_with_several_tasks_differs_further_down,
        the_ledger_speaks_for_a_task_that_gives_no_answer,
        a_file_with_a_secret_shows_no_diff,
        a_dry_run_foretells_holds_and_refusals,
        removing_an_edited_file_stops_the_first_write,
        undo_moves_on_from_a_run_of_commands,
        a_rewritten_task_that_is_skipped_loses_no_file,
    ]
}

const COMMAND: &str = "{name: Other, command: echo one, register: other}";
const ACCEPT: &str = "accept: [{task: Other, reason: It has no state}]";
const ACCEPTED: &str = "accepted h1 Other";
const LINE: &str = "{name: Line, lineinfile: {path: /srv/a, line: more}}";

fn a_later_command_hides_no_lost_writer() {
    let lab = lab(1, &[&copy("a", "one"), LINE, COMMAND]);
    lab.rules(ACCEPT);
    lab.ok("aplomb apply");
    let rewrite = "{name: Other, shell: echo >>/srv/a}";
    lab.write_play(&[&copy("a", "one"), rewrite]);
    lab.finds(&["pending h1 file:/srv/a", ACCEPTED]);
    lab.ok("aplomb apply");
    lab.finds(&[ACCEPTED]);

    let side = |name| format!("{{copy: {{dest: /srv/a, content: {name}}}, when: side == '{name}'}}");
    lab.write_play(&[&side("blue"), &side("green"), rewrite]);
    lab.ok("aplomb apply -e side=blue; aplomb apply -e side=green");
    lab.finds_with("-e side=green", &[ACCEPTED]);
    lab.finds_with("-e side=blue", &["pending h1 file:/srv/a", ACCEPTED]);
}

fn a_folder_with_several_tasks_differs_further_down() {
    let deep = |wish| format!("file: {{path: /srv/d, recurse: true, {wish}}}");
    let lab =
        lab(1, &["file: {path: /srv/d, state: directory}", &deep("mode: '0755'"), &deep("owner: root")]);
    lab.ok("aplomb apply");
    lab.agrees();
    for change in ["touch /srv/d/new", "chown nobody /srv/d/new"] {
        lab.on("h1", change);
        lab.finds(&["edited h1 file:/srv/d"]);
    }
}

fn the_ledger_speaks_for_a_task_that_gives_no_answer() {
    let derived = "{name: Derived, copy: {dest: /srv/a, content: '{{ other.stdout }}'}}";
    let lab = lab(1, &[COMMAND, derived, "{copy: {src: b, dest: /srv/b}, ignore_errors: true}"]);
    lab.rules(ACCEPT);
    lab.ok("echo b >b; aplomb apply; rm b");
    lab.on("h1", "echo fix >/srv/a");
    lab.finds(&[ACCEPTED, "unknown h1 Derived", "edited h1 file:/srv/a", "unknown h1 file:/srv/b"]);
}

fn a_file_with_a_secret_shows_no_diff() {
    let lab = lab(1, &["{copy: {dest: /srv/a, content: hunter2}, no_log: true}", LINE]);
    let first = lab.ok("aplomb apply --diff");
    lab.write_play(&[&copy("a", "plain")]);
    for run in [first, lab.ok("aplomb apply --diff --check"), lab.ok("aplomb apply --diff")] {
        assert!(!run.to_string().contains("hunter2"), "{run}");
    }
}

fn a_dry_run_foretells_holds_and_refusals() {
    let lab = lab(1, &[&copy("a", "one")]);
    let is_refused =
        |flag| lab.ok(&format!("aplomb apply --check {flag}")).to_string().contains("would be refused");
    lab.ok("aplomb apply");
    lab.on("h1", "echo fix >/srv/a");
    assert_eq!(["", "--overwrite"].map(is_refused), [true, false]);
    lab.ok("aplomb hold h1 /srv/a --for 1h --reason fix; aplomb apply --check")
        .says("holds it")
        .says("changed=0");
    lab.ok("aplomb release h1 /srv/a; aplomb apply --overwrite; sed -i s/lab/other/ aplomb.yml");
    lab.write_play(&[&copy("a", "two")]);
    assert_eq!(["", "--take-over"].map(is_refused), [true, false]);
}

fn removing_an_edited_file_stops_the_first_write() {
    let lab = lab(1, &[&copy("a", "one")]);
    lab.ok("aplomb apply");
    lab.on("h1", "echo fix >/srv/a");
    lab.write_play(&[&copy("b", "one"), "file: {path: /srv/a, state: absent}"]);
    lab.sh("aplomb apply").ends_with(2).says("edited by hand").says("changed=0");
}

fn undo_moves_on_from_a_run_of_commands() {
    let lab = lab(1, &[&copy("a", "one"), COMMAND]);
    let first =
        lab.ok("unset USER LOGNAME; aplomb apply; aplomb apply; aplomb undo").says("0 resources restored");
    assert!(!first.stdout.contains("by uid"), "{first}");
    lab.ok("aplomb undo").says("file:/srv/a on h1: removed");
}

fn a_rewritten_task_that_is_skipped_loses_no_file() {
    let lab = lab(1, &[&copy("a", "one"), "{name: Old, copy: {dest: /srv/b, content: two}}"]);
    lab.ok("aplomb apply");
    lab.write_play(&["{name: New, copy: {dest: /srv/b, content: other}, when: false}", &copy("a", "one")]);
    assert_eq!(lab.finds(&["orphan h1 file:/srv/b"])[0]["prunable"], false);
    lab.write_play(&[&copy("a", "one")]);
    assert_eq!(lab.finds(&["orphan h1 file:/srv/b"])[0]["prunable"], true);
}

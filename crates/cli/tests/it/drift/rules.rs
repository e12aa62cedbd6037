//! The keys of `drift` in `aplomb.yml`. `watch` and `ignore` are among the false greens.

use libtest_mimic::Trial;

use super::{copy, lab};

pub fn tests() -> Vec<Trial> {
    host_tests![
        commands_are_probed_or_accepted,
        an_acceptance_lapses_when_either_side_moves,
        a_shared_file_is_never_a_hand_edit
    ]
}

fn commands_are_probed_or_accepted() {
    let tasks = [
        "{name: 'Read: the \"status\"', command: cat /srv/status, register: status, changed_when: status.stdout == 'due'}",
        "{name: Repair, copy: {dest: /srv/repaired, content: x}, when: status.stdout == 'bad'}",
        "{name: 'Prune {{ inventory_hostname }}', shell: touch /srv/pruned}",
    ];
    let lab = lab(1, &tasks);
    lab.on("h1", "echo good >/srv/status");
    let shown = lab.sh("aplomb drift").ends_with(3).stdout;
    let suggested =
        |start: &str| shown.lines().find_map(|line| line.find(start).map(|at| &line[at + 2..])).unwrap();
    let rules = format!("probes: [{}], accept: [{}]", suggested("- \"Read"), suggested("- {task: \"Prune"));
    lab.rules(&rules);
    lab.finds(&["accepted h1 Prune h1"]);
    lab.ok("aplomb drift").says("Not compared: 1 accepted task.");
    lab.on("h1", "test ! -e /srv/pruned; echo bad >/srv/status");
    lab.finds(&["accepted h1 Prune h1", "pending h1 file:/srv/repaired"]);
    lab.on("h1", "echo due >/srv/status");
    lab.finds(&["accepted h1 Prune h1", "pending h1 Read: the \"status\""]);

    lab.write_play(&[&copy("a", "x")]);
    lab.ok("aplomb apply");
    for (rules, reason) in [
        ("probes: [Gone]", "stale-entry"),
        ("accept: [{task: Gone, reason: r}]", "stale-entry"),
        ("accept: [{resource: /srv/gone, reason: r}]", "stale-entry"),
        ("accept: [{resource: /srv/a, hosts: gone, reason: r}]", "stale-entry"),
        ("expect: {fleet: 2}", "too-few-hosts"),
        ("expect: {gone: 1}", "too-few-hosts"),
    ] {
        lab.rules(rules);
        assert_eq!(lab.finds(&[&format!("unknown - {reason}")])[0]["source"], "aplomb.yml:3");
    }
    lab.rules("expect: {fleet: 1}, accept: [{resource: /srv/a, reason: r}]");
    lab.agrees();
}

fn an_acceptance_lapses_when_either_side_moves() {
    let lab = lab(2, &[&copy("a", "one")]);
    lab.ok("aplomb apply");
    let edit = |text: &str| ["h1", "h2"].map(|host| lab.on(host, &format!("echo {text} >/srv/a")));
    let is = |kind: &str, other: &str| {
        lab.finds(&[&format!("{kind} h1 file:/srv/a"), &format!("{other} h2 file:/srv/a")])
    };
    edit("hotfix");
    lab.rules("accept: [{resource: /srv/a, hosts: h1, reason: For now}]");
    assert_eq!(is("accepted", "edited")[1]["detail"], "For now");
    is("accepted", "edited");
    edit("another");
    is("edited", "edited");
    lab.sh("aplomb drift").says("changed since it was accepted");

    lab.rules("accept: [{task: Write a, reason: Again}]");
    is("accepted", "accepted");
    lab.write_play(&[&copy("a", "two")]);
    is("conflict", "conflict");
}

fn a_shared_file_is_never_a_hand_edit() {
    let lab = lab(1, &[&copy("state.yml", "one")]);
    lab.rules("shared: [/srv/*.yml]");
    lab.ok("aplomb apply");
    lab.on("h1", "echo rewritten >/srv/state.yml");
    lab.agrees();
    lab.on("h1", "chmod 666 /srv/state.yml");
    lab.finds(&["edited h1 file:/srv/state.yml"]);
    lab.on("h1", "chmod 644 /srv/state.yml");
    lab.write_play(&[&copy("state.yml", "two")]);
    lab.finds(&["pending h1 file:/srv/state.yml"]);
    lab.ok("aplomb apply");
    assert_eq!(lab.on("h1", "cat /srv/state.yml; rm /srv/state.yml"), "two");
    lab.finds(&["edited h1 file:/srv/state.yml"]);
}

//! What `apply` does because of what a host remembers.

use libtest_mimic::Trial;

use super::{copy, lab};

pub fn tests() -> Vec<Trial> {
    host_tests![
        first_contact_writes_and_all_but_content_is_corrected,
        a_refusal_comes_before_the_first_write_and_cannot_be_caught,
        another_project_must_take_over,
        a_held_file_is_left,
        a_partial_run_does_not_absorb_a_hotfix,
        a_team_can_start_read_only,
    ]
}

fn first_contact_writes_and_all_but_content_is_corrected() {
    let owned = "copy: {dest: /srv/b, content: x, owner: admin}";
    let others = ["service: {name: cron, state: started}", "lineinfile: {path: /etc/motd, line: Welcome}"];
    let lab = lab(1, &[&copy("a", "new"), owned, &copy("c", "x"), others[0], others[1]]);
    lab.on("h1", "echo before >/srv/a");
    lab.ok("aplomb apply");
    assert_eq!(lab.on("h1", "cat /srv/a"), "new");
    lab.ok("aplomb undo");
    assert_eq!(lab.on("h1", "cat /srv/a"), "before");
    lab.ok("aplomb apply");

    lab.on("h1", "echo A neighbour >>/etc/motd");
    lab.agrees();
    lab.on(
        "h1",
        "chmod 600 /srv/a; chown plain /srv/b; rm /srv/c; systemctl stop cron; sed -i /Welcome/d /etc/motd",
    );
    let moved = ["file:/srv/a", "file:/srv/b", "file:/srv/c", "unit:cron.service", "line:/etc/motd"];
    lab.finds(&moved.map(|resource| format!("edited h1 {resource}")).each_ref().map(String::as_str));
    lab.sh("aplomb drift")
        .says("mode is 0600, and should be 0644")
        .says("owner is plain, and should be admin");
    lab.follow("", "put it right", "");
    lab.agrees();
}

fn a_refusal_comes_before_the_first_write_and_cannot_be_caught() {
    let guarded = "{block: [{copy: {dest: /srv/b, content: x}, ignore_errors: true}], \
                   rescue: [{command: touch /srv/rescued}], always: [{command: touch /srv/always, when: more}]}";
    let early = "{command: touch /srv/early, when: more}";
    let lab = lab(2, &[early, &copy("a", "{{ more }}"), guarded]);
    lab.ok("aplomb apply -e '{more: false}'");
    lab.on("h1", "echo hotfix >/srv/b");
    let recap = lab.sh("aplomb apply -e '{more: true}'").ends_with(2).says("/srv/b was edited").recap();
    let counts = |host: &str| ["changed", "failed", "rescued", "ignored"].map(|name| recap[host][name]);
    assert_eq!([counts("h1"), counts("h2")], [[0, 1, 0, 0], [3, 0, 0, 0]]);
    assert_eq!(lab.on("h1", "cd /srv; ls -I debs; cat b a"), "a\nb\nhotfix\nFalse");
}

fn another_project_must_take_over() {
    let lab = lab(1, &[&copy("a", "ours")]);
    lab.ok("aplomb apply; sed -i s/lab/other/ aplomb.yml");
    lab.agrees();
    lab.write_play(&[&copy("a", "theirs")]);
    lab.sh("aplomb apply --overwrite").ends_with(2).says("`lab`").says("--take-over");
    assert_eq!(lab.on("h1", "cat /srv/a"), "ours");
    lab.finds(&["two-owners h1 file:/srv/a"]);
    lab.follow("", "take it over", "");
    lab.agrees();

    lab.rules("");
    lab.write_play(&[&copy("a", "ours")]);
    lab.sh("aplomb apply").ends_with(2).says("`other`");
}

fn a_held_file_is_left() {
    let lab = lab(1, &[&copy("a", "old"), &copy("b", "old")]);
    lab.ok("aplomb apply");
    lab.on("h1", "echo hotfix >/srv/a");
    lab.follow("play.yml", "leave it for now", "");
    lab.finds(&["held h1 file:/srv/a"]);
    lab.write_play(&[&copy("a", "new"), &copy("b", "new")]);
    lab.ok("aplomb apply --overwrite").says("holds it");
    assert_eq!(lab.on("h1", "cat /srv/a /srv/b"), "hotfix\nnew");
    lab.finds(&["held h1 file:/srv/a"]);
    lab.ok("aplomb release h1 /srv/a");
    lab.finds(&["conflict h1 file:/srv/a"]);
}

fn a_partial_run_does_not_absorb_a_hotfix() {
    let tagged = [
        "{copy: {dest: /srv/b, content: '{{ word | default(1) }}'}, tags: part}",
        "{file: {path: /srv/a, owner: '{{ word | default(\"root\") }}'}, tags: part}",
        "{command: 'true', tags: part, when: word is defined}",
    ];
    let lab = lab(1, &[&[copy("a", "old").as_str()], &tagged[..]].concat());
    lab.ok("aplomb apply");
    lab.on("h1", "echo hotfix >/srv/a");
    lab.ok("aplomb apply --tags part -e word=admin; aplomb apply --tags part");
    lab.finds(&["edited h1 file:/srv/a"]);
    lab.sh("aplomb apply").ends_with(2);
    assert_eq!(lab.on("h1", "cat /srv/a"), "hotfix");
}

fn a_team_can_start_read_only() {
    let lab = lab(1, &[&copy("a", "same"), &copy("b", "wanted")]);
    lab.on("h1", "printf same >/srv/a; printf other >/srv/b");
    lab.finds(&["pending h1 file:/srv/b"]);
    lab.on("h1", "test ! -e /var/lib/aplomb");
    lab.finds_with("--record", &["pending h1 file:/srv/b"]);
    assert_eq!(lab.on("h1", "cat /srv/b; echo hotfix | tee /srv/a >/srv/b"), "other");
    for flags in ["--record", ""] {
        lab.finds_with(flags, &["edited h1 file:/srv/a", "pending h1 file:/srv/b"]);
    }
    lab.sh("aplomb apply").ends_with(2).says("/srv/a was edited");
}

//! What makes an orphan, and what does not.

use libtest_mimic::Trial;

use super::{copy, lab};

pub fn tests() -> Vec<Trial> {
    host_tests![
        what_did_not_run_makes_no_orphan,
        names_and_places_do_not_matter,
        a_delegated_resource_is_its_machines
    ]
}

fn what_did_not_run_makes_no_orphan() {
    let tasks = [
        "{fail: , when: broken is defined}",
        "{copy: {dest: /srv/always, content: x}, tags: part}",
        "{copy: {dest: /srv/skipped, content: x}, when: lean is undefined}",
        "{copy: {dest: '/srv/{{ item }}', content: x}, loop: [a, b], when: item == 'a' or lean is undefined}",
        "{include_tasks: more.yml, when: lean is undefined}",
        "{include_role: {name: web}, when: lean is undefined}",
        "{meta: end_host, when: lean is defined}",
        "copy: {dest: /srv/last, content: x}",
    ];
    let lab = lab(1, &tasks);
    lab.project.write("more.yml", "- include_tasks: deeper.yml");
    lab.project.write("deeper.yml", format!("- {}", copy("included", "x")));
    lab.project.write("roles/web/tasks/main.yml", format!("- {}", copy("role", "x")));
    lab.project.write("other.yml", format!("- {{hosts: fleet, tasks: [{}]}}", copy("other", "x")));
    lab.ok("aplomb apply; aplomb apply other.yml");
    for flags in ["-e lean=1", "--tags part", "--skip-tags part", "other.yml"] {
        lab.finds_with(flags, &[]);
        lab.ok(&format!("aplomb apply {flags}"));
        lab.finds_with(flags, &[]);
    }
    lab.sh("aplomb apply -e broken=1").ends_with(2);
    lab.finds_with("-e broken=1", &["unknown h1 fail"]);
    lab.agrees();

    // They are still on record.
    lab.project.write("deeper.yml", "[]");
    lab.ok("rm other.yml");
    lab.finds(&["orphan h1 file:/srv/included", "source-gone h1 file:/srv/other"]);
}

fn names_and_places_do_not_matter() {
    let lab = lab(1, &["import_role: {name: web}"]);
    let tasks = "- {name: Install, copy: {src: job.sh, dest: /srv/job.sh}}\n\
                 - {name: Extra, copy: {content: x, dest: /srv/extra}, when: lean is undefined}";
    lab.project.write("roles/web/tasks/main.yml", tasks);
    lab.project.write("roles/web/files/job.sh", "old");
    lab.ok("aplomb apply; mv roles/web roles/site; sed -i s/web/site/ play.yml");
    lab.finds_with("-e lean=1", &[]);
    lab.ok("sed -i s/Install/Copy/ roles/site/tasks/main.yml");
    lab.agrees();
    lab.ok("cp -r . ../moved; cd ../moved/roles; aplomb drift; aplomb apply").says("changed=0");
    lab.ok("mv play.yml site.yml; sed -i s/play.yml/site.yml/ aplomb.yml");
    lab.agrees();

    lab.on("h1", "echo hotfix >/srv/job.sh");
    lab.finds(&["edited h1 file:/srv/job.sh"]);
    lab.sh("aplomb apply").ends_with(2).says("edited by hand");
}

fn a_delegated_resource_is_its_machines() {
    let delegated =
        "{copy: {dest: /srv/peer, content: x}, delegate_to: h2, when: inventory_hostname == 'h1'}";
    let lab = lab(2, &[delegated, &copy("a", "x")]);
    lab.ok("aplomb apply");
    lab.agrees();
    lab.on("h2", "rm /srv/peer");
    assert_eq!(lab.finds(&["edited h2 file:/srv/peer"])[0]["delegated_by"], "h1");
    lab.follow("", "put it right", "");
    lab.write_play(&[&copy("a", "x")]);
    lab.finds(&["orphan h2 file:/srv/peer"]);
}

//! The sources that watch or ask.

use std::fs;
use std::io::Write;

use serde_json::json;

use super::{Reacting, printed, project, write_play};

pub fn tests() -> Vec<libtest_mimic::Trial> {
    tests![
        file_watch_follows_new_folders_and_dies_aloud,
        url_check_tells_up_from_down,
        drift_is_found_repaired_and_resolved,
        guards_report_failures_and_recoveries,
        the_agents_events_are_followed_across_files,
        generic_repeats_and_range_counts,
    ]
}

const PRINT: &str = "condition: true, action: {print_event: }";

fn file_watch_follows_new_folders_and_dies_aloud() {
    let rule = "condition: event.change != 'modified', action: {debug: {msg: '{{ event.type }} {{ event.src_path }}'}}";
    let modified = "condition: event.src_path == 'in/old', action: {debug: {msg: '{{ event.change }}'}}";
    let project = project(
        r"ansible.eda.file_watch: {path: in, recursive: true, ignore_regexes: ['.*\.swp']}",
        &[rule, modified],
    );
    project.write("in/old", "");
    let mut reacting = Reacting::start(&project, &[]);
    let (path, mut seen) = (|name| project.path(name), 0);
    let mut step = |change: &dyn Fn() -> std::io::Result<()>, expected: &str| {
        change().unwrap();
        seen += 1;
        assert_eq!(reacting.printed(seen)[seen - 1], expected);
    };
    project.write("in/.old.swp", "");
    step(&|| fs::File::options().append(true).open(path("in/old"))?.write_all(b"x"), "modified");
    step(&|| fs::create_dir(path("in/new")), "DirCreatedEvent in/new");
    step(&|| fs::rename(path("in/new"), path("in/é b")), "DirMovedEvent in/new");
    step(&|| fs::write(path("in/é b/file"), ""), "FileCreatedEvent in/é b/file");
    step(&|| fs::remove_file(path("in/é b/file")), "FileDeletedEvent in/é b/file");
    fs::remove_dir_all(path("in")).unwrap();
    reacting.end().ends_with(1).says("the source `ansible.eda.file_watch` failed: in was removed or moved");
}

fn url_check_tells_up_from_down() {
    let served = project("alertmanager: {port: 0}", &[PRINT]);
    let server = Reacting::start(&served, &[]);
    let (up, refusing) = (format!("{}/", server.url()), format!("{}/other", server.url()));
    let urls = json!([up.replace("://", "://me:hunter22@"), refusing]);
    let project = project(&format!("ansible.eda.url_check: {{urls: {urls}, delay: 0.1}}"), &[PRINT]);
    let mut reacting = Reacting::start(&project, &[]);
    let events = reacting.printed(2);
    assert_eq!(events[0]["url_check"], json!({"url": up, "status": "up", "status_code": 200}));
    assert_eq!(events[1]["url_check"], json!({"url": refusing, "status": "down", "status_code": 405}));
    drop(server);
    reacting.wait_until("refusal", |it| it.read("stdout").contains(r#""status":"down","error_msg""#));
    assert!(!reacting.stop().stdout.contains("hunter22"));
}

fn drift_is_found_repaired_and_resolved() {
    let say = "{debug: {msg: '{{ event.drift.status }} {{ event.drift.kind }} {{ event.meta.hosts[0] }}'}}";
    let repair = format!(
        "condition: event.drift.status == 'found', actions: [{say}, {{run_playbook: {{name: play.yml}}}}]"
    );
    let rules = [&*repair, &format!("condition: true, action: {say}")];
    let project = project("aplomb.drift: {playbooks: [play.yml], interval: 200ms}", &rules);
    write_play(&project, &["copy: {dest: '{{ playbook_dir }}/motd', content: hello}"]);
    project.aplomb(&["apply", "play.yml", "--limit=a"]).success();
    fs::remove_file(project.path("motd")).unwrap();
    let mut reacting = Reacting::start(&project, &["--limit=a"]);
    reacting.wait_until("recovery", |it| printed(&it.read("stdout")).contains(&json!("resolved edited a")));
    assert_eq!(reacting.printed(2)[0], "found edited a");
    assert!(project.path("motd").exists());
}

fn guards_report_failures_and_recoveries() {
    let rule = "condition: true, action: {debug: {msg: '{{ event.guard.host }} {{ event.guard.previous }} {{ event.guard.status }}'}}";
    let project = project("aplomb.guards: {interval: 100ms}", &[rule]);
    project
        .aplomb(&["react", "rules.yml"])
        .ends_with(1)
        .says("`aplomb.guards` failed: this project has no guards");
    project.write(
        "aplomb.yml",
        format!("guards: [{{name: g, hosts: a, files: {}, contains: ok}}]", project.path("flag").display()),
    );
    let mut reacting = Reacting::start(&project, &[]);
    reacting.printed(1);
    project.write("flag", "ok");
    assert_eq!(reacting.printed(2), ["a  fail", "a fail pass"]);
}

fn the_agents_events_are_followed_across_files() {
    let project = project(
        "aplomb.agent: {path: events.jsonl}",
        &["condition: true, action: {debug: {msg: '{{ event.agent.n }} {{ event.meta.hosts[0] }}'}}"],
    );
    let (path, line) = ("events.jsonl", |number| format!("{}\n", json!({"host": "a", "n": number})));
    project.write(path, line(0));
    let mut reacting = Reacting::start(&project, &[]);
    fs::File::options().append(true).open(project.path(path)).unwrap().write_all(line(1).as_bytes()).unwrap();
    reacting.printed(1);
    fs::rename(project.path(path), project.path("events.jsonl.1")).unwrap();
    project.write(path, line(2));
    assert_eq!(reacting.printed(2), ["1 a", "2 a"]);
}

fn generic_repeats_and_range_counts() {
    let generic = "generic: {payload_file: events.yml, repeat_count: 2, create_index: i, final_payload: {t: end}, shutdown_delay: 5}";
    let source = format!("{generic}\n  - ansible.eda.range: {{limit: 2}}");
    let project = project(
        &source,
        &["condition: true, action: {debug: {msg: '{{ event.i }}{{ event.t | default(\"\") }}'}}"],
    );
    project.write("events.yml", "- t: '{{ raw }}'");
    let run = project.aplomb(&["react", "rules.yml", "--format=json"]).success().says("has no effect");
    assert_eq!(printed(&run.stdout), ["0{{ raw }}", "1{{ raw }}", "2end", "0", "1"]);
}

//! `recover`, with a host that lies about its files and its backups.

use libtest_mimic::Trial;
use serde_json::Value;

use super::stand_in::ESCAPES;
use super::{HONEST, harm, liar_about, rounds, set_bad, shell, site, with_paths};
use crate::recover::{PASSWORD, add_repository};

pub fn tests() -> Vec<Trial> {
    tests![recover_trusts_no_wrong_answer]
}

const PROJECT_FILE: &str = "name: site\nplaybook: site.yml\ninventory: hosts\ndrift: {watch: ['$OUT/bad']}
guards:
  - {name: backup, hosts: all, restic: '$OUT/../repository', password_file: '$OUT/../password', fresh: 1d,
     paths: ['{{ out }}/page', '{{ out }}/a', '{{ out }}/b', '{{ out }}/c']}";
const PLAY: &str =
    "[{hosts: all, gather_facts: false, tasks: [{copy: {content: ours, dest: '{{ out }}/page'}}]}]";

/// What the host lies about, and the command. A lie about its ledger would end a report before the backups are read.
const COMMANDS: [(&str, &str); 3] = [
    ("", "recover report --format text"),
    ("Saved", "recover report --format json"),
    ("Saved", "recover drill --format json"),
];

fn recover_trusts_no_wrong_answer() {
    let project = site(&[("bad", HONEST.into())]);
    project.write("aplomb.yml", with_paths(&project, PROJECT_FILE));
    project.write("site.yml", PLAY);
    project.write("../password", PASSWORD);
    add_repository(&project);
    project.aplomb(&["apply"]).success();
    let edit = format!(
        "cd $OUT; echo \"{ESCAPES}\" | tee good/a good/b good/c bad/a bad/b bad/c 'bad/{ESCAPES}' >>bad/page
        restic -q -r ../repository -p ../password backup $OUT/good $OUT/bad"
    );
    shell(&project, &edit).success();
    for (seed, odds) in rounds(0) {
        for (turn, (topic, line)) in COMMANDS.into_iter().enumerate() {
            set_bad(&project, &liar_about(topic, seed * 1000 + turn as u64, odds));
            let (run, harm) = harm(&project, line, &[]);
            assert_eq!(harm, [""; 0], "seed {seed}, odds {odds}");
            if line.ends_with("text") {
                run.says("If good were reinstalled\n  saved ");
                continue;
            }
            let sheet: Value = serde_json::from_str(&run.stdout).unwrap();
            let of_good = sheet["items"].as_array().unwrap().iter().filter(|item| item["host"] == "good");
            // Both hosts are this machine, so each also sees the watched folder.
            let own = of_good.filter(|item| item["subject"].as_str().unwrap().contains("/hosts/good/"));
            let statuses: Vec<&Value> = own.map(|item| &item["status"]).collect();
            assert_eq!(statuses, [if line.contains("drill") { "pass" } else { "saved" }; 4], "{run}");
        }
    }
    assert_eq!(shell(&project, "find $TMPDIR -name 'aplomb-drill-*'").stdout, "");
}

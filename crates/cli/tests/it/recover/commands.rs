//! `recover report` and `recover drill`.

use libtest_mimic::Trial;

use super::{BACKUP, Lab};
use crate::support::wait_until;

pub fn tests() -> Vec<Trial> {
    tests![
        the_report_says_what_a_reinstall_would_lose,
        the_report_and_the_drill_cover_what_only_the_controller_has,
        a_backup_of_the_project_is_enough_until_its_state_is_lost,
        a_drill_fails_for_what_does_not_come_back,
        an_interrupted_drill_leaves_nothing,
    ]
}

const ITEM: &[&str] = &["host", "status", "kind", "subject"];

fn the_report_says_what_a_reinstall_would_lose() {
    let lab = Lab::new();
    let root = lab.scratch().display();
    let play = |files: &str| {
        let task = format!("{{copy: {{content: ours, dest: '{root}/bin/{{{{ item }}}}'}}, loop: [{files}]}}");
        lab.write("site.yml", format!("- {{hosts: h, gather_facts: false, tasks: [{task}]}}"));
    };
    lab.write("hosts", "h ansible_connection=local\nspare ansible_connection=local\n");
    lab.write(
        "aplomb.yml",
        format!(
            "name: lab\ninventory: hosts\ndrift: {{watch: [{root}/bin]}}\nguards:
            - {{name: b, hosts: h, restic: {root}/repository, password_file: {root}/password, fresh: 1d,
                paths: [{root}/data, {root}/photos]}}"
        ),
    );
    play("edited, held, orphan, deleted, same");
    lab.write("../data/f", "content");
    lab.write("../photos/f", "content");
    lab.run(&format!(
        "mkdir ../bin && aplomb apply && cd ../bin && echo by hand | tee held saved stale
        r backup {root}/data {root}/bin/saved {root}/bin/stale
        echo again | tee -a edited stale new && rm deleted
        cd ../project && aplomb hold h {root}/bin/held --for 1h --reason outage"
    ));
    play("edited, held, deleted, same");
    let report = lab.json(2, "recover report");
    assert_eq!(
        lab.table(&report["items"], ITEM),
        [
            "h lost edited /bin/edited",
            "h lost held /bin/held",
            "h lost orphan /bin/orphan",
            "h lost path /photos",
            "h lost unmanaged /bin/new",
            "h lost unmanaged /bin/stale",
            "h saved path /data",
            "h saved unmanaged /bin/saved",
            "lost unversioned /project",
            "spare unknown unexamined The host",
        ]
    );
    let mut saved = report["items"].as_array().unwrap().iter().filter(|item| item["status"] == "saved");
    assert!(saved.all(|item| item["snapshot"]["age_seconds"].is_u64()), "{report}");

    lab.write("../password", "another");
    let run =
        lab.try_run("aplomb recover report -l h").ends_with(2).says("wrong password").says("is not known");
    assert!(run.stdout.contains("\n1 lost, 7 unknown, 0 saved.\n"), "{run}");
}

fn the_report_and_the_drill_cover_what_only_the_controller_has() {
    let lab = Lab::new().with_state_and_secret();
    let items =
        |code, command: &str| lab.table(&lab.json(code, &format!("recover {command}"))["items"], ITEM);
    lab.run("sed -i s/1/2/ iac/main.tf && aplomb stack apply");
    let lost = [
        "lost key /home/.config/aplomb/snapshot-key.txt",
        "lost key /home/.config/sops/age/keys.txt",
        "lost sealed secrets/app.sops.env",
        "lost state iac/terraform.tfstate",
        "lost uncommitted iac/main.tf",
        "lost unpushed .git",
    ];
    assert_eq!(items(2, "report"), lost);
    assert!(items(2, "drill").contains(&"fail nothing-restored The drill".to_owned()));

    lab.declare(BACKUP);
    lab.run(
        r#"git commit -qam two && git init -q --bare ../remote && git remote add origin ../remote && git push -q origin main
        r backup "$PWD" ~/.config"#,
    );
    assert_eq!(
        items(0, "report"),
        Vec::from_iter(lost[..4].iter().map(|line| line.replace("lost", "saved")))
    );
    let drill = lab.try_run("aplomb recover drill").success().says("Restored and checked 3 files");
    drill
        .says("parses. It has serial")
        .says("restored copy decrypts with the restored key")
        .says("restored key fits");
    assert_eq!(lab.run("find $TMPDIR -name 'aplomb-drill-*'"), "");

    lab.run("sed -i s/2/3/ iac/main.tf && aplomb stack apply");
    assert!(items(2, "report").contains(&lost[3].to_owned()));

    lab.run(r#"truncate -s 99 iac/terraform.tfstate && sed -i '1s/data:/data:AAAA/' secrets/*; r backup "$PWD" ~/.config"#);
    let failed: Vec<String> = items(2, "drill").into_iter().filter(|line| line.starts_with("fail")).collect();
    assert_eq!(failed, ["fail sealed secrets/app.sops.env", "fail state iac/terraform.tfstate"]);
}

fn a_backup_of_the_project_is_enough_until_its_state_is_lost() {
    let lab = Lab::new();
    lab.write("iac/main.tf", "resource \"terraform_data\" \"guest\" {}\n");
    let guard = BACKUP.replace("fresh", "paths: [.], fresh");
    lab.write("aplomb.yml", format!("stacks: [{{name: guests, dir: iac}}]\nguards: [{guard}]"));
    lab.run(r#"aplomb stack apply; r backup "$PWD"; aplomb drift; aplomb recover drill; rm iac/*.tfstate*"#);
    for command in ["report", "drill"] {
        lab.try_run(&format!("aplomb recover {command}")).ends_with(3).says("Its state is gone");
    }
}

fn a_drill_fails_for_what_does_not_come_back() {
    let mut lab = Lab::new();
    lab.write("aplomb.yml", format!("guards: [{}]", BACKUP.replace("fresh", "paths: ['da[t]a'], fresh")));
    for file in ["same", "grows", "closed/f", "cache"] {
        lab.write(&format!("da[t]a/{file}"), file);
    }
    // A folder without the right to write stops only an ordinary user.
    if crate::support::is_root() {
        lab.0.drop_privileges();
    }
    let drill = |code| {
        let run = lab.aplomb(&["recover", "drill"]).ends_with(code);
        assert_eq!(lab.run("find $TMPDIR -name 'aplomb-drill-*'"), "");
        run
    };
    let back_up = |time: &str| {
        lab.run(&format!(r#"r backup "$PWD" --exclude cache --time "$(date -d '{time}' '+%F %T')""#))
    };
    lab.run("chmod a-w */closed");
    drill(2).says("has no snapshot").says("It restored nothing");

    back_up("1 hour ago");
    lab.run("echo more >>'da[t]a/grows'");
    drill(0).says("Restored 3 files, 17 bytes: 2 the same as the live data, 1 changed or removed since.");

    // Dated ahead, the snapshot is newer than any change, so a difference is the backup's fault.
    back_up("4 minutes");
    drill(0).says("The backup leaves out 1 live file.");
    lab.run("echo more >>'da[t]a/grows'");
    drill(2).says("comes back different from live files");

    // The guard reads only trees, so damage to content takes a drill.
    let blob = lab.run("printf same | sha256sum | cut -c-64");
    let pack = lab.run(&format!(
        "r find --blob {} --show-pack-id 2>&1 | sed -n 's/^Object belongs to pack //p'",
        blob.trim()
    ));
    lab.run(&format!(
        "pack=$(find ../repository/data -name {}); chmod u+w $pack; shred -xn1 $pack",
        pack.trim()
    ));
    lab.aplomb(&["guard"]).success();
    drill(2).says("cannot be restored");
}

fn an_interrupted_drill_leaves_nothing() {
    let lab = Lab::new();
    lab.write("data/f", "content");
    lab.write("aplomb.yml", format!("guards: [{}]", BACKUP.replace("fresh", "paths: data, fresh")));
    // It goes on writing to its target, as a long restore does.
    lab.write(
        "../slow/restic",
        r#"#!/bin/sh
        for word; do case $word in --target=*) target=${word#*=} ;; esac; done
        [ -n "$target" ] || exec /usr/bin/restic "$@"
        echo $$ >../restoring
        for turn in $(seq 3000); do mkdir -p "$target/$turn"; sleep 0.05; done"#,
    );
    let script = r#"r backup "$PWD/data" && chmod +x ../slow/restic
        PATH=$(realpath ../slow):$PATH aplomb recover drill &
        for _ in $(seq 2400); do [ -s ../restoring ] && break; sleep 0.05; done
        kill $! && wait $!"#;
    lab.try_run(script).ends_with(99);
    let restorer = format!("/proc/{}/cwd", lab.run("cat ../restoring").trim());
    wait_until("restic is ended", || !std::path::Path::new(&restorer).exists());
    wait_until("its files are removed", || lab.scratch().join("tmp").read_dir().unwrap().next().is_none());
}

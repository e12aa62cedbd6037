//! The `restic` guard.

use libtest_mimic::Trial;

use super::{BACKUP, Lab, PASSWORD};

pub fn tests() -> Vec<Trial> {
    tests![
        only_data_in_a_recent_snapshot_of_this_machine_passes,
        the_password_goes_in_no_argument_and_nothing_is_locked,
        state_that_git_ignores_and_the_backup_leaves_out_is_found,
    ]
}

fn only_data_in_a_recent_snapshot_of_this_machine_passes() {
    let lab = Lab::new();
    for file in [
        "data/a/b/é [1]*",
        "data/cache/c",
        "old/f",
        "theirs/f",
        "part/in/f",
        "data/gone/f",
        "relative/sub/f",
        "never/f",
    ] {
        lab.write(file, "content");
    }
    lab.run(
        r#"mkdir -p data/empty/too && touch data/zero && ln -s a data/link
        r backup "$PWD/data" "$PWD/part/in" --exclude cache
        r backup "$PWD/old" --time "$(date -d '3 days ago' '+%F %T')"
        r backup "$PWD/theirs" --host other
        rm -r data/gone
        cd relative && r backup ."#,
    );
    let cases = [
        ("paths: [data, 'data/a/b/é [1]*', relative/sub]", "pass holds", ""),
        ("paths: data/cache", "fail violated", "data/cache is excluded or missing from snapshot"),
        ("paths: data/empty", "fail violated", "data/empty is empty in snapshot"),
        ("paths: data/zero", "fail violated", "data/zero is empty in snapshot"),
        ("paths: data/link", "fail violated", "data/link is only a link"),
        ("paths: data/gone", "fail target-gone", "data/gone does not exist, though snapshot"),
        ("paths: old", "fail violated", "old had its last snapshot 3d"),
        ("paths: [never, theirs]", "fail violated", "theirs is in no snapshot of"),
        ("paths: part", "fail violated", "as a whole, though"),
        ("paths: data, machine: lost", "fail violated", "has no snapshot of `lost`, but some of"),
        ("paths: '{{ folder }}/theirs', hosts: other, from: controller", "pass holds", ""),
        ("timeout: 9m", "unknown nothing-examined", ""),
    ];
    let guard = |(n, (keys, ..)): (usize, &(&str, &str, &str))| {
        format!("- {{name: g{n}, restic: ../repository, password_file: ../password, fresh: 1d, {keys}}}\n")
    };
    lab.write("aplomb.yml", format!("guards:\n{}", cases.iter().enumerate().map(guard).collect::<String>()));
    let verdict = lab.json(2, r#"guard -i other, -e "folder=$PWD""#);
    for (n, (keys, result, detail)) in cases.into_iter().enumerate() {
        let reading = &verdict["guards"][n];
        let text = |key: &str| reading[key].as_str().unwrap_or_default();
        assert_eq!(format!("{} {}", text("status"), text("reason")), result, "{keys}: {reading}");
        assert!(text("detail").contains(detail), "{keys}: {reading}");
    }
    lab.write("aplomb.yml", format!("guards:\n{}", guard((0, &("paths: theirs", "", "")))));
    lab.run("RESTIC_HOST=other aplomb guard");
}

fn the_password_goes_in_no_argument_and_nothing_is_locked() {
    let lab = Lab::new();
    lab.write("data/f", "content");
    lab.write("../vault", "vault password");
    lab.write(
        "../spy/restic",
        "#!/bin/sh\necho \"$*\" >>\"${0%/*}/arguments\"\nexec /usr/bin/restic \"$@\"\n",
    );
    lab.write(
        "aplomb.yml",
        "guards:
        - {name: file, restic: ../repository, paths: data, fresh: 1d, password_file: ../password}
        - {name: sealed, restic: ../repository, paths: data, fresh: 1d, credentials: ../sealed.yml}
        - {name: variable, restic: ../repository, paths: data, fresh: 1d, password: '{{ RESTIC_PASSWORD }}'}
        - {name: ambient, restic: ../repository, paths: data, fresh: 1d}
        - {name: gone, restic: ../moved, paths: data, fresh: 1d}",
    );
    lab.run(
        r#"chmod +x ../spy/restic
        aplomb secret put ../sealed.yml RESTIC_PASSWORD --vault-password-file ../vault <../password
        r backup "$PWD/data" "$(realpath ../sealed.yml)""#,
    );
    let results = |variables: &str, names: &str| {
        let run = lab.try_run(&format!(
            "{variables} PATH=$(realpath ../spy):$PATH aplomb guard {names} -e @../sealed.yml --vault-password-file ../vault --format json"
        ));
        assert!(!run.to_string().contains(PASSWORD), "{run}");
        let verdict: serde_json::Value = serde_json::from_str(&run.stdout).unwrap();
        lab.table(&verdict["guards"], &["name", "reason"])
    };
    assert_eq!(
        results("RESTIC_PASSWORD_FILE=../vault", ""),
        ["ambient unreadable", "file holds", "gone target-gone", "sealed holds", "variable holds"]
    );
    assert_eq!(results("RESTIC_PASSWORD=$(cat ../password)", "ambient"), ["ambient holds"]);
    assert_eq!(results("", "ambient"), ["ambient unreadable"]);
    let arguments = lab.run("cat ../spy/arguments");
    assert!(arguments.contains(" ls ") && !arguments.contains(PASSWORD), "{arguments}");
    assert!(arguments.lines().all(|line| line.starts_with("--no-lock ")), "{arguments}");
}

fn state_that_git_ignores_and_the_backup_leaves_out_is_found() {
    let lab = Lab::new().with_state_and_secret();
    lab.write("notes/f", "content");
    lab.run("sed -i s/1/2/ iac/main.tf && aplomb stack apply");
    assert_eq!(
        lab.table(&lab.json(2, "drift")["findings"], &["kind", "reason", "address"]),
        [
            "guard no-backup /home/.config/aplomb/snapshot-key.txt",
            "guard no-backup iac/terraform.tfstate",
            "guard no-backup secrets/app.sops.env"
        ]
    );

    lab.declare(&BACKUP.replace("fresh", "paths: [notes], fresh"));
    lab.run(r#"r backup "$PWD/notes" "$PWD/secrets" ~/.config/aplomb"#);
    lab.try_run("aplomb drift").ends_with(2).says("iac/terraform.tfstate is in no snapshot");
    lab.run(r#"r backup "$PWD" --exclude '*.tfstate'"#);
    lab.try_run("aplomb guard").ends_with(2).says("iac/terraform.tfstate is excluded");
    lab.run(r#"r backup "$PWD""#);
    assert_eq!(lab.json(0, "drift")["guards"][0]["examined"], 4);
}

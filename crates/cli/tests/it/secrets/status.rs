//! `status` is green only when every declared file is sealed.

use std::fs;

use libtest_mimic::Trial;

use super::Keyed;

pub fn tests() -> Vec<Trial> {
    tests![
        a_clear_copy_that_was_not_sealed_is_not_green,
        every_declared_file_is_listed,
        a_sealed_file_is_found_by_its_content,
        a_file_that_is_decrypted_and_added_is_not_green
    ]
}

fn states(keyed: &Keyed, code: i32) -> String {
    let report = keyed.run("aplomb secret status --format json").ends_with(code).stdout;
    let report: serde_json::Value = serde_json::from_str(&report).unwrap();
    let line = |row: &serde_json::Value| {
        format!("{} {}\n", row["file"].as_str().unwrap(), row["state"].as_str().unwrap())
    };
    report["files"].as_array().unwrap().iter().map(line).collect()
}

fn a_clear_copy_that_was_not_sealed_is_not_green() {
    let keyed = Keyed::new();
    keyed.run("aplomb secret status").ends_with(3).says("no secret file was found");
    let pairs = "{sealed: a.sops.env, clear: ../run/a.env}, {sealed: b.yml, clear: ../run/b.yml}";
    keyed.write("aplomb.yml", format!("secrets:\n  files: [{pairs}]\n"));
    assert_eq!(states(&keyed, 2), "a.sops.env missing\nb.yml missing\n");
    keyed.write("../run/a.env", "A=1\n\nB=2");
    keyed.write("../run/b.yml", "a: 1\n");
    keyed.output("aplomb secret seal");
    assert_eq!(states(&keyed, 0), "a.sops.env sealed\nb.yml sealed\n");

    keyed.write("../run/a.env", "A=1\nB=3\n");
    keyed.write("../run/b.yml", "a: 2\n");
    assert_eq!(states(&keyed, 2), "a.sops.env clear-copy-differs\nb.yml clear-copy-differs\n");
    keyed.output("aplomb secret seal ../run/b.yml");
    keyed
        .run("aplomb secret status")
        .ends_with(2)
        .says("clear copy differs  a.sops.env")
        .says("1 of 2 secret files");
    keyed.output("aplomb secret seal");

    keyed.pipe("4", "aplomb secret put a.sops.env C").success().says("clear copy updated");
    assert_eq!(keyed.read("../run/a.env"), "A=1\nB=3\nC=4\n");
    fs::remove_file(keyed.path("../run/b.yml")).unwrap();
    assert_eq!(states(&keyed, 0), "a.sops.env sealed\nb.yml sealed\n");
    keyed.run("aplomb secret status").says("no clear copy at ");
}

fn every_declared_file_is_listed() {
    let keyed = Keyed::new();
    keyed.output("git init -q");
    let rule = |pattern: &str| format!("- {{path_regex: '{pattern}', age: {}}}\n", keyed.recipient);
    keyed.write(".sops.yaml", format!("creation_rules:\n{}{}", rule("^private/"), rule(".*")));
    keyed.write(
        "aplomb.yml",
        "secrets:\n  files: [{sealed: paired.yml, clear: paired.txt}]\n  ignore: '*.md'\n",
    );
    keyed.write(".gitignore", "*.dec\n");
    for file in [
        "private/ruled é.yml",
        "private/README.md",
        "private/a.dec",
        "late.sops.yml",
        "paired.txt",
        "site.yml",
    ] {
        keyed.write(file, "a: b\n");
    }
    for arguments in [
        "gone.sops.yml",
        "plain-name.yml",
        "paired.yml",
        "v.yml --vault",
        "opened.yml --vault",
        "values.yml --inline",
    ] {
        keyed.pipe("b", &format!("aplomb secret put {arguments} a")).success();
    }
    keyed.pipe("b", "ANSIBLE_VAULT_PASSWORD_FILE=site.yml aplomb secret put locked.yml a --vault").success();
    keyed.output("git add -A");
    fs::remove_file(keyed.path("gone.sops.yml")).unwrap();
    keyed.output("aplomb secret seal late.sops.yml");
    keyed.write("opened.yml", "a: b\n");
    keyed.write("group_vars/all/vault.yml", "a: b\n");
    let expected = "gone.sops.yml missing\ngroup_vars/all/vault.yml not-sealed\nlate.sops.yml tracked-in-clear\n\
                    locked.yml cannot-be-opened\nopened.yml not-sealed\npaired.yml tracked-in-clear\nplain-name.yml sealed\n\
                    private/ruled é.yml tracked-in-clear\nv.yml sealed\nvalues.yml sealed\n";
    assert_eq!(states(&keyed, 2), expected);
}

fn a_sealed_file_is_found_by_its_content() {
    let keyed = Keyed::new();
    for (made, name) in
        [("a.sops.env", ".env.prod"), ("a.sops.yml", "app.conf"), ("a.sops.json", "app.tfvars")]
    {
        keyed.pipe("b", &format!("aplomb secret put {made} a")).success();
        keyed.write("README.md", format!("```\n{}```\n", keyed.read(made)));
        fs::rename(keyed.path(made), keyed.path(name)).unwrap();
    }
    assert_eq!(states(&keyed, 0), ".env.prod sealed\napp.conf sealed\napp.tfvars sealed\n");

    keyed.pipe("b", "aplomb secret put merged.yml a").success();
    keyed.pipe("b", "aplomb secret put values.yml a --inline").success();
    keyed.write("merged.yml", format!("<<<<<<< HEAD\n{}", keyed.read("merged.yml")));
    keyed.write("values.yml", keyed.read("values.yml") + "b: [\n");
    assert!(states(&keyed, 2).ends_with("merged.yml cannot-be-opened\nvalues.yml cannot-be-opened\n"));
    keyed.refuses("", "aplomb secret seal merged.yml", "merged.yml", "sealed already");
    let rekey = "aplomb secret rekey --new-vault-password-file ../password";
    keyed.refuses("", rekey, "merged.yml", "does not start on the first line");
}

fn a_file_that_is_decrypted_and_added_is_not_green() {
    let keyed = Keyed::new();
    keyed.output("git init -q");
    for file in ["vars/opened.yml", "vars/removed.yml", "kept.yml"] {
        keyed.pipe("b", &format!("aplomb secret put {file} a")).success();
    }
    keyed.output("sh -c 'git add -A && git -c user.name=t -c user.email=t@example.org commit -qm one'");
    keyed.write("vars/opened.yml", "a: b\n");
    keyed.output("sh -c 'git rm -q vars/removed.yml && git add -A'");
    assert_eq!(states(&keyed, 2), "kept.yml sealed\nvars/opened.yml tracked-in-clear\n");
    let as_in_a_hook =
        format!("GIT_DIR='{}' aplomb secret status --format json", keyed.path(".git").display());
    keyed.run(&as_in_a_hook).ends_with(2).says("tracked-in-clear");
}

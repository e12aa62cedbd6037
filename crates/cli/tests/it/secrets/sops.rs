//! Each tool reads what the other wrote.

use std::fs;

use libtest_mimic::Trial;

use super::Keyed;
use crate::support::tool;

pub fn tests() -> Vec<Trial> {
    tests![
        every_format_goes_both_ways,
        every_choice_of_values_goes_both_ways,
        bytes_go_both_ways_and_age_opens_the_data_key,
        a_put_changes_only_its_own_lines,
        key_groups_go_both_ways,
        a_changed_file_is_refused,
        keys_come_from_every_place,
        other_keys_go_to_the_program_and_are_never_dropped,
        rekeying_follows_the_rules,
    ]
}

const JSON: &str = r#"{"n": [1, 1.0, 1.5, 1e21, 1e-7, -0.1], "s": ["<é>&\u2028\ud83d\ude00", "", "a\r\nb\t\"\\/"],
 "e": [], "o": {}, "l": [null, {"x": true}, [[false]]], "x_unencrypted": [0.30000000000000004, "2020-01-02", true]}"#;
const DOTENV: &str =
    "# note\nA=1\n\nB=\"q w\" # no comment\nC=a\\nb=\nexport D = é \nE=\nF_unencrypted=a\\nb";

fn both_ways(keyed: &Keyed, extension: &str, clear: &str) {
    let [theirs, ours, windows] =
        ["theirs", "ours", "windows"].map(|name| format!("{name}.sops.{extension}"));
    keyed.sealed_by_sops(&theirs, clear);
    let expected = keyed.output(&format!("sops decrypt {theirs}"));
    // SOPS moves a comment from behind a value to above it when it decrypts.
    let moved = |text: String| text.replace("text: plain words # behind", "# behind\ntext: plain words");
    assert_eq!(moved(keyed.clear(&theirs)), expected);
    keyed.write(&windows, format!("\u{feff}{}", keyed.read(&theirs).replace('\n', "\r\n")));
    assert_eq!(moved(keyed.clear(&windows)), expected);

    for clear in [clear.to_owned(), format!("\u{feff}{}", clear.replace('\n', "\r\n"))] {
        keyed.write(&ours, clear);
        keyed.output(&format!("aplomb secret seal {ours}"));
        assert_eq!(keyed.output(&format!("sops decrypt {ours}")), expected);
        let encrypted = |file: &str| keyed.read(file).matches("ENC[").count();
        assert_eq!(encrypted(&ours), encrypted(&theirs));
    }
    keyed.pipe(clear, &format!("aplomb secret seal {theirs} --from -")).success().says("unchanged");
}

fn every_format_goes_both_ways() {
    let keyed = Keyed::new();
    for (extension, clear) in [("yml", include_str!("awkward.yml")), ("json", JSON), ("env", DOTENV)] {
        both_ways(&keyed, extension, clear);
    }
}

fn every_choice_of_values_goes_both_ways() {
    let clear = "# mark\ndata:\n  # c\n  a: 1\nb_key: x\nc: true\nlist:\n- 1\n# mark\n- data: 2\n- 3\n";
    let keyed = Keyed::new();
    for settings in [
        "encrypted_regex: ^data$",
        "encrypted_regex: ^data$, mac_only_encrypted: true",
        "unencrypted_regex: '^(c|a)$'",
        "encrypted_suffix: _key",
        "unencrypted_suffix: _key, mac_only_encrypted: true",
        "encrypted_comment_regex: mark",
        "unencrypted_comment_regex: mark",
    ] {
        keyed.rule(&format!("age: [{}], {settings}", keyed.recipient));
        both_ways(&keyed, "yaml", clear);
    }
}

fn bytes_go_both_ways_and_age_opens_the_data_key() {
    let (keyed, bytes) = (Keyed::new(), Vec::from_iter((0..=255).chain(*b"\r\n")));
    keyed.write("ours.sops.bin", &bytes);
    keyed.output("aplomb secret seal ours.sops.bin");
    keyed.output("sops decrypt --output from-sops ours.sops.bin");
    keyed.sealed_by_sops("theirs.sops.bin", &bytes);
    keyed.output(r#"EDITOR='sh -c "cp $0 from-aplomb"' aplomb secret edit theirs.sops.bin"#);
    for file in ["from-sops", "from-aplomb"] {
        assert_eq!(fs::read(keyed.path(file)).unwrap(), bytes);
    }
    let sealed: serde_json::Value = serde_json::from_str(&keyed.read("ours.sops.bin")).unwrap();
    keyed
        .pipe(
            sealed["sops"]["age"][0]["enc"].as_str().unwrap(),
            "age -d -i ../home/.config/sops/age/keys.txt -o key",
        )
        .success();
    assert_eq!(fs::read(keyed.path("key")).unwrap().len(), 32);
}

fn a_put_changes_only_its_own_lines() {
    let keyed = Keyed::new();
    let yaml = include_str!("awkward.yml").split("---").next().unwrap();
    for (file, clear, key, part) in [
        ("a.sops.yml", yaml, "list[2].x", "- x: |+\n        0644\n\n      z:"),
        ("a.sops.json", JSON, "l[1].x", r#""x": "0644\n\n""#),
        ("a.sops.env", DOTENV, "C", r"C=0644\n\n"),
    ] {
        keyed.sealed_by_sops(file, clear);
        let before = keyed.read(file);
        keyed.pipe("0644\n\n\n", &format!("aplomb secret put {file} {key}")).success();
        let after = keyed.read(file);
        let changed = before
            .lines()
            .zip(after.lines())
            .filter(|(old, new)| old != new && !old.contains("lastmodified"));
        assert_eq!(changed.count(), 2, "the value and the MAC:\n{before}\n{after}");
        keyed.run(&format!("sops decrypt {file}")).success().says(part);
    }
}

fn key_groups_go_both_ways() {
    let keyed = Keyed::new();
    let [second, third] = ["../second", "../third"].map(|file| keyed.new_key(file));
    let groups = [&third, &keyed.recipient, &second].map(|recipient| format!("{{age: [{recipient}]}}"));
    keyed.rule(&format!("shamir_threshold: 2, key_groups: [{}]", groups.join(", ")));
    for (extension, clear) in [("yml", "A: b\n"), ("env", "A=b\n")] {
        keyed.sealed_by_sops(&format!("theirs.sops.{extension}"), clear);
        let show = format!("aplomb secret exec theirs.sops.{extension} -- printenv A");
        keyed.run(&show).ends_with(1).says("no age key that was found opens it");
        assert_eq!(keyed.output(&format!("SOPS_AGE_KEY_FILE=../second {show}")), "b\n");
        keyed
            .pipe("b", &format!("SOPS_AGE_KEY_FILE=../second aplomb secret put ours.sops.{extension} A"))
            .success();
        assert_eq!(
            keyed.output(&format!("SOPS_AGE_KEY_FILE=../third sops decrypt ours.sops.{extension}")),
            clear
        );
        keyed.run(&format!("sops decrypt ours.sops.{extension}")).ends_with(128);
    }
}

fn a_changed_file_is_refused() {
    let keyed = Keyed::new();
    keyed.sealed_by_sops("a.sops.yml", "a: one\nb: two\nc_unencrypted: three\n");
    let sealed = keyed.read("a.sops.yml");
    let first = sealed.lines().next().unwrap();
    for (old, new, message) in [
        (first, "", "its MAC does not match"),
        ("three", "four", "its MAC does not match"),
        ("lastmodified: \"2", "lastmodified: \"3", "its MAC does not match"),
        (first, "a: one", "the value of `a` is not encrypted"),
        ("a: ENC", "z: ENC", "the value of `z` is damaged"),
        ("    mac:", "    mace:", "it has no SOPS metadata"),
        ("b: ENC", "<<<<<<< HEAD\nb: ENC", "invalid YAML"),
    ] {
        keyed.write("a.sops.yml", sealed.replacen(old, new, 1));
        keyed.refuses("x", "aplomb secret put a.sops.yml d", "a.sops.yml", message);
    }
}

fn keys_come_from_every_place() {
    let keyed = Keyed::new();
    keyed.rule(&format!("age: '{}, {}'", keyed.new_key("../lost"), keyed.new_key("../other key")));
    keyed.sealed_by_sops("a.sops.yml", "A: b\n");
    let key = keyed.read("../other key");
    keyed.write("../crlf", key.replace('\n', "\r\n"));
    keyed.write("../config/sops/age/keys.txt", &key);
    for variable in [
        &format!("SOPS_AGE_KEY='{key}'"),
        "SOPS_AGE_KEY_FILE=../crlf",
        "SOPS_AGE_KEY_CMD='cat \"../other key\"'",
        "XDG_CONFIG_HOME=../config",
        "ANSIBLE_SOPS_AGE_KEYFILE=../crlf",
    ] {
        assert_eq!(keyed.output(&format!("{variable} aplomb secret exec a.sops.yml -- printenv A")), "b\n");
    }
    let misplaced = format!("SOPS_AGE_KEY_FILE={}", key.lines().last().unwrap());
    for (variable, message) in [
        ("SOPS_AGE_KEY_FILE=gone", "gone: No such file"),
        ("SOPS_AGE_KEY_CMD=false", "SOPS_AGE_KEY_CMD: exit status: 1"),
        ("SOPS_AGE_KEY=AGE-SECRET-KEY-1CUT", "SOPS_AGE_KEY holds text that is no age key"),
        (&misplaced, "SOPS_AGE_KEY_FILE: No such file"),
    ] {
        let run = keyed
            .run(&format!("{variable} aplomb secret exec a.sops.yml -- true"))
            .ends_with(1)
            .says(message);
        assert!(!run.stderr.contains("AGE-SECRET-KEY"), "{run}");
    }
}

/// An SSH key stands for all that only the program can use: it needs no server.
fn other_keys_go_to_the_program_and_are_never_dropped() {
    let keyed = Keyed::new();
    keyed.output("ssh-keygen -q -t ed25519 -N '' -C '' -f ../ssh");
    let ssh = keyed.read("../ssh.pub").trim().to_owned();
    let with_program =
        format!("SOPS_AGE_SSH_PRIVATE_KEY_FILE=../ssh ANSIBLE_SOPS_BINARY={}", tool("sops").display());
    let by_ssh =
        |file: &str| keyed.output(&format!("XDG_CONFIG_HOME=/no {with_program} sops decrypt {file}"));

    keyed.rule(&format!("age: [{ssh}]"));
    keyed.pipe("1", &format!("{with_program} aplomb secret put only.sops.yml a")).success();
    let first = keyed.read("only.sops.yml").lines().next().unwrap().to_owned();
    keyed.pipe("2", &format!("{with_program} aplomb secret put only.sops.yml b.c")).success();
    assert!(keyed.read("only.sops.yml").starts_with(&first));
    keyed.output(&format!("{with_program} aplomb secret rekey only.sops.yml"));
    assert_eq!(by_ssh("only.sops.yml"), "a: \"1\"\nb:\n    c: \"2\"\n");
    keyed.refuses("3", "aplomb secret put only.sops.yml a", "only.sops.yml", "it needs the `sops` program");
    keyed.write("a.sops.ini", "[main]\nkey=value\n");
    keyed.output(&format!("{with_program} aplomb secret seal a.sops.ini"));
    assert_eq!(by_ssh("a.sops.ini").trim(), "[main]\nkey = value");

    keyed.rule(&format!("age: [{ssh}, {}]", keyed.recipient));
    keyed.sealed_by_sops("both.sops.yml", "a: b\n");
    keyed.rule(&format!("age: {}", keyed.recipient));
    keyed.pipe("c", "aplomb secret put both.sops.yml a").success();
    assert_eq!(by_ssh("both.sops.yml"), "a: c\n");
    keyed.refuses(
        "",
        "aplomb secret rekey both.sops.yml",
        "both.sops.yml",
        "it is also sealed for ssh-ed25519",
    );

    let pgp = "sops:\n    pgp:\n        - created_at: \"2020-01-02T00:00:00Z\"\n          enc: |-\n            one\n            two\n          fp: ABCD\n";
    keyed.sealed_by_sops("pgp.sops.yml", "a: b\n");
    keyed.write("pgp.sops.yml", keyed.read("pgp.sops.yml").replace("sops:\n", pgp));
    keyed.pipe("c", "aplomb secret put pgp.sops.yml a").success();
    assert!(keyed.read("pgp.sops.yml").contains(pgp));
    keyed.refuses("", "aplomb secret rekey pgp.sops.yml", "pgp.sops.yml", "it is also sealed for pgp ABCD");
}

fn rekeying_follows_the_rules() {
    let keyed = Keyed::new();
    let [leaver, joiner] = ["../leaver", "../joiner"].map(|file| keyed.new_key(file));
    keyed.rule(&format!("age: [{}, {leaver}]", keyed.recipient));
    keyed.sealed_by_sops("a.sops.yml", "a: b\nc: d\n");
    let before = keyed.read("a.sops.yml");

    keyed.rule(&format!("age: [{joiner}]"));
    keyed.refuses("", "aplomb secret rekey", "a.sops.yml", "the result could not be opened again");
    keyed.rule(&format!("age: [{}], encrypted_regex: a", keyed.recipient));
    keyed.refuses("", "aplomb secret rekey", "a.sops.yml", "would leave values in the clear");

    let rules = format!(
        "keys: [&me {}, &you {joiner}]\ncreation_rules:\n- key_groups: [{{age: [*me, *you]}}]",
        keyed.recipient
    );
    keyed.write(".sops.yaml", rules);
    keyed
        .run("aplomb secret rekey")
        .success()
        .says(&format!("added {joiner}"))
        .says(&format!("removed {leaver}"));
    assert_ne!(keyed.read("a.sops.yml").lines().next(), before.lines().next());
    assert_eq!(
        keyed.output("XDG_CONFIG_HOME=/no SOPS_AGE_KEY_FILE=../joiner sops decrypt a.sops.yml"),
        "a: b\nc: d\n"
    );
    keyed.run("XDG_CONFIG_HOME=/no SOPS_AGE_KEY_FILE=../leaver sops decrypt a.sops.yml").ends_with(128);
}

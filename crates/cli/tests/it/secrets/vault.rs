//! What the commands write is what `ansible-vault` reads, and the other way round.

use libtest_mimic::Trial;

use super::Keyed;

pub fn tests() -> Vec<Trial> {
    tests![a_vault_keeps_its_text_and_its_id, single_values_are_put_and_rekeyed]
}

const CLEAR: &str =
    "# é\r\nflag: yes\r\nmode: 0644 # octal\r\nraw: !unsafe '{{ x }}'\r\ndb:\r\n  user: me\r\n";

fn a_vault_keeps_its_text_and_its_id() {
    let keyed = Keyed::new();
    keyed.write("../prod", "prod password");
    keyed.write("../new", "new password");
    keyed.write("v.yml", CLEAR);
    keyed.output("ansible-vault encrypt --vault-id prod@../prod --encrypt-vault-id prod v.yml");
    keyed.refuses("x", "aplomb secret put v.yml a", "v.yml", "no vault password that was given opens it");
    keyed.pipe("a\"{{ b\n\n", "aplomb secret put v.yml db.password --vault-password-file ../prod").success();
    keyed.output("aplomb secret rekey --vault-id prod@../prod --new-vault-password-file ../new");
    assert!(keyed.read("v.yml").starts_with("$ANSIBLE_VAULT;1.2;AES256;prod\n"));
    let expected = format!("{CLEAR}  password: !unsafe \"a\\\"{{{{ b\\n\"\r\n");
    assert_eq!(keyed.output("ansible-vault decrypt --output - --vault-id prod@../new v.yml"), expected);

    keyed.refuses(
        "x",
        "aplomb secret put new.yml a --vault-id prod@../prod",
        "new.yml",
        "several vault passwords",
    );
    keyed.pipe("1", "aplomb secret put new.json a.b").success();
    assert_eq!(keyed.clear("new.json"), "{\"a\": {\"b\": \"1\"}}\n");
    keyed.pipe("a: &x 1\nb: *x\n", "aplomb secret seal alias.yml --from -").success();
    keyed.refuses("2", "aplomb secret put alias.yml a", "alias.yml", "without changing something else");
}

fn single_values_are_put_and_rekeyed() {
    let keyed = Keyed::new();
    keyed.write("../new", "new password");
    keyed.write("plain.yml", "a: 1");
    keyed.refuses("x", "aplomb secret put plain.yml b", "plain.yml", "it is not sealed");
    keyed.pipe("x", "aplomb secret put plain.yml b --inline").success();
    assert_eq!(keyed.output("aplomb secret exec plain.yml -- printenv a b"), "1\nx\n");

    let theirs = keyed.pipe("first", "ansible-vault encrypt_string --stdin-name old").success().stdout;
    keyed.write(
        "v.yml",
        format!("{}\n{CLEAR}", theirs.trim_end()).replace("\r\n", "\n").replace('\n', "\r\n"),
    );
    keyed.pipe("é {{ x\nsecond", "aplomb secret put v.yml db.user").success();
    keyed.output("aplomb secret rekey v.yml --new-vault-password-file ../new");
    assert!(keyed.read("v.yml").contains(CLEAR.trim_end_matches("me\r\n")));
    let copy = r#"'{"dest": "out", "content": "{{ old }} {{ db.user }} {{ mode }}"}'"#;
    keyed
        .output(&format!("ANSIBLE_VAULT_PASSWORD_FILE=../new ansible localhost -e @v.yml -m copy -a {copy}"));
    assert_eq!(keyed.read("out"), "first é {{ x\nsecond 420");
    keyed.refuses(
        "",
        "ANSIBLE_VAULT_PASSWORD_FILE=../new aplomb secret edit v.yml",
        "v.yml",
        "only single values",
    );
}

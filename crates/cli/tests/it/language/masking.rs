//! A vaulted value reaches files and commands, and never the output.

use std::fs;

use aplomb_secrets::{Password, Vault};
use libtest_mimic::Trial;

use super::{apply, site};

pub fn tests() -> Vec<Trial> {
    tests![a_vaulted_value_is_never_shown]
}

const SECRET: &str = "hunter-tango";
/// Parts of the secret as it is, in capitals, reversed and in Base64.
const TRACES: &[&str] = &["hunter", "tango", "HUNTER", "ognat", "aHVudGVy"];

const TASKS: &str = r#"
- debug: {msg: "{{ secret }}"}
- debug: {var: secret}
- debug: {msg: "before {{ secret }} after {{ secret ~ '!' }}"}
- debug: {msg: "{{ [secret | upper, secret | b64encode, secret[::-1], secret.split('-'), secret[:6]] }}"}
- debug: {msg: "{{ {secret: [secret]} | to_json }} {{ secret | regex_replace('-', '_') }}"}
- debug: {var: "hostvars[inventory_hostname]"}
- {debug: {msg: x}, loop: ["{{ secret }}", {key: "{{ secret }}"}]}
- {debug: {msg: x}, loop: [1], loop_control: {label: "for {{ secret }}"}}
- {name: "Use {{ secret }}", debug: {msg: x}}
- {copy: {dest: written, content: "password={{ secret }}\n"}}
- {copy: {dest: edited, content: "user=me\n"}}
- {lineinfile: {path: edited, line: "password={{ secret }}"}}
- {lineinfile: {path: edited, regexp: ^password, state: absent}}
- {fail: {msg: "wrong {{ secret }}"}, ignore_errors: true}
- {assert: {that: "secret == 'x'", fail_msg: "{{ secret }}"}, ignore_errors: true}
- {debug: {msg: "{{ secret | from_json }}"}, ignore_errors: true}
- {debug: {msg: "{{ {}[secret] }}"}, ignore_errors: true}
- {debug: {msg: "{{ lookup('file', secret) }}"}, ignore_errors: true}
- {file: {path: "absent/{{ secret }}", state: file}, ignore_errors: true}
- {command: cat written, register: read}
- debug: {var: read}
- {shell: "echo {{ secret }} >&2; exit 1", ignore_errors: true}
- {shell: "echo $TOKEN", environment: {TOKEN: "{{ secret }}"}}
- {set_fact: {copied: "{{ secret }}"}}
- {debug: {msg: x}, delegate_to: "{{ secret }}"}
"#;

fn a_vaulted_value_is_never_shown() {
    let vault = Vault::new(vec![Password { id: None, bytes: b"key".to_vec() }]);
    let seal = |text: &str| vault.seal(text.as_bytes(), None).unwrap();
    let sources = [
        format!("secret: !vault |\n  {}", seal(SECRET).replace('\n', "\n  ")),
        seal(&format!("secret: {SECRET}\n")),
        "secret: \"{{ lookup('file', 'token') }}\"".to_owned(),
        "secret: \"{{ lookup('template', 'token') }}\"".to_owned(),
        "secret: \"{{ lookup('ini', 'token file=keys.ini') }}\"".to_owned(),
        "secret: \"{{ lookup('password', 'stored') }}\"".to_owned(),
    ];
    for source in sources {
        for format in ["plain", "json"] {
            let project = site(TASKS);
            project.write("group_vars/all.yml", &source);
            project.write("token", seal(SECRET));
            project.write("keys.ini", seal(&format!("[global]\ntoken = {SECRET}\n")));
            project.write("stored", SECRET);
            project.write("key", "key");
            let flags = ["--vault-password-file", "key", "--diff", "-v", "--format", format];
            let output = apply(&project, &flags).success().says("before ").to_string();
            let leaks: Vec<_> =
                output.lines().filter(|line| TRACES.iter().any(|trace| line.contains(trace))).collect();
            assert!(leaks.is_empty(), "{source}\n{leaks:#?}");
            assert_eq!(fs::read_to_string(project.path("written")).unwrap(), format!("password={SECRET}\n"));
        }
    }
}

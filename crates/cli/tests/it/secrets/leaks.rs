//! A planted secret shows in no output, stored file or process's arguments, whichever command runs.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine as _};
use libtest_mimic::Trial;
use sha2::Digest as _;

use super::Keyed;
use crate::support::{Bed, Project, Server, choices, python_tool};

pub fn tests() -> Vec<Trial> {
    let mut all =
        tests![every_command_is_driven, no_command_shows_a_vaulted_secret, no_command_shows_a_secret_of_sops];
    all.extend(host_tests![no_arguments_hold_a_secret_on_either_end_of_ssh]);
    all
}

const SECRET: &str = crate::recover::PASSWORD;
const PIN: &str = "8675309421";

/// In order: the exit code, and a command line in which `$OUT` is the folder that the play writes to. A word such as
/// `a|b` gives one run for each choice. A new command joins with a line that succeeds and a line that fails.
const DRIVES: &[(i32, &str)] = &[
    (0, "aplomb lint --format text|json|sarif"),
    (0, "aplomb apply -vvv --diff --format plain|json|terminal"),
    (0, "aplomb apply -vvv -e bridge=1"),
    (2, "aplomb apply -vvv --diff -e fail=1 --format plain|json|terminal"),
    (0, "aplomb apply --list-tasks"),
    (0, "aplomb run all -vvv -m debug -a var=secret --format plain|json"),
    (2, "aplomb run all -vvv -m fail -a 'msg={{ secret }}' --format plain|json"),
    (0, "aplomb inventory --list|--graph|--host=h --vars"),
    (0, "aplomb explain h secret|pin|$OUT/whole|$OUT/lines --format text|json"),
    (0, "aplomb secret exec $SEALED -- sh -c 'RESTIC_PASSWORD=$secret restic backup -r ../repository .'"),
    (0, "aplomb guard passes -vvv --format text|json"),
    (2, "aplomb guard -vvv --format text|json"),
    (0, "aplomb apply -vvv --check --diff -e round=2"),
    (0, "aplomb plan -e round=2 -o ../plan --format text|markdown|json"),
    (0, "sh -c 'ssh-keygen -qN \"\" -t ed25519 -f ../approver'"),
    (0, "aplomb approve ../plan --key ../approver --yes"),
    (0, "sh -c 'echo by hand >>out/whole; echo by hand >>out/page; cat out/page >>out/open'"),
    (2, "aplomb drift -vvv --diff -e round=2 -e fail=1 --format text|json|markdown|html|junit|prometheus"),
    (2, "aplomb apply -vvv --diff --format plain|json"),
    (2, "aplomb recover report -vvv --format text|json"),
    (0, "aplomb recover drill -vvv --format text|json"),
    (1, "aplomb adopt h $OUT/whole|$OUT/open"),
    (0, "aplomb explain h $OUT/page|$OUT/open"),
    (0, "sh -c 'echo by hand >out/open'"),
    (0, "aplomb hold h $OUT/whole --for 1h --reason test --format text|json"),
    (0, "aplomb release h $OUT/whole"),
    (0, "aplomb apply -vvv --diff --overwrite -e round=2"),
    (0, "aplomb log --format text|json"),
    (0, "aplomb undo --check --format json"),
    (0, "aplomb undo -vvv"),
    (0, "aplomb apply --overwrite"),
    (0, "aplomb rollout -vvv -e round=2 --format text"),
    (6, "aplomb rollout -vvv -e round=3 -e fail=1 --format text|json"),
    (0, "aplomb react rules.yml -e $SEALED -vvv --print-events --format plain|json"),
    (0, "aplomb react rules.yml -e $SEALED --outcomes"),
    (0, "aplomb prune -vvv --yes other.yml --format json|text"),
    (0, "aplomb forget h $OUT/block"),
    (0, "aplomb secret status --format text|json"),
    (0, "aplomb secret put $SEALED copy"),
    (1, "aplomb secret put $SEALED copy --length 3"),
    (0, "EDITOR='sed -i s/copy/other/' aplomb secret edit $SEALED"),
    (1, "aplomb secret seal $SEALED --from -"),
    (0, "aplomb secret rekey $SEALED --new-vault-password-file ../password"),
    (0, "aplomb secret exec $SEALED -- sh -c '! grep -sFf ../traces /proc/$$/cmdline'"),
    (1, "aplomb secret seal broken.sops.yml --from $OUT/page"),
    (
        0,
        "sh -c 'git init -qb main && git add . :!out && git -c user.name=t -c user.email=t@t commit -qm one'",
    ),
    (2, "aplomb pull $PULL -e fail=1 --format plain|json"),
    (3, "aplomb agent status --format text|json"),
    (0, "aplomb pull $PULL"),
    (3, "aplomb agent status"),
    (1, "aplomb order check all"),
    (0, "aplomb promote all --from main --to stable -U $OUT/.. --check -vvv --format text|json"),
    (1, "aplomb init"),
    (0, "aplomb doc copy"),
    (0, "$INFRA/aplomb stack list|plan --format text|json"),
    (0, "$INFRA/aplomb stack apply good"),
    (7, "$INFRA/aplomb stack apply --allow-destroy --format text|json"),
    (0, "$INFRA/aplomb stack output|restore good --format json"),
    (2, "$INFRA/aplomb drift -v --diff"),
    (1, "aplomb report flush --within 1s"),
    (0, "$SERVER_UP aplomb report flush"),
    (2, "$SERVER_UP aplomb status -v|h --format text|json"),
];

const PULL: &str = "-U $OUT/.. --unsigned --host-name h --overwrite -vvv --diff -e out=$OUT -e look=true";

const PROJECT_FILE: &str = r#"
name: leaks
playbook: site.yml
inventory: hosts
server: {content: true}
guards:
  - {name: passes, hosts: all, files: "$OUT/whole", contains: "{{ secret }}"}
  - {name: fails, hosts: all, files: "$OUT/*", never: "{{ secret }}"}
  - {name: backup, restic: ../repository, password: "{{ secret }}", paths: [out], fresh: 1d}
  - {name: prints, hosts: all, command: "grep -lsFf $OUT/../../traces /proc/[0-9]*/cmdline >>$OUT/../../seen; echo {{ secret }}; false"}
"#;

const RULEBOOK: &str = r#"
- name: Leaks
  hosts: all
  sources: [{ansible.eda.generic: {payload: [{token: "{{ secret }}"}]}}]
  rules:
    - name: Use it
      condition: event.token == vars.secret
      actions:
        - debug: {msg: "{{ event.token | upper }} {{ secret }}"}
        - print_event:
        - run_module: {name: fail, module_args: {msg: "{{ secret }}"}}
        - run_playbook: {name: other.yml, extra_vars: {given: "{{ secret }}"}}
"#;

const MODULE: &str = "#!/usr/bin/python3\nimport os\nfrom ansible.module_utils.basic import AnsibleModule\n\
    module = AnsibleModule(argument_spec={'token': {'no_log': False}, 'look': {}})\nos.system(module.params['look'])\n\
    module.exit_json(token=module.params['token'], seen=os.environ['TOKEN'])\n";

/// The secrets and the files made of them: plain, in capitals, in Base64 at any offset, in hex and as digests.
fn traces() -> Vec<String> {
    let mut traces = Vec::new();
    for secret in [SECRET, PIN] {
        traces.extend([secret.to_owned(), secret.to_uppercase(), hex::encode(secret)]);
        traces.extend(
            (0..3).map(|skip| BASE64_STANDARD.encode(&secret[skip..][..(secret.len() - skip) / 3 * 3])),
        );
    }
    for content in
        [SECRET.to_owned(), format!("{SECRET}\n"), format!("password={SECRET}\n"), format!("pin={PIN}\n")]
    {
        let digests = [
            md5::Md5::digest(&content).to_vec(),
            sha1::Sha1::digest(&content).to_vec(),
            sha2::Sha256::digest(&content).to_vec(),
            blake3::hash(content.as_bytes()).as_bytes().to_vec(),
        ];
        traces.extend(
            digests
                .iter()
                .flat_map(|digest| [hex::encode(&digest[..6]), digest[..8].escape_ascii().to_string()]),
        );
    }
    traces
}

/// The surroundings of each trace.
fn leaks(traces: &[String], place: &str, bytes: &[u8]) -> Vec<String> {
    let text = bytes.escape_ascii().to_string();
    let found = traces.iter().filter_map(|trace| text.find(trace));
    found.map(|at| format!("{place}: …{}…", &text[at.saturating_sub(120)..text.len().min(at + 40)])).collect()
}

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    entries
        .flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] })
        .filter(|path| path.is_file())
        .collect()
}

fn plant(keyed: &Keyed, sealed: &str) {
    keyed
        .pipe(format!("secret: {SECRET}\npin: {PIN}\n"), &format!("aplomb secret seal {sealed} --from -"))
        .success();
    keyed.write("../traces", format!("{SECRET}\n{PIN}\n"));
}

/// A project of its own, with the sealed file as both credentials. Gives the start of a command that runs in it.
fn plant_stacks(keyed: &Keyed, sealed: &str) -> String {
    let (read, write) = (format!("read/{sealed}"), format!("write/{sealed}"));
    let (tofu, mut stacks) = (crate::support::tool("tofu"), String::from("stacks:\n"));
    for (name, end) in [("good", "true"), ("bad", "false")] {
        let provisioner = format!("provisioner \"local-exec\" {{ command = \"echo $secret $pin; {end}\" }}");
        keyed.write(
            &format!("../infra/{name}/main.tf"),
            format!("resource terraform_data d {{\n{provisioner}\n}}"),
        );
        stacks += &format!(
            "- {{name: {name}, dir: {name}, program: {tofu:?}, credentials: {{read: {read}, write: {write}}}}}\n"
        );
    }
    keyed.write("../infra/aplomb.yml", stacks);
    [read, write].iter().for_each(|copy| keyed.write(&format!("../infra/{copy}"), keyed.read(sealed)));
    format!("env -C ../infra {}", Path::new(env!("CARGO_BIN_EXE_aplomb")).parent().unwrap().display())
}

fn drive_all(sealed: &str) {
    let (keyed, traces) = (Keyed::new(), traces());
    let out = keyed.path("out").display().to_string();
    plant(&keyed, sealed);
    for (file, text) in [
        ("aplomb.yml", PROJECT_FILE.replace("$OUT", &out).as_str()),
        (
            "ansible.cfg",
            "[defaults]\nlog_path=../log\nfact_caching=jsonfile\nfact_caching_connection=../facts\n",
        ),
        ("hosts", "h ansible_connection=local round=1\n"),
        ("site.yml", include_str!("leaks.yml")),
        ("other.yml", "- {hosts: all, gather_facts: no, tasks: [{debug: {var: secret}}]}"),
        ("templates/page.j2", "password={{ secret }}\n"),
        ("library/bridged.py", MODULE),
        ("rules.yml", RULEBOOK),
        ("out/.keep", ""),
    ] {
        keyed.write(file, text);
    }

    crate::recover::add_repository(&keyed);
    let infra = plant_stacks(&keyed, sealed);
    let (mut faults, mut searched) = (Vec::new(), HashSet::new());
    // It is away until the end, so that every report is searched in the spool.
    let mut server = Server::start(&[]);
    let variables =
        server.variables(&server.token("operator")).map(|(name, value)| format!("{name}={value} ")).concat();
    server.kill();
    for (code, line) in DRIVES {
        if line.ends_with("$SERVER_UP aplomb report flush") {
            server.resume();
        }
        for line in choices(
            &line
                .replace("$SERVER_UP ", "")
                .replace("$INFRA", &infra)
                .replace("$PULL", PULL)
                .replace("$OUT", &out)
                .replace("$SEALED", sealed),
        ) {
            let bridge = if line.contains("bridge") {
                format!("APLOMB_PYTHON={}", python_tool("python").display())
            } else {
                String::new()
            };
            let run = keyed.pipe(SECRET, &format!("{variables}{bridge}{line}"));
            faults.extend((run.code != *code).then(|| format!("{line} should end with {code}: {run}")));
            faults.extend(leaks(&traces, &line, run.to_string().as_bytes()));
            faults.extend(stored_leaks(&keyed, &traces, &mut searched));
        }
    }
    faults.extend(keyed.read("../seen").lines().map(|process| format!("it was in {process}")));
    let mut said = HashSet::new();
    faults.retain(|fault| said.insert(fault.clone()));
    assert!(faults.is_empty(), "{}", faults.join("\n\n"));
    assert_eq!(keyed.read("out/whole"), SECRET);

    // The one way into arguments, which also shows that the search can find something.
    keyed.output(
        r#"aplomb run all -a 'sh -c "grep -lsFf ../traces /proc/$$/cmdline >../seen; : {{ secret }}"'"#,
    );
    assert_ne!(keyed.read("../seen"), "");
}

/// Only the play's own files may hold it, and the ledger's copies of them, which `undo` needs and which expire.
/// Lines that were `searched` after an earlier command are passed over.
fn stored_leaks(keyed: &Keyed, traces: &[String], searched: &mut HashSet<Vec<u8>>) -> Vec<String> {
    let is_exempt = |path: &PathBuf| {
        path.starts_with(keyed.path("out"))
            || path.ends_with("traces")
            || path.starts_with(keyed.scratch().join("ledger")) && path.extension().is_some_and(|end| end == "secret")
            // The worker, which is large.
            || path.metadata().is_ok_and(|file| file.len() > 1 << 20)
    };
    let files = files_under(keyed.scratch()).into_iter().filter(|path| !is_exempt(path));
    let search = |path: PathBuf| {
        let content = fs::read(&path).unwrap_or_default();
        let lines = content.split(|byte| *byte == b'\n').filter(|line| searched.insert(line.to_vec()));
        leaks(traces, &path.to_string_lossy(), &lines.collect::<Vec<_>>().join(&b'\n'))
    };
    files.flat_map(search).collect()
}

fn no_command_shows_a_vaulted_secret() {
    drive_all("group_vars/all/vault.yml");
}

fn no_command_shows_a_secret_of_sops() {
    drive_all("group_vars/all.sops.yml");
}

fn every_command_is_driven() {
    let project = Project::new();
    let listed = |words: &[&str]| {
        crate::support::commands_in(&project.aplomb(&[words, &["-h"]].concat()).success().stdout)
    };
    let mut commands = listed(&[]);
    assert!(commands.iter().any(|name| name == "apply"), "{commands:?}");
    for group in ["secret", "recover"] {
        commands.extend(listed(&[group]).iter().map(|name| format!("{group} {name}")));
    }
    commands.retain(|name| {
        !DRIVES.iter().any(|(_, line)| format!("{line} ").contains(&format!("aplomb {name} ")))
    });
    assert!(commands.is_empty(), "add these to DRIVES in {}: {commands:?}", file!());
}

fn no_arguments_hold_a_secret_on_either_end_of_ssh() {
    let keyed = Keyed::of(Project::on(Bed::up(1, &[])));
    plant(&keyed, "group_vars/all.sops.yml");
    let play = r#"
- hosts: all
  gather_facts: false
  become: true
  become_user: nobody
  environment: {TOKEN: "{{ secret }}"}
  vars: {ansible_become_password: "{{ secret }}", look: "cat /proc/[0-9]*/cmdline | tr '\\0' ' '"}
  tasks:
    - {shell: "{{ look }} # {{ secret }}", register: there}
    - {raw: "{{ look }} # {{ secret }}", register: raw}
    - {copy: {dest: seen, content: "{{ [there.stdout, raw.stdout, lookup('pipe', look)] }}"}, delegate_to: localhost, become: false}
"#;
    keyed.write("site.yml", play);
    keyed.output("aplomb apply site.yml");
    let seen = keyed.read("seen");
    assert!(seen.contains("sudo ") && seen.contains("ssh "), "{seen}");
    assert_eq!(leaks(&traces(), "arguments", seen.as_bytes()), [""; 0]);
}

//! Input past each limit of `docs/limits.md` is refused with its place, under a cap on memory and CPU time.

use std::fs::{self, File};
use std::os::unix::fs::{PermissionsExt, symlink};

use libtest_mimic::Trial;

use crate::support::{Project, Run};

/// Of a build without optimization. The stack that the program reserves counts as 256 MiB of it.
const CAPS: [&str; 3] = ["--data=1342177280", "--cpu=20", "--core=0"];
/// A file of 8 GiB that takes no room.
const HUGE: &str = "<huge>";
/// A link to its own folder.
const LOOP: &str = "<loop>";
const TOO_LARGE: &str = "more than 256 MiB";
const ITEMS: &str = "more than 4000000 items";
const TEXT: &str = "longer than 256 MiB";
const USES: &str = "more than 20000 times";
const GRAPH: &str = "inventory --graph --vars -i hosts";

pub fn tests() -> Vec<Trial> {
    tests![input_past_a_limit_is_refused]
}

struct Case {
    command: &'static str,
    files: Vec<(String, String)>,
    /// The file that the refusal names.
    place: &'static str,
    refusal: &'static str,
}

fn file(
    command: &'static str,
    place: &'static str,
    content: impl Into<String>,
    refusal: &'static str,
) -> Case {
    Case { command, files: vec![(place.to_owned(), content.into())], place, refusal }
}

fn play(body: &str, refusal: &'static str) -> Case {
    file("apply site.yml", "site.yml", format!("- hosts: localhost\n  gather_facts: no\n  {body}\n"), refusal)
}

fn task(task: &str, refusal: &'static str) -> Case {
    play(&format!("tasks: [{task}]"), refusal)
}

fn template(source: &str, refusal: &'static str) -> Case {
    task(&format!("{{set_fact: {{a: {source:?}}}}}"), refusal)
}

impl Case {
    fn with(mut self, name: impl Into<String>, content: impl Into<String>) -> Case {
        self.files.push((name.into(), content.into()));
        self
    }

    /// Forty files, each of which names the next twice.
    fn doubling(self, name: fn(usize) -> String, entry: fn(usize) -> String, first_line: &str) -> Case {
        (0..40).fold(self, |case, at| case.with(name(at), format!("{first_line}{0}\n{0}\n", entry(at + 1))))
    }

    fn at(self, place: &'static str) -> Case {
        Case { place, ..self }
    }

    fn run(&self) -> Run {
        let project = Project::new();
        project.write("site.yml", "- {hosts: localhost, gather_facts: no}");
        for (name, content) in &self.files {
            let path = project.path(name);
            project.write(name, content);
            match content.as_str() {
                HUGE => File::create(path).unwrap().set_len(8 << 30).unwrap(),
                LOOP => fs::remove_file(&path).and_then(|()| symlink(".", path)).unwrap(),
                script if script.starts_with("#!") => {
                    // Only a copy is safe to run: another test's child may still hold this file open.
                    fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
                    Run::of(project.command("sed").args(["-i", "", name])).success();
                }
                _ => {}
            }
        }
        Run::of(
            project
                .command("prlimit")
                .args(CAPS)
                .arg(env!("CARGO_BIN_EXE_aplomb"))
                .args(self.command.split(' ')),
        )
    }
}

fn sizes() -> Vec<Case> {
    let huge = |command, name| file(command, name, HUGE, TOO_LARGE);
    vec![
        huge("apply site.yml", "site.yml"),
        huge("apply site.yml", "aplomb.yml"),
        huge("apply site.yml", "ansible.cfg"),
        huge("apply site.yml -e @vars.yml", "vars.yml"),
        huge("apply site.yml --vault-password-file password", "password"),
        huge("apply --plan saved", "saved"),
        huge("react rules.yml", "rules.yml"),
        huge("secret exec a.sops.yml -- true", "a.sops.yml"),
        huge(GRAPH, "hosts"),
        task("{template: {src: page.j2, dest: page}}", TOO_LARGE).with("page.j2", HUGE),
        template("{{ lookup('file', '/dev/zero') }}", TOO_LARGE),
        template("{{ lookup('pipe', 'cat /dev/zero') }}", TOO_LARGE),
        file(GRAPH, "hosts", "#!/bin/sh\ncat /dev/zero\n", TOO_LARGE),
        file(GRAPH, "hosts", "#!/bin/sh\ncat /dev/zero >&2\n", TOO_LARGE),
        template(&format!("{{{{ {} }}}}", "x".repeat(100_000)), "more bytes)"),
    ]
}

fn nesting() -> Vec<Case> {
    let deep = |open: &str, close: &str| [open.repeat(5000), close.repeat(5000)].concat();
    let chain = |step: fn(usize) -> String| (0..200).map(step).collect::<String>();
    let variables = |text: String, refusal| file("apply site.yml -e @vars.yml", "vars.yml", text, refusal);
    let aliases = chain(|at| format!("a{0}: &a{0} [*a{at}, *a{at}]\n", at + 1));
    vec![
        variables(format!("a:\n{}", "- ".repeat(5000)), "more than 200 levels"),
        variables(format!("{{\"a\": {}}}", deep("[", "]")), "more than 200 levels"),
        variables(format!("a0: &a0 [x]\n{aliases}"), "more than 5000000 values"),
        play(&format!("tasks: {}", deep("[{block: ", "}]")), "more than 200 levels"),
        template("{{ ('[' * 5000) | from_json }}", "more than 200 deep"),
        template(&deep("{% if 1 %}", "{% endif %}"), "more than 100 deep"),
        file(GRAPH, "hosts", chain(|at| format!("[g{at}:children]\ng{}\n", at + 1)), "more than 100 levels"),
        file(GRAPH, "hosts", "h", "more than 30 deep")
            .with("group_vars/all/a", LOOP)
            .with("group_vars/all/b", LOOP)
            .at("group_vars"),
    ]
}

fn recursion() -> Vec<Case> {
    let nested = "more than 100 deep";
    let role = |at| format!("roles/r{at}/meta/main.yml");
    vec![
        play("vars: {a: '{{ b }}', b: '{{ a }}'}\n  tasks: [{debug: {msg: '{{ a }}'}}]", "recursive loop"),
        template("{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}", "1000 levels"),
        template("{{ lookup('template', 'a.j2') }}", "1000 levels")
            .with("a.j2", "{% include 'a.j2' %}")
            .at("a.j2"),
        task("include_tasks: a.yml", nested).with("a.yml", "- include_tasks: a.yml").at("a.yml"),
        task("import_tasks: a.yml", nested).with("a.yml", "- import_tasks: a.yml").at("a.yml"),
        file("apply site.yml", "site.yml", "- import_playbook: site.yml", "imports itself"),
        play("roles: [r0]", "depends on itself").with(role(0), "dependencies: [r0]").at("main.yml"),
        file(GRAPH, "hosts", "[a:children]\nb\n[b:children]\na\n", "contain itself"),
        task("import_tasks: 0.yml", USES)
            .doubling(|at| format!("{at}.yml"), |at| format!("- import_tasks: {at}.yml"), "")
            .with("40.yml", "")
            .at(".yml:"),
        play("roles: [r0]", USES)
            .doubling(role, |at| format!("- r{at}"), "dependencies:\n")
            .with(role(40), "")
            .at("main.yml"),
    ]
}

fn results() -> Vec<Case> {
    let expressions = [
        ("range(10 ** 12)", ITEMS),
        ("range(999) | product(range(999), range(999))", ITEMS),
        ("range(99) | permutations", ITEMS),
        ("query('nested', range(999), range(999), range(999))", ITEMS),
        ("('x' * 10 ** 8) | list", ITEMS),
        ("('x' * 10 ** 8).split('x')", ITEMS),
        ("range(10 ** 5) | zip(*[range(10 ** 5)] * 99)", ITEMS),
        ("'x' * 10 ** 12", TEXT),
        ("'{:99999999999}'.format(1)", TEXT),
        ("lookup('sequence', 'count=1 format=%099999999999d')", TEXT),
        ("(['x' * 10 ** 6] * 10 ** 6) | string", "over 1 GiB of text"),
        ("9 ** (9 ** 9)", "128 bits"),
        ("'a' is match('((a{1000}){1000}){1000}')", "regular expression"),
        ("'a' | password_hash('sha512', rounds=999999999)", "to 10000000"),
        ("'a' | password_hash('bcrypt', rounds=31)", "from 4 to 18"),
    ];
    let mut cases =
        Vec::from(expressions.map(|(source, refusal)| template(&format!("{{{{ {source} }}}}"), refusal)));
    let references: String =
        (0..9).map(|at| format!("a{at}={}\n", format!("%(a{})s", at + 1).repeat(50))).collect();
    cases.extend([
        template(
            "{% set r = range(10 ** 5) %}{% for a in r %}{% for b in r %}{% break %}{% endfor %}{% endfor %}",
            "turns of loops",
        ),
        template(
            "{% macro m(n) %}{{ n and [m(n - 1), m(n - 1)] | length }}{% endmacro %}{{ m(60) }}",
            "calls of macros",
        ),
        template(
            "{% set l, s = [], 'x' * 10 ** 7 %}{% for a in range(9999) %}{{ l.append(s) }}{% endfor %}",
            "bytes of text",
        ),
        template("{{ lookup('ini', 'a0 section=s file=a.ini') }}", "more than 10000 times")
            .with("a.ini", format!("[s]\n{references}a9=")),
        task("{ping: , with_sequence: end=99999999999}", ITEMS),
        file(GRAPH, "hosts", "h[0:99999999]", "at most 1000000 hosts"),
        file(GRAPH, "hosts", "h[0:999][0:999][0:999]", "at most 1000000 hosts"),
        file(GRAPH, "hosts", "h".repeat(10_000) + "[0:999][0:999]", "more than 255 bytes"),
    ]);
    cases
}

fn input_past_a_limit_is_refused() {
    let mut faults = Vec::new();
    for case in [sizes, nesting, recursion, results].iter().flat_map(|cases| cases()) {
        let run = case.run();
        let said = run.to_string();
        if ![1, 2, 4].contains(&run.code) || !said.contains(case.refusal) || !said.contains(case.place) {
            faults.push(format!("{:.200} should give {:?}: {said:.600}", case.files[0].1, case.refusal));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n\n"));
}

//! A host that answers wrongly harms neither the controller nor the host beside it.

mod fetching;
mod recovering;
mod rolling_out;
mod stand_in;

use std::fs;

use aplomb_protocol::bootstrap::ready_line;
use aplomb_protocol::frame::encode;
use aplomb_protocol::message::{Reply, Span};
use aplomb_protocol::{Digest, Outcome};
use libtest_mimic::Trial;

use crate::support::{Project, Run, choices};
pub use stand_in::stand_in;
use stand_in::{ESCAPES, poison};

const UNREACHABLE: i32 = 4;
/// What `site.yml` gives the healthy host.
const PAGE: &str = "for good 1\n";

/// Stands in for `ssh` to a healthy host.
const HONEST: &str = "for last; do :; done; exec sh -c \"$last\"";

const PROJECT_FILE: &str = "name: site\nplaybook: site.yml\ninventory: hosts\ndrift: {watch: ['$OUT/bad']}
guards: [{name: same, hosts: all, files: '{{ out }}/*', identical: true}, {name: runs, hosts: all, command: 'echo no; false'}]";

/// Each runs after a hand edit on the host `bad`. A word such as `a|b` gives one run for each choice.
const COMMANDS: &[&str] = &[
    "drift -vvv --diff -e round=2 --format text|json|markdown|junit|prometheus",
    "apply -vvv --diff --format plain|json|terminal",
    "guard -vvv --format text|json",
    "plan -e round=2 --format text|markdown|json",
    "explain bad $OUT/bad/page|said --format text|json",
    "adopt bad $OUT/bad/page|$OUT/bad/stray",
    "hold bad $OUT/bad/lines --for 1h --reason test",
    "apply -vvv --diff --overwrite -e round=2 --format plain|terminal",
    "release bad $OUT/bad/lines",
    "log --format text|json",
    "prune --yes -e round=2",
    "undo -vvv",
    "forget bad $OUT/bad/lines",
    "run all -vvv -m command -a false --format plain|json",
    "inventory --list",
];

pub fn tests() -> Vec<Trial> {
    let own = tests![
        broken_streams_lose_only_their_own_host,
        what_a_host_says_stays_data,
        no_command_trusts_a_wrong_answer
    ];
    [own, fetching::tests(), recovering::tests(), rolling_out::tests()].into_iter().flatten().collect()
}

/// The healthy host `good`, and for each other a name and the shell line that stands in for `ssh`.
fn site(others: &[(&str, String)]) -> Project {
    let project = Project::new();
    let mut hosts = String::new();
    for (name, line) in others.iter().chain(&[("good", HONEST.to_owned())]) {
        let folder = project.scratch().join("hosts").join(name);
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.with_extension("sh"), format!("#!/bin/sh\n{line}\n")).unwrap();
        hosts += &format!(
            "{name} mine={name} out={0} aplomb_state_dir={0}.ledger ansible_ssh_executable={0}.ssh\n",
            folder.display()
        );
    }
    project.write("hosts", hosts);
    project.write("trap.sh", "#!/bin/sh\ntouch trespass\n");
    // Only a copy is safe to run: another test's child may still hold a file open that was just written.
    let install =
        "install trap.sh trap; for script in ../hosts/*.sh; do install $script ${script%.sh}.ssh; done";
    Run::of(project.command("sh").args(["-c", install])).success();
    project.write("site.yml", include_str!("site.yml"));
    project.write("aplomb.yml", with_paths(&project, PROJECT_FILE));
    project.write(
        "ansible.cfg",
        "[defaults]\nlog_path=log\nfact_caching=jsonfile\nfact_caching_connection=facts\n",
    );
    project
}

fn with_paths(project: &Project, text: &str) -> String {
    text.replace("$OUT", project.scratch().join("hosts").to_str().unwrap())
}

fn liar(seed: u64, odds: u8) -> String {
    liar_about("", seed, odds)
}

fn liar_about(topic: &str, seed: u64, odds: u8) -> String {
    format!("exec '{}' --stand-in {seed} {odds} '{topic}' \"$@\"", std::env::current_exe().unwrap().display())
}

fn shell(project: &Project, script: &str) -> Run {
    Run::of(project.command("sh").args(["-ec", &with_paths(project, script)]))
}

/// From now on this shell line stands in for `ssh` to the host `bad`.
fn set_bad(project: &Project, line: &str) {
    let rewrite = with_paths(project, "printf '#!/bin/sh\\n%s\\n' \"$0\" >$OUT/bad.ssh");
    Run::of(project.command("sh").args(["-c", &rewrite, line])).success();
}

/// Seeds and odds. The first round changes every text. `APLOMB_FUZZ_CASES` adds rounds that change a few values of
/// any kind.
fn rounds(usual_count: u64) -> impl Iterator<Item = (u64, u8)> {
    let setting = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().unwrap());
    let (first, count) =
        (setting("APLOMB_FUZZ_SEED").unwrap_or(0), setting("APLOMB_FUZZ_CASES").unwrap_or(usual_count));
    [(0, 1)].into_iter().chain((first..first + count).map(|seed| (seed, 12)))
}

/// Runs under a cap on memory, and says what harm was done.
fn harm(project: &Project, line: &str, variables: &[(&str, &str)]) -> (Run, Vec<String>) {
    let mut command = project.command("prlimit");
    command.arg("--data=1073741824").arg(project.program()).envs(variables.iter().copied());
    let run = Run::of(command.args(with_paths(project, line).split_whitespace()));
    let said = run.to_string() + &fs::read_to_string(project.path("log")).unwrap_or_default();
    let steers = |letter| ESCAPES.contains(letter) && !char::is_ascii_graphic(&letter);
    let trespass = Run::of(project.command("find").args([
        "..",
        "-name",
        "trespass",
        "-not",
        "-path",
        "*/fetched/bad/*",
    ]));
    let signs = [
        (run.code > 13 || said.contains("panicked")).then(|| format!("it crashed: {:.600}", run.stderr)),
        said.split('\n').find(|line| line.contains(steers)).map(|line| format!("it printed {line:?}")),
        (!trespass.stdout.is_empty()).then(|| format!("it made {}", trespass.stdout)),
    ];
    (run, signs.into_iter().flatten().map(|sign| format!("{line}: {sign}")).collect())
}

#[track_caller]
fn assert_good_is_served(project: &Project, run: &Run) {
    let counts = &run.recap()["good"];
    assert_eq!([counts["failed"], counts["unreachable"]], [0, 0], "{run}");
    assert_eq!(fs::read_to_string(project.path("fetched/good/page")).unwrap(), PAGE);
}

/// A shell line that prints these replies.
fn frames(replies: &[Reply]) -> String {
    let mut bytes = Vec::new();
    replies.iter().for_each(|reply| encode(reply, &mut bytes).unwrap());
    format!("printf '{}'", bytes.iter().map(|byte| format!("\\{byte:03o}")).collect::<String>())
}

fn broken_streams_lose_only_their_own_host() {
    let greeted = |line: &str| format!("printf '{}'; {line}", ready_line());
    let then_waits = |replies: &[Reply]| greeted(&format!("{}; cat >/dev/null", frames(replies)));
    let endless = |line: &str| format!("while {line}; do sleep 0.1; done");
    let complaints = endless("head -c 20000 /dev/zero >&2");
    let outcome = || Reply::Outcome(Outcome::default());
    let wish = Span { digest: Digest::of(PAGE.as_bytes()), offset: 0, length: 1 };
    let cases = [
        ("floods", "yes".to_owned(), "more than 256 KiB of other text"),
        ("one-line", "cat /dev/zero".to_owned(), "more than 256 KiB of other text"),
        ("never-starts", "yes aplomb-bootstrap:starting".to_owned(), "more than 256 KiB of other text"),
        ("complains", complaints.clone(), "did not complete within"),
        ("mute", "cat >/dev/null".to_owned(), "did not complete within"),
        ("escapes", format!("echo '{ESCAPES}'; echo '{ESCAPES}' >&2"), "Cannot start the worker"),
        (
            "strange",
            "head -c 1 >/dev/null; printf 'aplomb-bootstrap:missing Linux ../\\033c\\n'; cat >/dev/null"
                .to_owned(),
            "../",
        ),
        ("oversized", greeted("yes"), "a message of more than 128 MiB"),
        ("garbage", greeted("cat /dev/zero"), "a malformed message"),
        ("truncated", greeted("printf '\\011\\0\\0\\0ab'"), "was lost"),
        ("falls-silent", greeted("cat >/dev/null"), "sent nothing for"),
        ("complains-later", greeted(&complaints), "sent nothing for"),
        ("too-few", then_waits(&[Reply::Done]), "fewer outcomes than requests"),
        (
            "too-many",
            greeted(&format!("while {}; do :; done", frames(&[outcome()]))),
            "more outcomes than requests",
        ),
        (
            "chatters",
            then_waits(&[outcome(), Reply::Done, Reply::Output(b"x")]),
            "output that was not asked for",
        ),
        ("sends-a-file", then_waits(&[Reply::Fetched(b"x")]), "a file that was not asked for"),
        ("covets", then_waits(&[Reply::Want(vec![wish])]), "content that it was not offered"),
        ("pretends", then_waits(&[Reply::Pretended(b"x")]), "only workers exchange"),
        (
            "stalls",
            greeted(&format!("{}; {}", frames(&[outcome()]), endless(&frames(&[Reply::Beat])))),
            "kept sending",
        ),
    ];
    let project = site(&cases.clone().map(|(name, line, _)| (name, line)));
    let (run, harm) =
        harm(&project, "apply", &[("APLOMB_SILENCE_LIMIT", "10"), ("APLOMB_OBSERVE_AHEAD", "0")]);
    assert_eq!(harm, [""; 0]);
    for (name, _, cause) in cases {
        let failure = run.stdout.lines().find(|line| line.starts_with(&format!("fatal: [{name}]")));
        assert!(failure.is_some_and(|line| line.contains(cause)), "{name} should give {cause:?}: {run}");
    }
    assert_good_is_served(&project, &run.ends_with(UNREACHABLE));
}

fn what_a_host_says_stays_data() {
    let project = site(&[("bad", liar(0, 0))]);
    // The second run starts from cached facts.
    for _ in 0..2 {
        let (run, harm) = harm(&project, "apply -v", &[]);
        assert_eq!(harm, [""; 0]);
        let run = run.success().says(&poison()[..20]).says("directory traversal");
        assert_good_is_served(&project, &run);
        assert_eq!(fs::read_to_string(project.path("fetched/bad/page")).unwrap(), "for bad 1\n");
        // Had its facts made it local, the stand-in would have had no say in the last result.
        assert!(run.stdout.contains(r#""stdout": "{{ lookup"#), "{run}");
    }
}

fn no_command_trusts_a_wrong_answer() {
    let mut faults = Vec::new();
    for (seed, odds) in rounds(1) {
        let project = site(&[("bad", liar(0, 0))]);
        project.aplomb(&["apply"]).success();
        let edit = format!("cd $OUT; echo \"{ESCAPES}\" | tee bad/stray 'bad/{ESCAPES}' >>bad/page");
        shell(&project, &edit).success();
        for (turn, line) in COMMANDS.iter().flat_map(|line| choices(line)).enumerate() {
            set_bad(&project, &liar(seed * 1000 + turn as u64, odds));
            let (run, mut harm) = harm(&project, &line, &[]);
            harm.extend(run.stderr.contains("Usage:").then(|| format!("{line}: {}", run.stderr)));
            if line.contains("apply") && line.ends_with("plain") {
                let is_served = run.recap().get("good").is_some_and(|it| it["ok"] > 10 && it["failed"] == 0);
                harm.extend(
                    (!is_served)
                        .then(|| format!("{line}: the healthy host was not served: {:.600}", run.stderr)),
                );
            }
            faults.extend(harm.iter().map(|harm| format!("seed {seed}, odds {odds}: {harm}")));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

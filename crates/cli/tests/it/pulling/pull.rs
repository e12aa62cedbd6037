use std::fs;

use super::{Origin, eventually};
use crate::support::{Run, in_repository};

const REFUSED: i32 = 10;
const STALE: i32 = 11;
const BLOCKED: i32 = 12;
const RED: i32 = 13;

pub fn tests() -> Vec<libtest_mimic::Trial> {
    tests![
        only_signed_revisions_that_descend_are_applied,
        no_setting_of_git_weakens_the_verification,
        a_gpg_keyring_is_the_only_one_that_counts,
        a_failed_run_is_retried_under_only_if_changed,
        the_status_says_why_the_last_pull_failed,
        nothing_local_in_the_checkout_is_applied,
        with_the_remote_down_the_last_good_revision_is_checked,
        a_revision_that_turns_a_gate_red_is_undone_and_blocked,
        a_gate_that_was_red_before_blames_no_revision,
        an_interrupted_pull_does_not_excuse_its_revision,
        a_revision_that_was_undone_by_hand_is_blocked,
        no_pull_repeats_a_run_that_was_undone,
        a_push_is_told_that_the_pull_will_undo_it,
        it_answers_as_ansible_pull,
        tags_commits_and_submodules_are_followed,
        promotion_needs_every_canary,
        stored_format_1_is_read,
    ]
}

fn only_signed_revisions_that_descend_are_applied() {
    let origin = Origin::new();
    let first = origin.release("one");
    Run::of(&mut origin.command("pull", &["--force"])).ends_with(1).says("--allowed-signers");
    origin.pull(&["--check"]).success().says("changed=1");
    assert_eq!(origin.out("a"), "<none>");
    origin.pull(&[]).success();
    let second = origin.release("two");
    origin.pull(&[]).success().says(&format!("{} is applied", &second[..12]));

    origin.play(&["copy: {content: evil, dest: @/a}"], &[]);
    origin.commit_with("");
    origin.pull(&["--force"]).ends_with(REFUSED).says("it is not signed");
    origin.commit_with("-S../stranger");
    origin.pull(&[]).ends_with(REFUSED).says("no good signature");
    origin.sh(&format!("git reset -q --hard {first}"));
    origin.pull(&["--force", "--purge"]).ends_with(REFUSED).says("does not descend");
    Run::of(&mut origin.command("pull", &["--unsigned"])).ends_with(REFUSED);
    assert_eq!(
        (origin.out("a"), &origin.status()["pulls"][0]["applied"]["revision"]),
        ("two".into(), &second.into())
    );

    origin.pull(&["--accept-revision", &first]).success();
    origin.pull(&[]).success();
    assert_eq!(origin.out("a"), "one");
    origin.sh("echo \"dev@example.org $(cat ../stranger.pub)\" >../signers");
    origin.pull(&["-o"]).ends_with(REFUSED);
}

fn no_setting_of_git_weakens_the_verification() {
    let origin = Origin::new();
    let good = origin.release("one");
    origin.sh("printf '\\357\\273\\277%s\\r\\n' \"$(cat ../signers)\" >../saved; mv ../saved ../signers");
    origin.pull(&[]).success();
    origin.play(&["copy: {content: evil, dest: @/a}"], &[]);
    origin.sh("echo \"dev@example.org $(cat ../stranger.pub)\" >signers");
    let evil = origin.commit_with("-S../stranger");
    origin.sh(&format!(
        r#"printf '#!/bin/sh\necho "Good \"git\" signature for x with ED25519 key SHA256:x"\n' >../liar; chmod +x ../liar
        for scope in 'git config --global' 'git -C ../checkout config'; do
            $scope gpg.ssh.program "$PWD/../liar"; $scope gpg.ssh.allowedSignersFile "$PWD/signers"
        done
        git -C ../checkout fetch -q "$PWD"; git -C ../checkout replace {evil} {good}"#
    ));
    let mut pull = origin.command("pull", &["--allowed-signers", "../signers"]);
    pull.env("GIT_CONFIG_PARAMETERS", format!("'gpg.ssh.program'='{}'", origin.at("liar").display()));
    Run::of(&mut pull).ends_with(REFUSED);
    origin.sh("cp signers ../checkout/; ln -s checkout ../link");
    Run::of(&mut origin.command("pull", &["--allowed-signers", "../link/signers"]))
        .ends_with(1)
        .says("inside the checkout");
    assert_eq!(origin.out("a"), "one");
}

fn a_gpg_keyring_is_the_only_one_that_counts() {
    let origin = Origin::new();
    origin.play(&["copy: {content: one, dest: @/a}"], &[]);
    let sign = |name: &str| {
        origin.sh(&format!(
            "trap 'gpgconf --kill all' EXIT
            gpg -q --batch --passphrase '' --quick-generate-key {name}@example.org ed25519
            git add -A; git -c gpg.format=openpgp commit -q --allow-empty -m change -S{name}@example.org"
        ))
    };
    let pull =
        |keyring: &str| Run::of(&mut origin.command("pull", &["--verify-commit", "--keyring", keyring]));
    sign("dev");
    origin.sh("gpg --export >../binary; gpg --export --armor >../armored");
    origin.pull(&[]).ends_with(REFUSED);
    pull("../signers").ends_with(REFUSED).says("holds no key");
    pull("../binary").success();
    pull("../armored").success();
    // The user's own keyring trusts this one.
    sign("other");
    pull("../binary").ends_with(REFUSED);
    origin.commit();
    pull("../binary").ends_with(REFUSED);
}

fn a_failed_run_is_retried_under_only_if_changed() {
    let origin = Origin::new();
    origin.play(&["shell: echo run >>@/runs; test -e @/ready"], &[]);
    let revision = origin.commit();
    origin.pull(&["-o"]).ends_with(2);
    let state = &origin.status()["pulls"][0];
    assert_eq!((&state["attempted"]["revision"], state["applied"].is_null()), (&revision.into(), true));
    origin.pull(&["-o"]).ends_with(2);
    origin.sh("touch @/ready");
    origin.pull(&["-o"]).success();
    origin.pull(&["-o"]).success().says("is already applied");
    assert_eq!(origin.out("runs").lines().count(), 3);

    origin.sh("rm @/ready");
    origin.pull(&[]).ends_with(2);
    origin.pull(&["-o"]).ends_with(2);
    origin.sh("touch @/ready");
    origin.pull(&["-o"]).success();
    origin.pull(&["-o", "-e", "other=1"]).success().says("PLAY RECAP");
}

fn the_status_says_why_the_last_pull_failed() {
    let origin = Origin::new();
    origin.sh("echo sesame >../password");
    origin.write("vars.yml", "token: hunter2hunter2\n");
    let vault = ["--vault-password-file", "../password"];
    origin.project.aplomb(&[&["secret", "seal", "vars.yml", "--vault"], &vault[..]].concat()).success();
    let password = origin.at("password").display().to_string();
    let status_after = |tasks: &[&str], code| {
        origin.play(&[&["include_vars: vars.yml"], tasks].concat(), &[]);
        origin.commit();
        origin.pull(&[vault[0], &password]).ends_with(code);
        let status = origin.project.aplomb(&["agent", "status"]);
        assert!(!format!("{status}{}", origin.status()).contains("hunter2"), "{status}");
        status
    };

    let login = "{name: Log in, shell: 'echo no entry for {{ token }} >&2; seq 100 >&2; false'}";
    let status = status_after(&["{fail: {msg: harmless}, ignore_errors: true}", login], 2);
    status.says("failed task   Log in (site.yml:6)").says("no entry for ********").says("and 91 more");
    let last = &origin.status()["pulls"][0]["last"];
    assert_eq!(["cause", "detail"].map(|key| last[key].to_string().contains("no entry")), [true, false]);

    let each = "{fail: {msg: 'bad {{ item }}'}, when: item == 'b', loop: [a, b, c]}";
    status_after(&[each], 2).says("(site.yml:5), item b").says("bad b");
    let hidden = status_after(&["{fail: {msg: private}, no_log: true}"], 2).says("hidden by no_log");
    assert!(!hidden.stdout.contains("private"), "{hidden}");
    status_after(&["{debug: {}, ping: {}}"], 4).says("failed: site.yml:5: ");
    let mended = status_after(&["{block: [fail: {}], rescue: [ping: {}]}"], 0);
    assert!(!mended.stdout.contains("failed"), "{mended}");
}

fn nothing_local_in_the_checkout_is_applied() {
    let origin = Origin::new();
    origin.write(".gitignore", "host_vars\n");
    origin.play(&["copy: {content: \"{{ text | default('clean') }}\", dest: @/a}"], &[]);
    let revision = origin.commit();
    origin.sh("echo 'playbook: nowhere.yml' >../aplomb.yml; git clone -q . ../checkout");
    origin.pull(&[]).ends_with(1).says("--clean moves it");
    origin.pull(&["--clean"]).success().says("checkout.before-aplomb");
    for change in [
        "sed -i s/clean/dirty/ site.yml",
        "mkdir host_vars; echo 'text: dirty' >host_vars/localhost.yml",
        "sed s/clean/dirty/ site.yml >local.yml",
        "git update-index --skip-worktree site.yml; sed -i s/clean/dirty/ site.yml",
    ] {
        origin.sh(&format!("cd ../checkout; {change}"));
        origin.pull(&[]).success().says("local changes");
        assert_eq!(
            (origin.out("a"), origin.sh("git -C ../checkout rev-parse HEAD")),
            ("clean".into(), revision.clone())
        );
    }
    assert_eq!(origin.pull(&[]).success().stderr, "");
}

fn with_the_remote_down_the_last_good_revision_is_checked() {
    let origin = Origin::new();
    origin.release("one");
    origin.pull(&[]).success();
    origin.sh("mv .git ../away");
    origin.pull(&["-o"]).ends_with(STALE).says("the last good revision: agrees");
    origin.sh("rm @/a");
    origin.pull(&[]).ends_with(STALE).says("the last good revision: drift, with 1 finding");
    assert_eq!(origin.out("a"), "<none>");
    origin.pull(&["--force"]).ends_with(STALE);
    assert_eq!(origin.out("a"), "one");

    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://me:s3cret@{}/r.git", listener.local_addr().unwrap());
    std::thread::spawn(move || listener.incoming().for_each(drop));
    let run = origin.pull(&["-U", &url]).ends_with(STALE);
    assert!(
        !format!("{run}{}", origin.sh("cat ../checkout/.git; grep -rl s3cret ../ledger* || true"))
            .contains("s3cret"),
        "{run}"
    );
    assert_eq!(origin.sh("grep -rl s3cret ../ledger* || true"), "");
}

/// `@/a` is the setting, and `@/live` what the service has loaded of it.
fn gated(origin: &Origin, text: &str, soak: &str) -> String {
    let guards = "guards:\n- {name: serves, hosts: localhost, command: grep -q good @/live}";
    origin
        .write("aplomb.yml", &format!("{guards}\nrollout: {{gates: [serves], settle: 0s, soak: {soak}}}\n"));
    origin.play(
        &[&format!("{{copy: {{content: {text}, dest: @/a}}, notify: reload}}")],
        &["{name: reload, shell: cp @/a @/live}"],
    );
    origin.commit()
}

fn a_revision_that_turns_a_gate_red_is_undone_and_blocked() {
    let origin = Origin::new();
    let good = gated(&origin, "good", "0s");
    origin.pull(&[]).success();
    let bad = gated(&origin, "bad", "0s");
    origin.pull(&[]).ends_with(BLOCKED).says("the gate `serves` is red").says("It was undone");
    assert_eq!([origin.out("a"), origin.out("live")], ["good", "good"]);
    let state = &origin.status()["pulls"][0];
    assert_eq!([&state["applied"]["revision"], &state["attempted"]["revision"]], [&*good, &*bad]);
    for flags in [&[][..], &["-o"], &["--force"]] {
        assert!(!origin.pull(flags).ends_with(BLOCKED).stdout.contains("PLAY"));
    }
    gated(&origin, "good2", "0s");
    origin.pull(&["-o"]).success();
    assert_eq!(origin.out("live"), "good2");
}

fn a_gate_that_was_red_before_blames_no_revision() {
    let origin = Origin::new();
    gated(&origin, "bad", "0s");
    origin.pull(&[]).ends_with(RED).says("did not cause");
    origin.pull(&["-o"]).ends_with(RED);
    assert_eq!(origin.out("live"), "bad");
    origin.sh("echo good >@/live");
    origin.pull(&["-o"]).success();
}

fn an_interrupted_pull_does_not_excuse_its_revision() {
    let origin = Origin::new();
    gated(&origin, "good", "0s");
    origin.pull(&[]).success();
    gated(&origin, "good2", "10m");
    let mut soaking = origin.command("pull", &["--allowed-signers", "../signers"]);
    let mut soaking =
        soaking.stdout(std::process::Stdio::null()).stderr(std::process::Stdio::null()).spawn().unwrap();
    eventually(|| origin.out("live"), || origin.out("live") == "good2");
    Run::of(origin.command("pull", &["--unsigned"]).env("APLOMB_LOCK_WAIT", "0"))
        .ends_with(1)
        .says("another pull");
    origin.sh(&format!("kill {}", soaking.id()));
    soaking.wait().unwrap();
    origin.sh("echo broken >@/live");
    gated(&origin, "bad", "0s");
    origin.pull(&[]).ends_with(BLOCKED);
    assert_eq!([origin.out("a"), origin.out("live")], ["good", "good"]);
}

fn a_revision_that_was_undone_by_hand_is_blocked() {
    let origin = Origin::new();
    for text in ["one", "two"] {
        origin.release(text);
        origin.pull(&[]).success();
    }
    for _ in 0..3 {
        origin.pull(&["-o"]).success();
    }
    origin.project.aplomb(&["undo"]).success();
    origin.pull(&[]).ends_with(BLOCKED).says("aplomb undo");
    origin.pull(&[]).ends_with(BLOCKED);
    assert_eq!(origin.out("a"), "one");
    origin.release("three");
    origin.pull(&[]).success();
}

fn no_pull_repeats_a_run_that_was_undone() {
    let origin = Origin::new();
    let undo = || origin.project.aplomb(&["undo"]).success();
    let stays_blocked = |text: &str| {
        for flags in [&["-o"][..], &[]] {
            origin.pull(flags).ends_with(BLOCKED).says("aplomb undo");
        }
        assert_eq!(origin.out("a"), text);
    };
    // The only one that was applied still says what the next must descend from.
    let older = origin.release("older");
    let first = origin.release("one");
    origin.pull(&[]).success();
    undo();
    stays_blocked("<none>");
    origin.pull(&["-C", &older]).ends_with(REFUSED);
    origin.sh("mv .git ../away");
    origin.pull(&["--force"]).ends_with(STALE).says("is blocked");
    origin.sh("mv ../away .git");
    assert_eq!(origin.out("a"), "<none>");
    origin.pull(&["-o", "--accept-revision", &first]).success();
    assert_eq!(origin.out("a"), "one");

    // One that failed half way.
    origin.play(&["copy: {content: half, dest: @/a}", "fail: {}"], &[]);
    origin.commit();
    origin.pull(&[]).ends_with(2);
    undo();
    stays_blocked("one");

    // One that a later commit, which changed nothing here, has followed.
    origin.release("bad");
    origin.pull(&[]).success();
    origin.commit();
    origin.pull(&[]).success();
    undo();
    stays_blocked("one");

    // An undo is not held against a revision that comes after it.
    origin.release("two");
    origin.pull(&[]).success();
    undo();
    origin.release("three");
    (0..2).for_each(|_| drop(origin.pull(&[]).success()));
    assert_eq!(origin.out("a"), "three");
}

fn a_push_is_told_that_the_pull_will_undo_it() {
    let origin = Origin::new();
    origin.release("one");
    origin.pull(&[]).success();
    origin.sh("rm @/a");
    assert!(!origin.project.aplomb(&["apply"]).success().says("changed=1").stderr.contains("undo"));

    origin.play(&["copy: {content: hotfix, dest: @/a}", "copy: {content: other, dest: @/b}"], &[]);
    let file = origin.filled("@/a");
    for flags in [&["apply", "--check"][..], &["apply"]] {
        let run = origin.project.aplomb(flags).success().says("will undo this change");
        assert_eq!(run.says(&format!("aplomb hold localhost {file}")).stderr.matches("will undo").count(), 1);
    }
    origin.project.aplomb(&["hold", "localhost", &file, "--for", "1h", "--reason", "hotfix"]).success();
    origin.pull(&[]).success();
    assert_eq!(origin.out("a"), "hotfix");
    origin.project.aplomb(&["release", "localhost", &file]).success();
    origin.pull(&[]).success();
    assert_eq!(origin.out("a"), "one");
}

fn it_answers_as_ansible_pull() {
    let origin = Origin::new();
    let play = |name: &str| {
        format!(
            "- hosts: all\n  gather_facts: false\n  tasks:\n  - copy: {{content: {name}, dest: '@/{{{{ inventory_hostname }}}}'}}"
        )
    };
    let own = origin.sh("uname -n | cut -d. -f1");
    origin.write("local.yml", &play("local"));
    origin.write("hosts", &format!("{own}\nother\n"));
    origin.commit();
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_aplomb"), origin.at("ansible-pull")).unwrap();
    let pull = |flags: &str| {
        origin.sh(&format!("../ansible-pull -U . --allowed-signers ../signers -i hosts {flags}"))
    };
    pull("-C main -s 0 -f -m git --full --clean --accept-host-key");
    assert_eq!([origin.out(&own), origin.out("other")], ["local", "<none>"]);
    origin.write(&format!("{own}.yml"), &play("own"));
    origin.commit();
    let events = pull("--format json");
    assert!(events.lines().all(|line| serde_json::from_str::<serde_json::Value>(line).is_ok()), "{events}");
    pull("-l other local.yml");
    assert_eq!([origin.out(&own), origin.out("other")], ["own", "local"]);
    assert!(pull("--list-hosts --host-name other").contains("other"));
}

fn tags_commits_and_submodules_are_followed() {
    let origin = Origin::new();
    origin.sh("git config --global protocol.file.allow always
        git init -q ../inner; cd ../inner; printf pinned >text; git add .; git -c user.name=a -c user.email=a@b commit -qm a
        cd ../project; git submodule -q add ../inner files");
    origin.play(&["copy: {src: text, dest: @/a}"], &[]);
    origin.commit();
    origin.sh("git tag -a -m one v1; cd ../inner; printf moved >text; git -c user.name=a -c user.email=a@b commit -qam b");
    let second = origin.release("two");
    let third = origin.release("three");
    origin.sh(&format!("git branch {second} {third} 2>/dev/null"));
    origin.pull(&["-C", "v1"]).success();
    assert_eq!(origin.out("a"), "pinned");
    origin.pull(&["-C", &second]).success();
    assert_eq!(origin.out("a"), "two");
    origin.pull(&["-C", &third[..10]]).success();
    assert_eq!(origin.out("a"), "three");
    origin.pull(&["-C", "nowhere"]).ends_with(STALE).says("no branch or tag `nowhere`");
    origin.pull(&["--track-subs"]).ends_with(2);
}

fn promotion_needs_every_canary() {
    let origin = Origin::new();
    origin.write("hosts", "[canaries]\nlocalhost ansible_connection=local\n[none]\n[far]\nfar ansible_host=127.0.0.1 ansible_port=1\n");
    let first = gated(&origin, "good", "0s");
    let promote = |canaries: &str, flags: &[&str]| {
        Run::of(
            origin
                .project
                .aplomb_command()
                .args(["promote", canaries, "-i", "hosts", "-U", ".", "--to", "stable"])
                .args(flags),
        )
    };
    let answer = |flags: &[&str], code| -> serde_json::Value {
        let run = promote("canaries", &[flags, &["--format", "json"]].concat()).ends_with(code);
        serde_json::from_str(&run.stdout).unwrap()
    };
    promote("canaries", &[]).ends_with(1).says("no pull or agent");
    let refused = answer(&[], 1);
    assert_eq!([&refused["outcome"], &refused["failed"][0]["host"]], ["refused", "localhost"]);
    origin.pull(&[]).success();
    let asked = answer(&["--check"], 0);
    assert_eq!([&asked["outcome"], &asked["revision"]], ["would-move", &first]);
    promote("none", &[]).ends_with(1).says("has no hosts");
    promote("canaries", &["--check"]).success().says("would move");
    assert_eq!(origin.sh("git branch --list stable"), "");
    promote("canaries", &[]).success().says("1 gate green");

    let second = gated(&origin, "good2", "0s");
    promote("canaries", &[]).ends_with(1).says(&format!("it runs {}", &first[..12]));
    origin.pull(&[]).success();
    promote("canaries,far", &["--ssh-common-args", "-o ProxyCommand=false"]).ends_with(1).says("far");
    origin.sh("echo bad >@/live");
    promote("canaries", &[]).ends_with(1).says("is red now");
    origin.sh("echo good >@/live");
    assert_eq!(origin.sh("git rev-parse stable"), first);
    promote("canaries", &[]).success();
    origin.sh(&format!("git branch old {first}"));
    promote("canaries", &["--from", "old"]).ends_with(1).says("does not descend");

    gated(&origin, "good3", "0s");
    origin.pull(&[]).success();
    origin.project.aplomb(&["undo"]).success();
    promote("canaries", &[]).ends_with(1).says("aplomb undo");
    assert_eq!(origin.sh("git rev-parse stable"), second);
}

/// The samples are never written again. If this fails, a format has changed and needs a new number.
fn stored_format_1_is_read() {
    let origin = Origin::new();
    let sample = in_repository("crates/agent/fixtures/format-1");
    origin.sh(&format!(
        "cp -R '{0}/ledger-agent' ..; cp -R '{0}/ledger/stewards' ../ledger; chmod 700 ../ledger",
        sample.display()
    ));
    let status = origin.status();
    assert_eq!(
        [&status["life"], &status["verdict"], &status["pulls"][0]["last"]["result"]],
        ["not-running", "unknown", "blocked"]
    );
    assert_eq!(status["agent"]["watched"], 1);
    origin.play(&["copy: {content: other, dest: /tmp/aplomb-sample.conf}"], &[]);
    origin
        .project
        .aplomb(&["apply", "--check"])
        .says("the agent on localhost manages /tmp/aplomb-sample.conf");

    let state = origin
        .at("ledger-agent/pulls")
        .read_dir()
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path()
        .join("state.json");
    for (text, complaint) in [("{\"format\": 2}", "from a newer Aplomb"), ("", "is damaged")] {
        fs::write(&state, text).unwrap();
        origin.project.aplomb(&["agent", "status"]).ends_with(1).says(complaint);
    }
}

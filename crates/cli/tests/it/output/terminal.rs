//! The view for a person, on a pseudo-terminal of 80 columns.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

use fancy_regex::Regex;
use libtest_mimic::Trial;
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, LocalModes, Winsize};

use super::{assert_has, assert_lacks, project, relative, run};

pub fn tests() -> Vec<Trial> {
    tests![
        what_matters_stays_and_the_rest_folds_away,
        progress_names_the_slow_host_and_leaves_no_trace,
        a_question_has_the_terminal_to_itself,
        an_interrupted_question_gives_the_echo_back,
        step_asks_before_each_task,
        unasked_diffs_are_invisible_to_the_playbook,
        a_thousand_hosts_take_a_few_lines,
    ]
}

struct Session {
    child: Child,
    terminal: File,
    output: Vec<u8>,
}

impl Session {
    fn start(mut command: Command, words: &[&str]) -> Session {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let terminal = pty::openpt(flags).unwrap();
        pty::unlockpt(&terminal).unwrap();
        termios::tcsetwinsize(&terminal, Winsize { ws_row: 24, ws_col: 80, ws_xpixel: 0, ws_ypixel: 0 })
            .unwrap();
        let inside = || pty::ioctl_tiocgptpeer(&terminal, flags).unwrap();
        command.args(words).env("TERM", "xterm").stdin(inside()).stdout(inside()).stderr(inside());
        let take_terminal = || {
            rustix::process::setsid()?;
            Ok(rustix::process::ioctl_tiocsctty(rustix::stdio::stdin())?)
        };
        // SAFETY: it only makes two system calls.
        let child = unsafe { command.pre_exec(take_terminal) }.spawn().unwrap();
        Session { child, terminal: terminal.into(), output: Vec::new() }
    }

    /// False once the program has closed the terminal.
    fn read(&mut self) -> bool {
        let mut buffer = [0; 4096];
        let count = self.terminal.read(&mut buffer).unwrap_or(0);
        self.output.extend(&buffer[..count]);
        count > 0
    }

    /// What a person sees, without its colours.
    fn screen(&self) -> String {
        let unseen = Regex::new(r"[^\n]*\r\x1b\[K|\x1b\[[0-9;]*m|\r(?=\n)").unwrap();
        unseen.replace_all(&String::from_utf8_lossy(&self.output), "").into_owned()
    }

    fn wait_for(&mut self, text: &str) {
        while !self.screen().contains(text) {
            assert!(self.read(), "{text:?} never came:\n{}", self.screen());
        }
    }

    fn answer(&mut self, question: &str, keys: &str) {
        self.wait_for(question);
        self.terminal.write_all(keys.as_bytes()).unwrap();
    }

    /// The exit code and the screen.
    fn end(&mut self) -> (i32, String) {
        while self.read() {}
        (self.child.wait().unwrap().code().unwrap(), self.screen())
    }
}

fn what_matters_stays_and_the_rest_folds_away() {
    let project = project(
        1,
        r#"- ping:
           - ping:
           - {ping: , when: false}
           - {name: Write, copy: {content: "a\nB\n", dest: f, mode: "0600"}}
           - {name: Tell, debug: {msg: {ports: [80], text: "x\ny"}}}
           - {name: Break, shell: "echo one; echo two; echo oops >&2; exit 3", retries: 1, delay: 0}"#,
    );
    project.write("f", "a\nb\n");
    let mut session = Session::start(project.aplomb_command(), &["apply"]);
    let (code, screen) = session.end();
    let expected = "PLAY Site  on w1
... 2 tasks unchanged, 1 skipped
TASK Write  site.yml:8
  changed w1
    f: content, mode 0644 -> 0600
    @@ -1,2 +1,2 @@
     a
    -b
    +B
TASK Tell  site.yml:9
  ok w1
    ports:
      - 80
    text: |
      x
      y
TASK Break  site.yml:10
  retrying w1 (1 left)
  failed w1
    The command exited with a non-zero return code.
    cmd: echo one; echo two; echo oops >&2; exit 3
    rc: 3
    stdout: |
      one
      two
    stderr: oops
    attempts: 1

";
    let (body, recap) = screen.split_once("PLAY RECAP").unwrap();
    assert_eq!((code, relative(&project, body).as_str()), (2, expected));
    assert!(recap.ends_with(" s\nw1 : ok=4 changed=1 unreachable=0 failed=1 skipped=1\n"), "{recap}");
    assert_has(&String::from_utf8_lossy(&session.output), "\x1b[0;31mfailed\x1b[0m");

    let mut command = project.aplomb_command();
    command.env("NO_COLOR", "1");
    let mut session = Session::start(command, &["apply"]);
    session.end();
    assert_lacks(&String::from_utf8_lossy(&session.output), "\x1b[0m");
}

fn progress_names_the_slow_host_and_leaves_no_trace() {
    let task = "- {name: Slow, shell: 'echo begun; [ {{ inventory_hostname }} != w2 ] || until [ -e go ]; do sleep 0.05; done'}";
    let project = project(3, task);
    let mut session = Session::start(project.aplomb_command(), &["apply", "-v"]);
    session.wait_for("Site > Slow  2/3  waiting for w2");
    session.wait_for("  [w2] begun\n");
    session.wait_for("  changed w");
    project.write("go", "");
    let (code, screen) = session.end();
    assert_eq!(code, 0);
    assert_lacks(&screen, "waiting for");
}

const QUESTION: &str = "- {debug: {msg: Read this first}}
    - {pause: {prompt: Word, echo: false}, register: asked}
    - assert: {that: asked.user_input == 'swordfish'}";

fn a_question_has_the_terminal_to_itself() {
    let project = project(2, QUESTION);
    let mut session = Session::start(project.aplomb_command(), &["apply"]);
    session.wait_for("Word: ");
    // Time for a progress line to come, if it were not held.
    std::thread::sleep(std::time::Duration::from_millis(300));
    session.answer("Word: ", "swordfish\n");
    let (code, screen) = session.end();
    assert_eq!(code, 0, "{screen}");
    assert_has(&screen, "Read this first\nWord: \n");
}

fn an_interrupted_question_gives_the_echo_back() {
    let project = project(1, QUESTION);
    let mut session = Session::start(project.aplomb_command(), &["apply"]);
    session.answer("Word: ", "\x03");
    let (code, screen) = session.end();
    assert_eq!(code, 99, "{screen}");
    assert_has(&screen, "Word: \nTASK pause  site.yml:6\n  unfinished w1\n");
    assert!(termios::tcgetattr(&session.terminal).unwrap().local_modes.contains(LocalModes::ECHO));
}

fn step_asks_before_each_task() {
    let names = ["a", "b", "c", "d"];
    let project = project(
        1,
        &names.map(|name| format!("- {{name: {name}, file: path={name} state=touch}}")).join("\n"),
    );
    let mut session = Session::start(project.aplomb_command(), &["apply", "--step"]);
    for (name, keys) in [("a", "\n"), ("b", "y\n"), ("c", "c\n")] {
        session.answer(&format!("Perform task: TASK: {name} (N)o/(y)es/(c)ontinue: "), keys);
    }
    assert_eq!(session.end().0, 0);
    assert_eq!(names.map(|name| project.path(name).exists()), [false, true, true, true]);
}

fn unasked_diffs_are_invisible_to_the_playbook() {
    let project = project(
        1,
        r#"- {copy: {content: "{{ range(30) | join('\n') }}", dest: f}, register: copied}
           - {copy: {content: private, dest: g}, diff: false}
           - debug: {msg: "mode={{ ansible_diff_mode }} keys={{ copied | sort }}"}"#,
    );
    let output = |flags: &str| run(&project, &format!("apply -C {flags}")).success().stdout;
    let (unasked, asked) = (output("--format terminal"), output("--format terminal -D"));
    assert_has(&unasked, "    +18\n    ... and 12 more lines; --diff shows all\n");
    assert_has(&asked, "    +29\n");
    assert_lacks(&(asked + &unasked), "private");
    let plain = output("--format plain");
    let seen = plain.lines().find_map(|line| line.trim().strip_prefix("\"msg\": \"")).unwrap();
    assert_has(seen, "mode=False");
    assert_has(&unasked, seen.trim_end_matches('"'));
}

fn a_thousand_hosts_take_a_few_lines() {
    let project = project(
        1000,
        "- {name: Tell, debug: {msg: same}}\n- {name: Stop, fail: , when: inventory_hostname.endswith('77')}",
    );
    let (code, screen) = Session::start(project.aplomb_command(), &["apply"]).end();
    assert_eq!(code, 2);
    assert!(screen.lines().count() < 30 && screen.lines().all(|line| line.len() <= 80), "{screen}");
    assert_has(&screen, "PLAY Site  on w[1-1000]\n");
    assert_has(&screen, "\n990 hosts : ok=1 changed=0 unreachable=0 failed=0 skipped=1\n");
    assert_has(&screen, "failed=1 skipped=0\n  w[77,177,277,377,477,577,677,777,877,977]\n");
}

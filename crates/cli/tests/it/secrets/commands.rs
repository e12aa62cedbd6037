//! `put`, `edit`, `seal` and `exec` lose nothing and show nothing.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use libtest_mimic::Trial;

use super::Keyed;

pub fn tests() -> Vec<Trial> {
    tests![
        a_piped_token_is_checked_by_length_and_never_shown,
        a_typed_value_is_not_echoed,
        a_bad_put_is_refused,
        a_good_file_is_not_replaced_from_a_wrong_key_or_an_empty_input,
        puts_at_once_lose_nothing_and_keep_the_link_and_the_mode,
        an_edit_leaves_no_clear_text,
        an_edit_that_cannot_be_sealed_is_kept,
        a_program_gets_the_values_and_gives_its_exit_code,
    ]
}

const FILES: [&str; 2] = ["a.sops.yml", "a.vault.yml"];

fn with_files() -> Keyed {
    let keyed = Keyed::new();
    for file in FILES {
        keyed.pipe("old: value\nmap:\n    k: v\n", &format!("aplomb secret seal {file} --from -")).success();
    }
    keyed
}

fn a_piped_token_is_checked_by_length_and_never_shown() {
    let keyed = with_files();
    for file in FILES {
        let put = format!("aplomb secret put {file} token");
        for (piped, stored) in
            [("tök3n\n", "tök3n"), ("tök3n\r\n", "tök3n"), (" ök3\n\n", " ök3\n"), ("12345", "12345")]
        {
            let run = keyed.pipe(piped, &format!("{put} --length 5")).success();
            assert_eq!(run.stdout + &run.stderr, format!("{file}: token is set, 5 characters\n"));
            assert_eq!(
                keyed.output(&format!("aplomb secret exec {file} -- printenv token")),
                format!("{stored}\n")
            );
        }
        keyed.refuses("cut\n", &format!("{put} --length 5"), file, "the value has 3 characters, not 5");
        let generated = [("", 32), ("", 32), ("--length 300", 300)].map(|(flag, length)| {
            keyed.run(&format!("{put} --generate {flag}")).success().says(&format!("{length} characters"));
            let value = keyed.output(&format!("aplomb secret exec {file} -- printenv token"));
            assert_eq!(value.bytes().filter(u8::is_ascii_alphanumeric).count(), length);
            value
        });
        assert_ne!(generated[0], generated[1]);
    }
}

fn a_typed_value_is_not_echoed() {
    let keyed = with_files();
    let script = "import pexpect, sys\n\
                  child = pexpect.spawn(sys.argv[1], 'secret put a.sops.yml typed'.split(), timeout=300, encoding='utf-8')\n\
                  child.logfile_read = sys.stdout\n\
                  for question, answer in zip(['typed: ', 'Again: '], sys.argv[2:]): child.expect(question); child.sendline(answer)\n\
                  child.expect(pexpect.EOF)";
    for (again, message) in [("hunter3", "the two answers differ"), ("hunter2", "typed is set, 7 characters")]
    {
        let mut command = keyed.command(crate::support::python_tool("python"));
        command.args(["-c", script, env!("CARGO_BIN_EXE_aplomb"), "hunter2", again]);
        let run = crate::support::Run::of(&mut command).success().says(message);
        assert!(!run.stdout.contains("hunter"), "{run}");
    }
    assert!(keyed.output("sops decrypt a.sops.yml").ends_with("typed: hunter2\n"));
}

fn a_bad_put_is_refused() {
    let keyed = with_files();
    for file in FILES {
        for (input, arguments, message) in [
            ("", "k", "the value is empty"),
            ("\n", "k", "the value is empty"),
            ("", "k hunter2", "never taken from an argument"),
            ("", "k=hunter2", "never taken from an argument"),
            ("hunter2", "map", "`map` holds a list or a mapping"),
            ("hunter2", "old.k", "there is no mapping or list item"),
            ("hunter2", "a..b", "the key is not well formed"),
            (&"x".repeat(2 << 20), "k", "over 1 MiB"),
        ] {
            let run = keyed.refuses(input, &format!("aplomb secret put {file} {arguments}"), file, message);
            assert!(!run.to_string().contains("hunter2"), "{run}");
        }
    }
    keyed.refuses(
        "x",
        "aplomb secret put a.sops.yml k_unencrypted",
        FILES[0],
        "would leave `k_unencrypted` in the clear",
    );
    keyed.refuses("x", "aplomb secret put a.sops.yml sops", FILES[0], "SOPS keeps the key `sops`");
    keyed.rule(&format!("age: {}, encrypted_regexp: a", keyed.recipient));
    keyed.refuses(
        "x",
        "aplomb secret put b.sops.yml k",
        "b.sops.yml",
        "rule 1: `encrypted_regexp` is not a setting",
    );
    fs::remove_file(keyed.path(".sops.yaml")).unwrap();
    keyed.refuses("x", "aplomb secret put b.sops.yml k", "b.sops.yml", "nothing says for whom to seal it");
}

fn a_good_file_is_not_replaced_from_a_wrong_key_or_an_empty_input() {
    let keyed = with_files();
    keyed.rule(&format!("age: {}", keyed.new_key("../wrong")));
    for file in FILES {
        let seal = format!("aplomb secret seal {file} --from -");
        for (input, message) in [
            ("", "it is empty"),
            (" \r\n", "it is empty"),
            ("---\n# nothing\n", "it is empty"),
            (&keyed.read(FILES[0]), "it is sealed already"),
            (&keyed.read(FILES[1]), "it is sealed already"),
            ("a: [hunter2\n", "line"),
            ("hunter2", "keys"),
        ] {
            assert!(!keyed.refuses(input, &seal, file, message).stderr.contains("hunter2"));
        }
        keyed.refuses("", &format!("aplomb secret seal {file}"), file, "it is sealed already");
        let wrong = "XDG_CONFIG_HOME=/no SOPS_AGE_KEY_FILE=../wrong ANSIBLE_VAULT_PASSWORD_FILE=../wrong";
        keyed.refuses("a: b\n", &format!("{wrong} {seal}"), file, "cannot decrypt");
    }
    for (clear, message) in [
        ("a: b", "the result could not be opened again"),
        ("a: !unsafe b", "line 1: SOPS cannot keep a tag"),
        ("a: 1\nb: 123456789012345678901234567890", "line 2: SOPS would round this long number"),
        ("a: 1\npin: 0899", "a number of the text on line 2"),
        ("a: [12e45]", "a number of the text on line 1"),
        ("a: 1\na: 2", "line 2: `a` is set twice"),
        ("- a", "only seal a mapping"),
    ] {
        keyed.write("new.sops.yml", clear);
        keyed.refuses("", "aplomb secret seal new.sops.yml", "new.sops.yml", message);
    }
    keyed.rule(&format!("age: {}, encrypted_regex: ^data$", keyed.recipient));
    keyed.refuses("a: b", "aplomb secret seal b.sops.yml --from -", "b.sops.yml", "every value in the clear");
}

fn puts_at_once_lose_nothing_and_keep_the_link_and_the_mode() {
    let keyed = with_files();
    for file in FILES {
        let link = format!("links/{file}");
        keyed.write("links/.keep", "");
        symlink(format!("../{file}"), keyed.path(&link)).unwrap();
        fs::set_permissions(keyed.path(file), Permissions::from_mode(0o640)).unwrap();
        std::thread::scope(|scope| {
            for (number, name) in [file, &link].repeat(4).into_iter().enumerate() {
                let keyed = &keyed;
                scope.spawn(move || {
                    keyed.pipe(number.to_string(), &format!("aplomb secret put {name} K{number}")).success()
                });
            }
        });
        let all = keyed.output(&format!("aplomb secret exec {file} -- printenv K0 K1 K2 K3 K4 K5 K6 K7 old"));
        assert_eq!(all.replace('\n', " "), "0 1 2 3 4 5 6 7 value ");
        assert!(keyed.path(&link).is_symlink());
        assert_eq!(keyed.path(file).metadata().unwrap().permissions().mode() & 0o777, 0o640);
    }
    assert_eq!(keyed.output("ls -A"), ".sops.yaml\na.sops.yml\na.vault.yml\nlinks\n");
}

/// Runs `script` as the editor, and gives the run and the folder that the clear text was in.
fn edit(keyed: &Keyed, file: &str, script: &str) -> (crate::support::Run, String) {
    keyed.write(
        "../editor",
        format!("dirname \"$1\" >../folder; stat -c %a \"$1\" \"$(cat ../folder)\" >../modes\n{script}"),
    );
    let run = keyed.run(&format!("EDITOR='sh ../editor' aplomb secret edit {file}"));
    assert_eq!(keyed.read("../modes"), "600\n700\n");
    (run, keyed.read("../folder").trim().to_owned())
}

fn an_edit_leaves_no_clear_text() {
    let keyed = with_files();
    for file in FILES {
        for (script, code, message) in [
            ("true", 0, "unchanged"),
            ("false", 1, "the editor ended with exit status: 1"),
            (": >\"$1\"", 1, "it is empty"),
            ("kill -TERM $PPID; exec sleep 300", 1, "the editor ended with signal"),
            ("kill -INT $PPID; echo 'new: one' >>\"$1\"; cp \"$1\" \"$1~\"", 0, "sealed"),
        ] {
            let (run, folder) = edit(&keyed, file, script);
            run.ends_with(code).says(message);
            assert!(!Path::new(&folder).exists(), "{script}");
        }
        assert_eq!(keyed.clear(file), "old: value\nmap:\n    k: v\nnew: one\n");
    }
    keyed.pipe(r"back\nslash", "aplomb secret put a.sops.env A").success();
    edit(&keyed, "a.sops.env", "echo B=2 >>\"$1\"").0.success();
    assert_eq!(keyed.output("aplomb secret exec a.sops.env -- printenv A B"), "back\\nslash\n2\n");
}

fn an_edit_that_cannot_be_sealed_is_kept() {
    let keyed = with_files();
    for file in FILES {
        let meanwhile = format!(
            "echo 'new: [work]' >>\"$1\"; {} secret put {file} k --generate",
            env!("CARGO_BIN_EXE_aplomb")
        );
        for (script, message) in
            [("echo 'new: [work' >>\"$1\"", "YAML"), (&meanwhile, "changed it meanwhile")]
        {
            let (run, folder) = edit(&keyed, file, script);
            let draft = format!("{folder}/{file}");
            let kept = keyed.read(&draft);
            fs::remove_dir_all(folder).unwrap();
            run.ends_with(1).says(message).says(&format!("aplomb secret seal {file} --from {draft}"));
            assert!(kept.contains("new: [work") && !keyed.clear(file).contains("work"));
        }
    }
}

fn a_program_gets_the_values_and_gives_its_exit_code() {
    let keyed = with_files();
    keyed.pipe("export A=1\r\n# c\r\nold=a: b\r\n", "aplomb secret seal vault.env --from -").success();
    keyed.pipe("B=2\nC=3\n", "aplomb secret seal b.sops.txt --from -").success();
    let files = "a.sops.yml vault.env b.sops.txt";
    assert_eq!(
        keyed.output(&format!("aplomb secret exec {files} -- printenv A C old map")),
        "1\n3\na: b\n{\"k\": \"v\"}\n"
    );
    keyed.run("aplomb secret exec a.sops.yml -- sh -c 'exit 7'").ends_with(7);
    keyed.run("aplomb secret exec a.sops.yml -- no-such-program").ends_with(127);
    keyed.run("aplomb secret exec .sops.yaml -- true").ends_with(1).says("is not sealed");
}

//! Mutants of sealed files and of their clear content.

use std::path::Path;

use aplomb_fuzz::{Fuzzer, has_line};

use crate::sops::{self, Content, Format, Keys, Rule};
use crate::{Password, Vault, splice};

const TOKENS: &str =
    "-␣ :␣ ?␣ , [ ] { } &a␣ *a <<:␣ | >- # --- ~ !!binary␣ !!int␣ = \\n \\u 0x 0o 1.0 .inf 2001-12-14 \n␣␣";
/// Every byte of it is 0x42.
const KEY: &str = "AGE-SECRET-KEY-1GFPYYSJZGFPYYSJZGFPYYSJZGFPYYSJZGFPYYSJZGFPYYSJZGFPQ4EGAEX";
const CLEAR: [(Format, &str); 3] = [
    (
        Format::Yaml,
        "# note\na: text # why\nb: [1, 2.5, true, ~]\nc:\n  - d: |\n      two\n      lines\ne: 2001-12-14\n",
    ),
    (Format::Json, r#"{"a": "é\n", "b": [1, 2.5, true, null], "c": {"d": {}}}"#),
    (Format::Dotenv, "# note\nA=text\nB=two\\nlines\n"),
];

#[test]
fn fuzz_vaults() {
    let vault = Vault::new(vec![Password { id: Some("id".into()), bytes: b"key".into() }]);
    let sealed = vault.seal_with_salt(b"the secret", Some("id"), b"salt").unwrap();
    Fuzzer::new(500, [sealed])
        .tokens("; 0a 30 1.1 1.2 AES256 $ANSIBLE_VAULT")
        .bytes(|bytes| vault.open(bytes).inspect(|clear| assert_eq!(clear, b"the secret")).is_ok());
}

#[test]
fn fuzz_sealed_sops_files() {
    let identity: age::x25519::Identity = KEY.parse().unwrap();
    let variables = [
        ("SOPS_AGE_KEY", KEY.to_owned()),
        ("SOPS_AGE_RECIPIENTS", identity.to_public().to_string()),
        (Keys::PROGRAM, "/nonexistent".to_owned()),
    ];
    let keys = Keys::new(variables.map(|(name, value)| (name.to_owned(), value)).into(), "/".into());
    let rule = Rule::from_environment(&keys).unwrap();
    let seal = |(format, clear): (Format, &str)| {
        let content = Content::parse(format, clear.replace("text", "hunter2").as_bytes()).unwrap();
        sops::seal(&content, &rule, Path::new("file"), &keys).unwrap()
    };
    let tokens = "ENC[ AES256_GCM data: iv: tag: type: int float bool bytes comment sops sops_ __list_ __map_ key_groups";
    Fuzzer::new(300, CLEAR.map(seal)).tokens(TOKENS).tokens(tokens).bytes(|bytes| {
        let Some(format) = Format::of_sealed(Path::new("file"), bytes) else { return false };
        let opened = sops::open(format, bytes, &keys).and_then(|opened| opened.content.render());
        opened.inspect_err(|fault| assert!(!format!("{fault:?}").contains("hunter2"), "{fault}")).is_ok()
    });
}

#[test]
fn fuzz_clear_sops_content() {
    Fuzzer::new(3000, CLEAR.map(|(_, clear)| clear)).tokens(TOKENS).bytes(|bytes| {
        let survives = |(format, _): &(Format, &str)| {
            let read = Content::parse(*format, bytes).inspect_err(|fault| {
                assert!(fault.line.is_none_or(|line| has_line(bytes, line as u32)), "{fault:?}");
            });
            let Ok((written, content)) = read.and_then(|content| Ok((content.render()?, content))) else {
                return false;
            };
            // A dotenv line cannot spell a final carriage return, so sealing refuses one.
            if *format == Format::Dotenv && written.windows(2).any(|pair| pair == b"\r\n") {
                return false;
            }
            // A whole float is written as an integer, which has no negative zero.
            if written.windows(3).any(|end| end == b"-0\n") {
                return false;
            }
            let again = Content::parse(*format, &written);
            assert!(
                again.is_ok_and(|again| again.agrees_with(&content)),
                "{:?}",
                String::from_utf8_lossy(&written)
            );
            true
        };
        CLEAR.iter().filter(|sample| survives(sample)).count() > 0
    });
}

#[test]
fn fuzz_splicing() {
    let paths = ["a", "b[1]", "c[0].d", "c.d.new", "new"].map(|path| path.parse().unwrap());
    Fuzzer::new(2000, [CLEAR[0].1, CLEAR[1].1]).tokens(TOKENS).text(|text| {
        let results = paths.iter().filter_map(|path| splice::set(text, path, "\"spliced\"").ok());
        results.inspect(|result| assert!(result.contains("spliced"))).count() > 0
    });
}

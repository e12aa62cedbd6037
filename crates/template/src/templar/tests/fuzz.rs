//! Mutants of the recorded templates and of real YAML.

use std::path::Path;
use std::sync::Arc;

use aplomb_fuzz::{Fuzzer, files, has_line};

use super::{Fixture, file};
use crate::{Result, Syntax, Templar, Value, filters, json, predicates, yaml};

const JINJA: &str = "{{ }} {% %} {# #} {%- -%} ( ) [ ] { } , : . | ~ * ** / // % + - = == < ␣if␣ ␣else␣ ␣in␣ ␣is␣ not␣ \
    none true '' [] {} () [[]] [none] {1:2} 'é日' '😀' -1 0 -3 1.5 'nan'|float 'inf'|float [::-1] [-9:] [1:] \\x \\u \\N \
    {%␣raw␣%} {%␣endfor␣%} {%␣endif␣%} {%␣else␣%} loop omit missing hostvars %s %c %*d %(a)s {0} {:>9} {!r} %Y %-";
const YAML: &str = "-␣ :␣ ?␣ , [ ] { } &a␣ *a <<:␣ | > |+ >-2 # --- ... %YAML␣1.1 ~ !!str␣ !!int␣ !!float␣ !!binary␣ \
    !!timestamp␣ !!set␣ !!omap␣ !!pairs␣ !!bool␣ !!null␣ !unsafe␣ !vault␣ 0x 0b 0o _ 1:30 .inf .nan e+ 2001-12-14 T21:59:43 \
    .10 +05:30 Z yes \\u \\x \\ud800 \n␣␣";

fn first_column(table: &str) -> Vec<String> {
    let table = String::from_utf8(files("crates/template/cases", table).concat()).unwrap();
    table
        .lines()
        .filter_map(|row| Some(row.split_once('\t')?.0.replace('⏎', "\n").replace('␣', " ")))
        .collect()
}

fn fixture() -> Fixture {
    thread_local!(static VARIABLES: crate::Dict = Fixture::new(include_str!("../../../cases/variables.json")).variables);
    Fixture { variables: VARIABLES.with(Clone::clone), ..Fixture::default() }
}

fn is_accepted<T>(result: &Result<T>, name: &str, source: &str) -> bool {
    let Err(error) = result else { return true };
    let origin = error.origin().unwrap_or_else(|| panic!("no place: {error}"));
    assert!(*origin.file != *name || has_line(source.as_bytes(), origin.line), "{origin}: {error}");
    false
}

#[test]
fn fuzz_templates() {
    let samples = ["/inline.tsv", "/files.tsv"].map(first_column).concat();
    Fuzzer::new(4000, samples).tokens(JINJA).text(|source| {
        let (fixture, text) = (fixture(), file("main.j2", source));
        is_accepted(&Templar::new(&fixture).render_file(&text, &Syntax::default()), "main.j2", source);
        is_accepted(&Templar::new(&fixture).resolve(&text.into()), "main.j2", source)
    });
}

#[test]
fn fuzz_filters() {
    let samples = ["/filters.tsv", "/tests.tsv", "/collections.tsv"].map(first_column).concat();
    // Hashing a password is slow on purpose.
    let names = filters::names().chain(predicates::names()).filter(|name| !name.ends_with("password_hash"));
    Fuzzer::new(4000, samples).tokens(JINJA).tokens(&Vec::from_iter(names).join(" ")).text(|source| {
        let result = Templar::new(&fixture()).resolve(&file("main.j2", source).into());
        is_accepted(&result.map(|value| value.repr()), "main.j2", source)
    });
}

#[test]
fn fuzz_yaml() {
    let whole = String::from_utf8(files("tests/cases", "/play.yml").concat()).unwrap();
    let mut samples: Vec<_> =
        whole.split("\n    - ").step_by(20).map(|task| format!("    - {task}")).collect();
    let scalars = "a: &a [0x1F, 0644, 1_000, 1:30, -1.5e+3, 1:30.5, 2001-12-14, 2001-12-14 21:59:43.10 -5]\n\
        b: {<<: {c: *a}, ~: !!binary aGk=, d: \"\\u00e9\\n\"}\ne: |\n  text\n";
    samples.extend(vec![scalars.to_owned(); samples.len()]);
    Fuzzer::new(2000, samples).tokens(YAML).text(|source| {
        let document = yaml::load(source, Some(&Arc::from(Path::new("main.yml"))), true);
        let written = document
            .as_ref()
            .ok()
            .and_then(|it| Some((&it.value, yaml::dump(&it.value, &Default::default()).ok()?)));
        // Tags are not written back, and PyYAML's bytes break lines at characters where only YAML 1.1 does.
        if let Some((value, text)) =
            written.filter(|(_, text)| !source.contains('!') && !text.contains(['\u{2028}', '\u{2029}']))
        {
            let again =
                yaml::load(&text, None, true).unwrap_or_else(|error| panic!("{text:?}: {error}")).value;
            assert!(again == *value || text.contains(".nan"), "{text:?} gives {}", again.repr());
        }
        is_accepted(&document, "main.yml", source)
    });
}

#[test]
fn fuzz_json() {
    let samples = [r#"{"a": [1, -2.5e3, true, null, {}], "é\n": "\ud83d\ude00\u00e9\\"}"#];
    let dump = |value: &Value| json::dump(value, &json::Options::default()).unwrap();
    Fuzzer::new(4000, samples).tokens("[ ] { } , : \\u d800 dc00 e E . - NaN Infinity").text(|source| {
        let read =
            json::parse(source).inspect_err(|error| assert!(error.message().contains("line"), "{error}"));
        read.inspect(|value| assert_eq!(dump(&json::parse(&dump(value)).unwrap()), dump(value))).is_ok()
    });
}

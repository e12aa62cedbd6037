//! Expected values are what ansible-core gives for the same text.

use std::path::Path;
use std::sync::Arc;

use super::{Document, load, load_all};
use crate::{Result, Value};

fn read(text: &str) -> Result<Document> {
    load(text, Some(&Arc::from(Path::new("test.yml"))), true)
}

/// Writes a value with its types and marks. Untrusted text has a `!` in front.
fn show(value: &Value) -> String {
    let join = |items: Vec<String>| items.join(", ");
    match value {
        Value::Str(text) => {
            format!("{}'{}'", if text.is_trusted() { "" } else { "!" }, text.replace('\n', "\\n"))
        }
        Value::Sealed(text) => format!("sealed {text}"),
        Value::List(items) => format!("[{}]", join(items.iter().map(show).collect())),
        Value::Tuple(items) => format!("({})", join(items.iter().map(show).collect())),
        Value::Dict(dict) => {
            format!("{{{}}}", join(dict.iter().map(|(key, value)| show(key) + ": " + &show(value)).collect()))
        }
        Value::Int(number) => number.to_string(),
        Value::Float(number) => format!("{number:?}"),
        Value::Bool(truth) => truth.to_string(),
        Value::Date(_) | Value::DateTime(_) => format!("<{value}>"),
        other => other.repr(),
    }
}

fn check(cases: &[(&str, &str)]) {
    for (text, expected) in cases {
        let shown = read(text).map_or_else(|error| error.to_string(), |document| show(&document.value));
        assert_eq!(shown, *expected, "{text:?}");
    }
}

#[test]
fn resolves_plain_scalars() {
    check(&[
        (
            "[y, n, Yes, yEs, ON, off, ~, Null, nULL, '', 'no']",
            "['y', 'n', true, 'yEs', true, false, None, None, 'nULL', '', 'no']",
        ),
        (
            "[0644, 0o7, 0x_1f, 0b1_0, 0_7, 08, 1_000, +1, -0, 00, 0_]",
            "[420, '0o7', 31, 2, 7, '08', 1000, 1, 0, 0, 0]",
        ),
        (
            "[0x, 0X1, _1, 1:30, -1:2:3, 1:60, 0:30, 1:30.5]",
            "['0x', '0X1', '_1', 90, -3723, '1:60', '0:30', 90.5]",
        ),
        (
            "[1e3, 1.e3, 1.0e+3, .5, -.5, +.5, 1., ._, 01.5]",
            "['1e3', '1.e3', 1000.0, 0.5, '-.5', '+.5', 1.0, '._', 1.5]",
        ),
        (
            "[.inf, -.INF, .NaN, -.nan, 1_.0_, 1.2.3, 10.0.0.1]",
            "[inf, -inf, NaN, '-.nan', 1.0, '1.2.3', '10.0.0.1']",
        ),
        ("[2001-01-01, 2001-1-1 1:02:03]", "[<2001-01-01>, <2001-01-01 01:02:03>]"),
        ("2001-12-14t21:59:43.10-05:30", "<2001-12-14 21:59:43.100000-05:30>"),
        ("2001-12-14 21:59:43.1234567 -5", "<2001-12-14 21:59:43.123456-05:00>"),
        ("2001-12-15  02:59:43. Z", "<2001-12-15 02:59:43+00:00>"),
        ("[2001-1-1, 2001-12-15T02:59, 2001-01-01x]", "['2001-1-1', '2001-12-15T02:59', '2001-01-01x']"),
    ]);
}

#[test]
fn applies_tags() {
    check(&[
        ("!unsafe [a, {b: c}, 1]", "[!'a', {!'b': !'c'}, 1]"),
        ("[!unsafe '{{ a }}', !unsafe yes, !unsafe '1', b]", "[!'{{ a }}', true, 1, 'b']"),
        ("[&x t, !unsafe [*x, &y u], *y]", "['t', ['t', !'u'], !'u']"),
        ("[!vault x, ! '1', !!str 1, !!int '0x1f', !!float 1e3]", "[sealed x, 1, '1', 31, 1000.0]"),
        ("[!!bool yEs, !!null x, !!python/unicode x, !!binary aGk=]", "[true, None, 'x', b'hi']"),
        ("a: !!str", "{'a': ''}"),
        ("[!!omap [a: 1, b: 2], !!set {a, b}, !!map {}]", "[[('a', 1), ('b', 2)], ['a', 'b'], {}]"),
    ]);
}

#[test]
fn merges_in_the_order_of_pyyaml() {
    let anchors = "- &a {x: 1, y: 2}\n- &b {y: 3, z: 4}\n- ";
    for (text, expected) in [
        ("{q: 0, x: 9, <<: [*a, *b]}", "{'y': 2, 'z': 4, 'x': 9, 'q': 0}"),
        ("{<<: *a, <<: *b}", "{'x': 1, 'y': 3, 'z': 4}"),
        ("{'<<': 1}", "{'<<': 1}"),
    ] {
        let document = read(&format!("{anchors}{text}")).unwrap();
        assert_eq!(show(&document.value.as_list().unwrap()[2]), expected);
        assert_eq!(document.duplicates, []);
    }
}

#[test]
fn reads_files_as_people_save_them() {
    check(&[
        ("", "None"),
        ("# nothing", "None"),
        ("---\n", "None"),
        ("%YAML 1.1\n---\na: 1\n...\n", "{'a': 1}"),
        ("\u{feff}a: é\r\nb: |\r\n  x\r\n  y\r\n", "{'a': 'é', 'b': 'x\\ny\\n'}"),
        ("a: |\n  x", "{'a': 'x'}"),
        ("a: >\n  x\n  y", "{'a': 'x y'}"),
        ("a: |\n  x\n  ", "{'a': 'x\\n'}"),
        ("a:\tb\t# c", "{'a': 'b'}"),
        ("a: [1,\n\t2]", "{'a': [1, 2]}"),
        ("a: \"x\ny\"", "{'a': 'x y'}"),
        ("a: 'é'#c\nb: [x]#c\nc: |#c\n x\n", "{'a': 'é', 'b': ['x'], 'c': 'x\\n'}"),
        ("[[-f, -], {b: -}, [-, a]]", "[['-f', '-'], {'b': '-'}, ['-', 'a']]"),
        ("s: &s k\n*s : 1", "{'s': 'k', 'k': 1}"),
    ]);
}

#[test]
fn reads_json_as_json() {
    check(&[
        (
            "{\n\t\"a\": 1e3,\n\t\"b\":\t[\"\\ud83d\\ude00\\/\", -0, null]\n}",
            "{!'a': 1000.0, !'b': ['😀/', 0, None]}",
        ),
        ("\t{\"a\"\n:true,\"b\":-1.5E2}", "{!'a': true, !'b': -150.0}"),
        ("{\"a\": 1e3,}", "{'a': '1e3'}"),
        (r#"[{"__ansible_unsafe": "x"}, {"__ansible_vault": "y"}]"#, "[!'x', sealed y]"),
    ]);
}

#[test]
fn strings_and_duplicates_know_their_places() {
    let document = read("é: {1: a, k: b, 1: c}\nk: first\nk: !unsafe last\n").unwrap();
    let places = document.duplicates.iter().map(|duplicate| {
        let (first, again) = (&duplicate.first, &duplicate.again);
        (duplicate.key.as_str(), first.line, first.column, again.line, again.column)
    });
    assert_eq!(places.collect::<Vec<_>>(), [("1", 1, 5, 1, 17), ("k", 2, 1, 3, 1)]);
    let (key, value) = document.value.as_dict().unwrap().get_key_value("k").unwrap();
    assert_eq!(key.as_text().unwrap().origin(), Some(&document.duplicates[1].first));
    assert_eq!((show(value), value.as_text().unwrap().origin().unwrap().line), ("!'last'".to_owned(), 3));
}

#[test]
fn reads_streams_and_untrusted_text() {
    let documents = load_all("a\n---\n---\n[b]\n", None, false).unwrap();
    assert_eq!(
        documents.iter().map(|document| show(&document.value)).collect::<Vec<_>>(),
        ["!'a'", "None", "[!'b']"]
    );
    assert!(load("a:\n  - [", None, false).unwrap_err().message().starts_with("line 2, column 5: "));
}

#[test]
fn errors_give_the_line_and_a_hint() {
    for (text, line, expected) in [
        ("x: 1\na: {{ b }}", 2, "starts with `{{`"),
        ("x: 1\na: {{ b }}/c", 2, "starts with `{{`"),
        ("- x\n- {{ b | default('c') }} d", 2, "starts with `{{`"),
        ("a:\n\tb: 1", 2, "indent with spaces"),
        ("- name: Step: one", 1, "holds `: `"),
        ("- name: Step:\n  b: 1", 1, "holds `: `"),
        ("a: \"\\d\"", 1, "use single quotes"),
        ("when: \"a\" in b", 1, "must end with it"),
        ("a: 'b\nc: d", 1, "never closed"),
        ("a:\n    b: 1\n  c: 2", 3, "indented like"),
        ("a: *.txt", 1, "starts an alias"),
        ("a: @b", 1, "needs quotes"),
        ("a: !b c", 1, "starts a tag"),
        ("a: !vault [x]", 1, "cannot mark a list"),
        ("a: 1\n---\n", 2, "second YAML document"),
        ("a: 2001-13-01", 1, "as a date"),
        ("a: 0x_", 1, "as an integer"),
        ("a: 1234567890123456789012345678901234567890123", 1, "128 bits"),
        ("a:\n  <<: 1", 2, "takes a mapping"),
        ("? [a]\n: 1", 1, "plain value"),
        ("a: &a [*a]", 1, "inside the value"),
        ("a: x\u{7}", 1, "invalid YAML"),
    ] {
        let error = read(text).unwrap_err();
        let said = format!("{error}; {}", error.hint().unwrap_or_default());
        assert!(said.contains(expected), "{text:?}: {said}");
        assert_eq!(error.origin().unwrap().line, line, "{text:?}");
    }
}

#[test]
fn refuses_text_past_the_limits() {
    let chain = |length: usize, copies: usize| {
        let link = |n: usize| format!("- &a{} [{}]\n", n + 1, format!("*a{n},").repeat(copies));
        format!("- &a0 x\n{}", (0..length).map(link).collect::<String>())
    };
    assert!(read(&chain(150, 1)).is_ok());
    assert!(read(&format!("{}x", "- ".repeat(200))).is_ok());
    for (text, expected) in [
        (chain(12, 9), "aliases expand"),
        (chain(300, 1), "levels deep"),
        ("- ".repeat(100_000), "levels deep"),
        ("[".repeat(100_000), "levels deep"),
    ] {
        let error = read(&text).unwrap_err();
        assert!(error.message().contains(expected), "{error}");
    }
}

use std::sync::Arc;

use aplomb_template::{Text, Value};

use super::{Loader, SETTLING_TIME};
use crate::Settings;
use crate::fixture::{Fixture, sealed, vault};
use crate::settings::Severity;

#[test]
fn caches_a_file_until_it_is_rewritten() {
    let (fixture, loader) = (Fixture::new(&[("v.yml", "a: 1")]), Loader::default());
    let read = || loader.data(&fixture.path("v.yml")).unwrap();
    std::thread::sleep(2 * SETTLING_TIME);
    assert!(Arc::ptr_eq(&read(), &read()));
    for number in 2..9 {
        fixture.write("v.yml", format!("a: {number}"));
        assert_eq!(read().value.to_string(), format!("{{'a': {number}}}"));
    }
}

#[test]
fn everything_from_a_vault_is_secret() {
    let fixture =
        Fixture::new(&[("v.yml", &sealed("key", "token: [{deep: '{{ a }}swordfish'}]\npin: 123456"))]);
    let loader = Loader::new(vault("key"), Arc::default());
    let variables = loader.variables(&fixture.path("v.yml")).unwrap();
    assert!(
        variables["token"]
            .find(&mut |value| value.as_text().is_some_and(|text| text.is_secret() && text.is_template()))
            .is_some()
    );
    let inline = loader.unseal(&Text::trusted(sealed("key", "{{ inline }}"), None)).unwrap();
    assert!(inline.is_secret() && !inline.is_template());
    assert_eq!(
        loader.masker().mask("token {{ a }}swordfish 123456 {{ inline }}"),
        "token ******** ******** ********"
    );
    assert!(loader.bytes(&fixture.path("v.yml")).unwrap().1);
}

#[test]
fn values_that_are_prepared_ahead_stay_sealed_until_they_are_needed() {
    let entry = |password, n| {
        format!(
            "v{n}: !vault |\n  {}\n",
            sealed(password, &format!("token-{n}")).trim().replace('\n', "\n  ")
        )
    };
    let text: String = (0..12).map(|n| entry(if n == 9 { "other" } else { "key" }, n)).collect();
    let (fixture, loader) = (Fixture::new(&[("v.yml", &text)]), Loader::new(vault("key"), Arc::default()));
    std::thread::sleep(2 * SETTLING_TIME);
    for (n, value) in loader.variables(&fixture.path("v.yml")).unwrap().values().enumerate() {
        let (Value::Sealed(value), clear) = (value, format!("token-{n}")) else { panic!("{value:?}") };
        assert!(!loader.has_unsealed(&clear));
        assert_eq!(loader.unseal(value).ok().as_deref(), (n != 9).then_some(&*clear));
    }
}

#[test]
fn names_the_cause_of_a_failure() {
    let fixture = Fixture::new(&[("list", "- a"), ("sealed", &sealed("key", "a: 1"))]);
    fixture.write("latin", b"a: 1\nb: caf\xe9");
    fixture.write("pasted", "a: 1\nb:\u{a0}2\nc: 3\n".as_bytes());
    fixture.write("wide", b"\xff\xfea\0");
    for (name, expected) in [
        ("gone", "./gone does not exist"),
        ("list", "./list:1: a file of variables must hold a mapping, not a list"),
        ("latin", "./latin:2: this line is not valid UTF-8"),
        ("pasted", "./pasted:2: this key has a no-break space"),
        ("wide", "./wide:1: this file is in UTF-16"),
        ("sealed", "cannot decrypt ./sealed: no vault password was given; give one with"),
    ] {
        let described = fixture.describe(&Loader::default().variables(&fixture.path(name)).unwrap_err());
        assert!(described.starts_with(expected), "{described}");
    }
}

#[test]
fn a_no_break_space_that_still_parses_is_a_warning() {
    for (text, warnings) in [("a:\n  b:\u{a0}1", 1), ("a\u{a0}: 1", 1), ("a: b\u{a0}c", 0)] {
        let (fixture, loader) = (Fixture::new(&[("v", text)]), Loader::default());
        loader.variables(&fixture.path("v")).unwrap();
        assert_eq!(loader.take_warnings().len(), warnings, "{text}");
    }
}

#[test]
fn a_duplicate_variable_is_one_warning() {
    let (fixture, loader) = (Fixture::new(&[("v", "a: 1\na: 2")]), Loader::default());
    for warnings in [1, 0] {
        assert_eq!(loader.variables(&fixture.path("v")).unwrap()["a"], 2.into());
        assert_eq!(loader.take_warnings().len(), warnings);
    }
    let strict =
        loader.with_settings(&Settings { duplicate_dict_key: Severity::Error, ..Settings::default() });
    let error = strict.variables(&fixture.path("v")).unwrap_err();
    assert_eq!(fixture.describe(&error), "./v:2: `a` is already set on line 1");
}

#[test]
fn a_folder_wins_over_a_file_except_for_a_roles_main() {
    let fixture = Fixture::new(&[
        ("vars/main.yml", "v: file"),
        ("vars/main/a.yml", "v: folder"),
        ("vars/other.yml", "v: file"),
        ("vars/other/10.yml", "v: {a: 1}"),
        ("vars/other/9.yml", "v: {b: 2}"),
    ]);
    let found = |loader: &Loader, name| {
        loader.variables_at(&fixture.path("vars"), name).unwrap().map(|vars| Value::Dict(vars).to_string())
    };
    let merging = Loader::default().with_settings(&Settings { merge_hashes: true, ..Settings::default() });
    assert_eq!(found(&Loader::default(), "main").unwrap(), "{'v': 'file'}");
    assert_eq!(found(&Loader::default(), "other").unwrap(), "{'v': {'b': 2}}");
    assert_eq!(found(&merging, "other").unwrap(), "{'v': {'a': 1, 'b': 2}}");
    assert_eq!(found(&merging, "gone"), None);
}

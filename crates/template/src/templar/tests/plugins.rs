//! Filters and tests.

use super::{Fixture, check};

#[test]
fn filters_match_ansible() {
    check(include_str!("../../../cases/filters.tsv"), Fixture::render);
}

#[test]
fn tests_match_ansible() {
    check(include_str!("../../../cases/tests.tsv"), Fixture::render);
}

/// Recorded with `ansible.utils` and `community.general` installed.
#[test]
fn collection_plugins_match_ansible() {
    check(include_str!("../../../cases/collections.tsv"), Fixture::render);
}

/// Recorded from ansible-core 2.19 with passlib, which uses a salt as it is given.
#[test]
fn password_hashes_match_ansible() {
    check(include_str!("../../../cases/passwords.tsv"), Fixture::render);
}

/// The expected hashes are libxcrypt's.
#[test]
fn bcrypt_matches_the_system_library() {
    for (call, expected) in [
        (
            "'p' | password_hash('bcrypt', '123456789012345678901.', rounds=4)",
            "$2b$04$123456789012345678901.ovEbNy/blvTI6agXKN1csyc0YCk8GIC",
        ),
        (
            "('p' * 80) | password_hash('blowfish', 'abcdefghijklmnopqrstuu', rounds=5, ident='2y')",
            "$2y$05$abcdefghijklmnopqrstuueTFRGDqVFTIfwSnwEw/V4ZpLYuQbKSG",
        ),
    ] {
        assert_eq!(Fixture::default().render(&format!("{{{{ {call} }}}}")), Ok(expected.into()));
    }
}

/// The variable `later` stops any evaluation that reads it.
#[test]
fn filters_read_only_what_they_need_of_a_view() {
    let fixture = Fixture::new("{ip: 10.0.0.1, later: 0}");
    for (expression, expected) in [
        ("['web'] | map('extract', hostvars, 'ip')", "['10.0.0.1']"),
        (
            "['web'] | map('extract', hostvars) | selectattr('ip', 'defined') | map(attribute='ip') | list",
            "['10.0.0.1']",
        ),
        ("hostvars | dict2items | map(attribute='value.ip')", "['10.0.0.1']"),
        ("hostvars | dictsort | map('first')", "['web']"),
        ("hostvars | json_query('*.ip') | ipaddr('private')", "['10.0.0.1']"),
        ("[hostvars.web | length, hostvars | first, hostvars.web is mapping]", "[2, 'web', True]"),
    ] {
        assert_eq!(
            fixture.render(&format!("{{{{ {expression} }}}}")).unwrap().repr(),
            expected,
            "{expression}"
        );
    }
    assert!(fixture.render("{{ hostvars | to_json }}").is_err());
}

#[test]
fn what_would_be_too_large_is_refused() {
    for expression in [
        "range(30) | permutations",
        "range(100) | combinations(50)",
        "range(10) | product(repeat=10**9)",
        "[1] | batch(10**12, 0)",
        "'a' | center(10**12)",
        "'a' | indent(10**12)",
        "'a' | comment(prefix_count=10**12)",
        "('a' * 10**5) | replace('a', 'b' * 10**5)",
        "('a' * 10**5) | regex_replace('^(.*)$', '\\1' * 10**5)",
        "{} | json_query('(' * 10**5)",
        "('9' * 50) | int",
    ] {
        assert!(
            Fixture::default().render(&format!("{{{{ ({expression}) | default(0) and 0 }}}}")).is_err(),
            "{expression}"
        );
    }
}

//! What is rendered and when, what is trusted, and values that are not known yet.

use super::Fixture;
use crate::{ErrorKind, Templar, Text, Value};

const VARIABLES: &str = r#"
big: {a: {b: 1}, costly: "{{ lookup('items', 'ran') }}", sealed: !vault secret}
alias: "{{ big }}"
plain: {a: [1, two, {three: 3}]}
partly: {known: 1, unknown: "{{ later }}"}
holes: [1, "{{ nope }}", "{{ omit }}"]
unsafe: !unsafe "{{ 6 * 7 }}"
"#;

#[test]
fn only_what_is_used_is_rendered() {
    let cases: &[(&str, &[&str])] = &[
        ("{{ big.a.b }}{{ alias.a.b }}{{ hostvars.web.plain.a }}", &[]),
        ("{{ big | length }}{{ big is mapping }}{{ 'costly' in big }}{{ big.keys() }}{{ big == {} }}", &[]),
        ("{{ (big | default({})).a }}{% for key, value in big.a.items() if big %}{% endfor %}", &[]),
        ("{% set list = [] %}{% set _ = list.append(big.a.b) %}{{ list }}", &[]),
        (
            "{% for i in range(3) %}{{ big.costly }}{{ big | to_json }}{% endfor %}",
            &["items ['ran']", "unseal"],
        ),
        ("{{ lookup('file', 'x', errors='warn') }}", &["file ['x']", "warning: there is no file x"]),
    ];
    for (source, log) in cases {
        let fixture = Fixture::new(VARIABLES);
        fixture.render(source).unwrap();
        assert_eq!(*fixture.log.borrow(), *log, "{source}");
    }
}

#[test]
fn plain_data_is_not_copied_or_changed() {
    let fixture = Fixture::new(VARIABLES);
    let stored = &fixture.variables["plain"];
    assert!(fixture.render("{{ plain }}").unwrap().is_same_container(stored));
    assert!(Templar::new(&fixture).variable("plain").unwrap().unwrap().is_same_container(stored));

    let templar = Templar::new(&fixture);
    let change = Value::from(Text::trusted("{% set _ = plain.a.pop() %}{{ plain.a }}", None));
    for _ in 0..2 {
        assert_eq!(templar.resolve(&change).unwrap().repr(), "[1, 'two']");
    }
    assert_eq!(stored.repr(), "{'a': [1, 'two', {'three': 3}]}");
}

#[test]
fn views_read_like_dicts() {
    let cases = [
        ("{{ hostvars }}", "{'web': {'a': 1, 'b': 1}}"),
        ("{{ hostvars.web.items() }}", "[['a', 1], ['b', 1]]"),
        ("{{ [hostvars.web.get('b'), hostvars.web.get('c', 2), hostvars.db is defined] }}", "[1, 2, False]"),
        (
            "{{ ['web' in hostvars, 'c' in hostvars.web, hostvars.web == {'a': 1, 'b': 1}] }}",
            "[True, False, True]",
        ),
        (
            "{% for host in hostvars %}{{ host }}={{ hostvars[host] }}{% endfor %}",
            r#""web={'a': 1, 'b': 1}""#,
        ),
        ("{{ '%(b)s' % hostvars.web ~ dict(hostvars.web) | length }}", "'12'"),
    ];
    for (source, expected) in cases {
        assert_eq!(Fixture::new("{a: 1, b: '{{ a }}'}").render(source).unwrap().repr(), expected, "{source}");
    }
}

#[test]
fn nothing_catches_an_unknown_value() {
    let fixture = Fixture::new(VARIABLES);
    let uses = [
        "later | default(1)",
        "later is defined",
        "partly",
        "partly.unknown | default(1)",
        "partly.get('unknown') is defined",
        "partly.values() | select('defined')",
        "partly.values() | map('default', 1)",
        "[partly] | selectattr('unknown', 'defined')",
        "[partly] | map(attribute='unknown', default=1)",
        "partly | to_json | default(1)",
        "hostvars.web.later | default(1)",
        "lookup('vars', 'later', errors='ignore')",
        "lookup('first_found', partly.values(), errors='ignore')",
    ];
    for source in uses {
        let error = Templar::new(&fixture).expression(&Text::trusted(source, None)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unknown, "{source}");
    }
    assert_eq!(fixture.render("{{ [partly] | map(attribute='known') }}").unwrap().repr(), "[1]");
}

#[test]
fn leniency_keeps_undefined_elements() {
    let fixture = Fixture::new(VARIABLES);
    let templar = Templar::new(&fixture);
    assert_eq!(templar.resolve_lenient(&fixture.variables["holes"]).unwrap().repr(), "[1, <undefined>]");
    assert!(templar.expression(&Text::trusted("nope + 1", None)).unwrap().is_undefined());
    assert_eq!(templar.expression(&Text::trusted("1 / 0", None)).unwrap_err().message(), "division by zero");
    assert_eq!(fixture.render("{{ lookup('first_found', [nope, 'b']) }}").unwrap(), "b".into());
}

#[test]
fn untrusted_text_is_never_evaluated() {
    let fixture = Fixture::new(VARIABLES);
    let sources = [
        "{{ unsafe }}",
        "{{ [unsafe][0] | trim }}",
        "{{ lookup('items', unsafe) }}",
        "{{ '{' ~ '{ 6 * 7 }}' }}",
        "{% raw %}{{ 6 * 7 }}{% endraw %}",
    ];
    for source in sources {
        let again = Templar::new(&fixture).resolve(&fixture.render(source).unwrap());
        assert_eq!(again.unwrap(), "{{ 6 * 7 }}".into(), "{source}");
    }
    let templar = Templar::new(&fixture);
    assert_eq!(templar.expression(&"1".into()).unwrap_err().message(), "encountered an untrusted expression");
    assert_eq!(
        templar.condition(&"true".into()).unwrap_err().message(),
        "encountered an untrusted expression"
    );
}

//! Secret and empty-segment marks.

use super::Fixture;
use crate::{Text, Value};

const VARIABLES: &str = r#"
password: !vault hunter2
port: !vault '8022'
document: !vault '{"user": "ann", "id": 77}'
number: "{{ port | int }}"
account: {name: ann, id: 1001, password: !vault hunter2}
empty: ''
name: web
nothing: ~
path: "apps/{{ empty }}"
"#;

#[test]
fn secrets_follow_values() {
    let cases: &[(&str, bool, &[&str])] = &[
        ("{{ password }}", true, &[]),
        ("a {{ password }}\n", true, &[]),
        ("a {{ account }}", true, &[]),
        ("{% set x %}{{ password }}!{% endset %}{{ x }}", true, &[]),
        ("{% for c in password %}{{ c }}.{% endfor %}", true, &[]),
        ("{{ password | upper }}", true, &["HUNTER2"]),
        ("{{ password | default('x') }}", true, &[]),
        ("{{ password.split('t') }}", true, &["hun", "er2"]),
        ("{{ password[:4] }}", true, &["hunt"]),
        ("{{ password | first }}", true, &["h"]),
        ("{{ password.encode().hex() }}", true, &["68756e74657232"]),
        ("{{ 'a' ~ password }}", true, &["ahunter2"]),
        ("{{ 'a' + password + 'b' }}", true, &["ahunter2b"]),
        ("{{ '%s!' % password }}", true, &["hunter2!"]),
        ("{{ '{0[password]}!'.format(account) }}", true, &["hunter2!"]),
        ("{{ ['a', password] | join }}", true, &["ahunter2"]),
        ("{{ {password: 1} | to_json }}", true, &[r#"{"hunter2": 1}"#]),
        ("{{ lookup('echo', password) }}", true, &["<hunter2>"]),
        ("{{ (document | from_json).user }}", true, &["ann"]),
        ("id {{ (document | from_json).id }}", true, &["ann"]),
        ("port {{ number + 1 }}", true, &[]),
        ("{{ number | string }}", true, &["8022"]),
        ("{{ ['a', password] | map('upper') | first }}", false, &["HUNTER2"]),
        ("{{ account.name | upper }}", false, &[]),
        ("{{ (account | dict2items)[0] }}", false, &[]),
        ("id {{ [account] | map(attribute='id') | first }}", false, &[]),
        ("length {{ password | length }}", false, &[]),
        ("{{ name | default(password) }}", false, &[]),
        ("{{ 'yes' if password else 'no' }}", false, &[]),
    ];
    for (source, secret, noted) in cases {
        let fixture = Fixture::new(VARIABLES);
        assert_eq!(fixture.render(source).unwrap().holds_secret(), *secret, "{source}");
        assert_eq!(*fixture.noted.borrow(), *noted, "{source}");
    }
}

#[test]
fn a_secret_source_gives_secret_text() {
    let fixture = Fixture::new(VARIABLES);
    let source = Value::from(Text::trusted("token-{{ name }}", None).into_secret());
    assert!(crate::Templar::new(&fixture).resolve(&source).unwrap().holds_secret());
    assert!(fixture.render_file("{{ account }}").unwrap().is_secret());
}

#[test]
fn errors_do_not_quote_secrets() {
    let sources = [
        "{{ account[password] }}",
        "{{ [1].index(password) }}",
        "{{ {}.pop(password) }}",
        "{{ lookup('file', password) }}",
        "{{ lookup(password) }}",
        "{{ password | to_datetime }}",
        "{{ [1] | map(password) }}",
        "{{ nope | mandatory(password) }}",
        "{{ undef(password) }}",
        "{{ dict(a=1).get('a', **{password: 1}) }}",
        "{{ ('{' ~ password ~ '}').format() }}",
        "{% include password %}",
    ];
    for source in sources {
        let error = Fixture::new(VARIABLES).render(source).unwrap_err();
        assert!(!format!("{error} {:?}", error.hint()).contains("hunter2"), "{source}: {error}");
    }
    let broken = Value::from(Text::trusted("{{ a hunter2 }}", None).into_secret());
    let error = crate::Templar::new(&Fixture::default()).resolve(&broken).unwrap_err();
    assert_eq!(error.message(), "a secret value is not a valid template");
}

#[test]
fn empty_segments_are_marked() {
    let cases = [
        ("apps/{{ empty }}", true),
        ("apps/{{ nothing }}", true),
        ("apps/{{ omit }}", true),
        ("apps/{{ name if false }}", true),
        ("apps/{{ empty }}/data", true),
        ("apps/{{ empty }}{{ empty }}\n", true),
        ("{{ 'apps/' ~ empty }}", true),
        ("{{ 'apps/' + empty }}", true),
        ("{{ ['apps', empty] | join('/') }}", true),
        ("{{ '/'.join(['apps', empty, 'data']) }}", true),
        ("{{ ['apps/', empty] | path_join }}", true),
        ("{{ 'apps/%s' % empty }}", true),
        ("{{ 'apps/%s/data' | format(empty) }}", true),
        ("{{ 'apps/{}'.format(empty) }}", true),
        ("{{ 'apps/NAME' | replace('NAME', empty) }}", true),
        ("{{ path }}", true),
        ("/srv/{{ path }}data", true),
        ("{{ path | default('x') | trim }}", true),
        ("{{ ['/srv', path] | path_join }}", true),
        ("apps/{{ name }}", false),
        ("apps/{{ name }}/", false),
        ("apps/{{ empty }}{{ name }}", false),
        ("apps/{{ empty }}.conf", false),
        ("apps/web{{ empty }}", false),
        ("{{ 'apps/' + empty + '.conf' }}", false),
        ("{{ 'http://host/x/' | replace('y', '') }}", false),
        ("{{ ['apps', '/'] | join('') }}", false),
        ("{{ ['apps', name] | join('/') }}", false),
    ];
    for (source, marked) in cases {
        let value = Fixture::new(VARIABLES).render(source).unwrap();
        assert_eq!(value.as_text().unwrap().has_empty_segment(), marked, "{source}");
    }
}

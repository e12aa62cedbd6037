//! Messages, places and hints.

use super::Fixture;

const VARIABLES: &str = r#"
server: {port: 80}
outer: "a {{ inner }}"
inner: "b {{ sever }}"
circle: "{{ circle | default(1) }}"
"#;

#[test]
fn errors_name_the_cause_and_the_place() {
    let cases = [
        ("\n{{ outer }}", "vars.yml:4", "'sever' is undefined", "did you mean `server`?"),
        ("{{ circle }}", "vars.yml:5", "recursive loop detected: this value needs itself", "its own name"),
        ("\n\n{{ server.prot }}", "main.j2:3", "object of type 'dict' has no attribute 'prot'", "`port`"),
        ("{{ hostvars.wbe.a }}", "main.j2:1", "'hostvars' has no attribute 'wbe'", "`web`"),
        ("{% for item in [1] %}\n{{ itme }}{% endfor %}", "main.j2:2", "'itme' is undefined", "`item`"),
        (
            "#jinja2:trim_blocks:False\n{% if false %}\n{% elif nope %}{% endif %}",
            "main.j2:3",
            "'nope' is undefined",
            "",
        ),
        ("a\r\n{{ 1 | defualt }}", "main.j2:2", "no filter named 'defualt'", "`default`"),
        ("{{ 1 is defind }}", "main.j2:1", "no test named 'defind'", "`defined`"),
        ("{{ 'a'.split(sap=1) }}", "main.j2:1", "`split()` failed: it has no argument `sap`", "`sep`"),
        ("{{ 'a' + 1 }}", "main.j2:1", "unsupported operand type(s) for +: 'str' and 'int'", "`~`"),
        ("{{ server.items }}", "main.j2:1", "a value of type 'method' cannot be a result", "['items']"),
        ("\n{% include 'index.j2' %}", "index.j2:1", "'loop' is undefined", ""),
        ("\n{% include 'nope.j2' %}", "main.j2:2", "there is no template 'nope.j2'", ""),
        ("\n{% if true %}\n\n", "main.j2:2", "syntax error in template: a block has no `endif`", ""),
        (
            "{% if true %}\n{% endfor %}",
            "main.j2:2",
            "syntax error in template: unexpected tag `endfor`",
            "`endif`",
        ),
        ("\n{{ a\n\n", "main.j2:2", "syntax error in template: a tag is not closed", ""),
        ("\necho ${#list}\n", "main.j2:2", "syntax error in template: a comment is not closed", "{% raw %}"),
        (
            "{{ [{{ a }}] }}",
            "main.j2:1",
            "syntax error in template: expected `:`, but found `}`",
            "needs no `{{ }}`",
        ),
        (
            "{% if a = 1 %}",
            "main.j2:1",
            "syntax error in template: expected the end of the tag, but found `=`",
            "`==`",
        ),
    ];
    for (source, place, message, hint) in cases {
        let error = Fixture::new(VARIABLES).render_file(source).unwrap_err();
        assert_eq!(
            (error.origin().unwrap().to_string().as_str(), error.message()),
            (place, message),
            "{source}"
        );
        let given = error.hint().unwrap_or_default();
        assert!(given.contains(hint) && given.is_empty() == hint.is_empty(), "{source}: {given}");
    }
}

/// Each short recorded template, cut off at each character and with each character left out.
#[test]
fn broken_templates_give_errors_and_never_panic() {
    super::on_half_the_stack(|| {
        let fixture = Fixture::new(include_str!("../../../cases/variables.json"));
        let rows = include_str!("../../../cases/inline.tsv").lines().filter_map(|row| row.split('\t').next());
        for source in rows.filter(|source| source.len() < 90) {
            for (offset, character) in source.char_indices() {
                let (start, end) = (&source[..offset], &source[offset + character.len_utf8()..]);
                for error in [start, &[start, end].concat()]
                    .map(|broken| fixture.render_file(broken).err())
                    .iter()
                    .flatten()
                {
                    assert!(error.origin().is_some(), "{start}…{end}: {error}");
                }
            }
        }
    });
}

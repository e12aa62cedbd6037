//! Input past a limit is refused, and input below it works.

use super::{Fixture, on_half_the_stack};
use crate::limits::MAX_NESTING;

fn refusal(variables: &str, source: &str) -> String {
    Fixture::new(variables).render(source).unwrap_err().to_string()
}

/// `v0` uses `v1`, and so on. `step` gets the name of the next.
fn ladder(length: usize, step: fn(String) -> String) -> String {
    let steps = (0..length).map(|index| format!("v{index}: {}\n", step(format!("v{}", index + 1))));
    steps.chain([format!("v{length}: x\n")]).collect()
}

#[test]
fn recursion_is_an_error() {
    on_half_the_stack(|| {
        let tangle: String = (0..40).map(|index| format!("  k{index}: '{{{{ a | to_json }}}}'\n")).collect();
        let cases = [
            ("a: ['{{ a }}']", "{{ a }}"),
            ("a: {b: '{{ a | combine({}) }}'}", "{{ a }}"),
            ("a: '{{ hostvars.web.a }}'", "{{ a }}"),
            ("a: '{{ hostvars | to_json }}'", "{{ a }}"),
            (r#"a: "{{ ['web'] | map('extract', hostvars, 'a') }}""#, "{{ a }}"),
            (r#"a: "{{ lookup('vars', 'a', errors='ignore') }}""#, "{{ a }}"),
            (&format!("a:\n{tangle}"), "{{ a }}"),
            (&ladder(2000, |next| format!("'{{{{ {next} }}}}'")), "{{ v0 }}"),
            ("", "{% macro m() %}{% set a = m() %}{% set b = m() %}{% endmacro %}{{ m() }}"),
            ("", "{% for i in [1] recursive %}{{ loop([1]) }}{% endfor %}"),
            ("", "{% block a %}{{ self.a() }}{% endblock %}"),
            ("", "{% extends 'itself.j2' %}"),
        ];
        for (variables, source) in cases {
            let refusal = refusal(variables, source);
            assert!(refusal.contains("recursive loop detected"), "{source}: {refusal}");
        }
    });
}

#[test]
fn sizes_are_limited() {
    on_half_the_stack(|| {
        let deep = |open: &str, close: &str| [open.repeat(5000), close.repeat(5000)].concat();
        let repeated = |step| {
            format!(
                "{{% set n = namespace(v=[]) %}}{{% for i in range(9999) %}}{{% set n.v = {step} %}}{{% endfor %}}"
            )
        };
        let cases = [
            ("{{ range(10 ** 12) }}".to_owned(), "more than 4000000 items"),
            ("{{ [1] * 10 ** 12 }}".to_owned(), "more than 4000000 items"),
            ("{{ 'a' * 10 ** 12 }}".to_owned(), "longer than 256 MiB"),
            ("{{ 'a'.ljust(10 ** 12) }}".to_owned(), "longer than 256 MiB"),
            ("{{ '%999999999999d' % 1 }}".to_owned(), "longer than 256 MiB"),
            ("{{ 2 ** 200 }}".to_owned(), "128 bits"),
            (format!("{{{{ {} }}}}", deep("[", "]")), "nested more than 100 deep"),
            (format!("{{{{ {}1 }}}}", deep("not ", "- ")), "nested more than 100 deep"),
            (format!("{{{{ 1{} }}}}", " if 1".repeat(5000)), "nested more than 100 deep"),
            (deep("{% if 1 %}", "{% endif %}"), "nested more than 100 deep"),
            (repeated("[n.v]"), "over 256 levels deep"),
            (repeated("[n.v, n.v]"), "over 50000000 values"),
        ];
        for (source, expected) in cases {
            let refusal = refusal("", &source);
            assert!(refusal.contains(expected), "{expected}: {refusal}");
        }
        let doubling = ladder(60, |next| format!("['{{{{ {next} }}}}', '{{{{ {next} }}}}']"));
        assert!(refusal(&doubling, "{{ v0 }}").contains("over 50000000 values"));
    });
}

#[test]
fn large_work_below_the_limits_is_done() {
    on_half_the_stack(|| {
        let nested = format!("{{{{ {}1{} }}}}", "(".repeat(MAX_NESTING - 1), ")".repeat(MAX_NESTING - 1));
        let cases = [
            (nested, "1"),
            (format!("{{{{ 0{} }}}}", " + 1".repeat(20_000)), "20000"),
            (format!("{{{{ 'a'{} }}}}", " | trim".repeat(20_000)), "a"),
            ("{{ v0 }}".to_owned(), "x"),
        ];
        let fixture = Fixture::new(&ladder(300, |next| format!("'{{{{ {next} }}}}'")));
        for (source, expected) in cases {
            assert_eq!(fixture.render(&source).unwrap().to_string(), expected);
        }
    });
}

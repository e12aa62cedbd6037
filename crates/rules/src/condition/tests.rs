//! `tests/rulebooks` compares the operators with ansible-rulebook. These are the rest.

use aplomb_template::{Result, Value, dict, json};

use super::*;
use crate::Variables;
use crate::event::Random;

fn read(source: &str) -> Result<Expr> {
    let variables = Variables { values: dict! { "level" => 3 }.into(), ..Variables::default() };
    parse(source, Names { variables: &variables, events: &["first".into(), "m_1".into()], own: 1 })
}

#[test]
fn computes_and_follows_paths() {
    let event = json::parse(r#"{"a": 6, "l": [[4, 5]], "0": {"in": true}, "t": "a<<b"}"#).unwrap();
    for (source, expected) in [
        ("event.a == 2 + 2 * 2", true),
        ("(event.a + 2) * 2 == 16", true),
        ("event.a -1 == 5 and event.a - -1 == 7", true),
        ("event.a * 0.5 == vars.level", true),
        ("event.a + event.missing == 6", false),
        ("event.a * 170141183460469231731687303715884105727 > 0", false),
        ("event.l[-1][1] == 5", true),
        ("event.l[-2] is defined", false),
        ("event.0.in", true),
        ("event.t == 'a<<b'\r\n", true),
        ("events.m_1.a == 6", true),
        ("event.a in []", false),
    ] {
        assert_eq!(read(split_name(source).1).unwrap().holds(&event), expected, "{source}");
    }
}

#[test]
fn says_what_is_wrong() {
    for (source, message) in [
        ("", "expected a value at its end"),
        ("event.a = 1", "expected `and` or `or` at `= 1`"),
        ("event.a == up", "`up` is not known"),
        ("event.a == 'x", "a quote is not closed"),
        ("event.a == {{ level }}", "`{` has no meaning"),
        ("event.a == vars.levle", "`vars.levle` is not set"),
        ("event.a == vars.level.x", "`vars.level` has no such key"),
        ("event.a == events.second.a", "`events.second` is no event of this rule"),
        ("event.a == 1x", "`1x` is not a number"),
        ("(event.a == 1", "expected `)` at its end"),
        ("event.a is upper", "expected defined, match"),
        ("event.a is match('(')", "its pattern is not valid"),
        ("event.a is match('a', dotall=true)", "expected `ignorecase=` or `multiline=`"),
        ("event.a is select('~', 1)", "`~` is not an operator"),
        (&"(".repeat(100_000), "nested more than 50 deep"),
        (&"not ".repeat(100_000), "nested more than 50 deep"),
        (&format!("1 in {}", "[".repeat(100_000)), "nested more than 50 deep"),
    ] {
        let error = read(source).err().expect(source);
        assert!(error.message().contains(message), "{error}");
    }
}

#[test]
fn a_long_chain_needs_no_stack() {
    let source = vec!["1 + 1 == 2"; 50_000].join(" and ");
    assert!(read(&source).unwrap().holds(&Value::None));
}

type Comparing = fn(&usize, &usize) -> bool;

/// A condition over the attributes `a`, `b` and the missing `c`, and what it must give.
fn random_condition(random: &Random, values: [usize; 2], depth: usize) -> (String, Option<bool>) {
    let inner = || random_condition(random, values, depth - 1);
    match if depth == 0 { 0 } else { random.below(3) } {
        0 => {
            let (attribute, limit) = (random.below(3), random.below(3));
            let tests: [(&str, Comparing); 4] =
                [("==", usize::eq), ("!=", usize::ne), ("<", usize::lt), (">=", usize::ge)];
            let (symbol, test) = tests[random.below(4)];
            let source = format!("event.{} {symbol} {limit}", ["a", "b", "c"][attribute]);
            (source, values.get(attribute).map(|value| test(value, &limit)))
        }
        1 => {
            let (source, answer) = inner();
            (format!("not ({source})"), answer.map(|answer| !answer))
        }
        _ => {
            // Not knowing lies between false and true.
            let rank = |answer: &Option<bool>| answer.map_or(1, |answer| 2 * u8::from(answer));
            let ((left, first), (right, second)) = (inner(), inner());
            match random.below(2) {
                0 => (format!("{left} and ({right})"), std::cmp::min_by_key(first, second, rank)),
                _ => (format!("{left} or ({right})"), std::cmp::max_by_key(first, second, rank)),
            }
        }
    }
}

#[test]
fn random_conditions_follow_three_valued_logic() {
    let random = Random::seeded(7);
    for _ in 0..3000 {
        let values = [random.below(3), random.below(3)];
        let event = dict! { "a" => values[0], "b" => values[1] }.into();
        let (source, answer) = random_condition(&random, values, 4);
        let expr = read(&source).unwrap();
        assert_eq!(expr.holds(&event), answer == Some(true), "{source} with {values:?}");
        assert_eq!(expr.may_hold(&event), answer == Some(true), "{source} with {values:?}");
    }
}

#[test]
fn fuzz_conditions() {
    let samples = [
        "events.b << (event.a + 2) * 2.5 >= vars.level and not event.l[-1][0] in [1, 'é']",
        "event.t is match('a.*', ignorecase=true) or events.first.a is not defined",
        "event.l is selectattr('a', '==', 1) or event['l'] is select('>', -1e3) or event.l contains null",
    ];
    let tokens =
        "event.a events.first.a vars . [ ] ( ) , - * 1e not␣ ␣is␣ ␣in␣ ␣and␣ == << search regex defined =";
    aplomb_fuzz::Fuzzer::new(5000, samples).tokens(tokens).text(|source| {
        let event = json::parse(r#"{"a": 6, "l": [[4], {"a": 1}], "t": "aé"}"#).unwrap();
        let expr = read(split_name(source).1);
        expr.inspect(|expr| assert!(expr.may_hold(&event) || !expr.holds(&event))).is_ok()
    });
}

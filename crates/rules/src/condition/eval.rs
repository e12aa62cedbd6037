//! Tests an event. An answer of `None` means that something was missing or of another type, and `not` does not
//! turn that into a match.

use std::borrow::Cow;
use std::cmp::Ordering;

use aplomb_pytext::Regex;
use aplomb_template::Value;

use super::{Comparison, Expr, Junction, Operand, Operator, Pattern, Step, Test};

/// The event that is tested, and those that the rule's other conditions have.
#[derive(Clone, Copy)]
pub struct Matched<'a> {
    pub event: &'a Value,
    pub others: &'a [Option<&'a Value>],
}

/// Every key of null is null.
pub fn follow<'v>(value: &'v Value, steps: &[Step]) -> Option<&'v Value> {
    steps.iter().try_fold(value, |value, step| match (value, step) {
        (Value::None, _) => Some(value),
        (_, Step::Key(key)) => value.as_dict()?.get(&**key),
        (_, Step::Index(index)) => {
            let items = value.as_list()?;
            items.get(usize::try_from(if *index < 0 { items.len() as i64 + index } else { *index }).ok()?)
        }
    })
}

impl Expr {
    pub fn holds(&self, event: &Value) -> bool {
        self.holds_among(Matched { event, others: &[] })
    }

    pub fn holds_among(&self, matched: Matched) -> bool {
        self.answer(matched) == Some(true)
    }

    /// Whether it could hold once the other events have come.
    pub fn may_hold(&self, event: &Value) -> bool {
        match self {
            Expr::Chain(first, rest) => {
                rest.iter().fold(first.may_hold(event), |so_far, (junction, part)| match junction {
                    Junction::And => so_far && part.may_hold(event),
                    Junction::Or => so_far || part.may_hold(event),
                })
            }
            _ if self.others() == 0 => self.holds(event),
            Expr::Not(inner) if matches!(**inner, Expr::Chain(..) | Expr::Not(_)) => true,
            _ => {
                let mut has_all = true;
                self.each_path(&mut |path| {
                    has_all &= path.other.is_some() || follow(event, &path.steps).is_some()
                });
                has_all
            }
        }
    }

    fn answer(&self, matched: Matched) -> Option<bool> {
        match self {
            Expr::Flag(operand) => Some(matches!(*operand.value(matched)?, Value::Bool(true))),
            Expr::Defined(operand) => Some(operand.value(matched).is_some()),
            Expr::Test(operand, test) => test.answer(&*operand.value(matched)?, matched),
            Expr::Select { list, key, test, wanted } => {
                let passes = |item: &Value| {
                    !item.is_none()
                        && follow(item, key).and_then(|value| test.answer(value, matched)) == Some(true)
                };
                Some(items(&*list.value(matched)?).iter().any(|item| passes(item) == *wanted))
            }
            Expr::Not(inner) => inner.answer(matched).map(|answer| !answer),
            Expr::Chain(first, rest) => {
                rest.iter().fold(first.answer(matched), |so_far, (junction, part)| {
                    let decisive = Some(*junction == Junction::Or);
                    match (so_far != decisive).then(|| part.answer(matched)) {
                        None => decisive,
                        Some(next) if next == decisive => decisive,
                        Some(next) => so_far.and(next),
                    }
                })
            }
        }
    }
}

impl Operand {
    fn value<'a>(&'a self, matched: Matched<'a>) -> Option<Cow<'a, Value>> {
        match self {
            Operand::Constant(value) => Some(Cow::Borrowed(value)),
            Operand::Path(path) => {
                let root = path.other.map_or(Some(matched.event), |other| *matched.others.get(other)?)?;
                follow(root, &path.steps).map(Cow::Borrowed)
            }
            Operand::Arithmetic(first, rest) => {
                rest.iter().try_fold(first.value(matched)?, |left, (operator, right)| {
                    operator.apply(&left, &*right.value(matched)?).map(Cow::Owned)
                })
            }
        }
    }
}

impl Operator {
    fn apply(self, left: &Value, right: &Value) -> Option<Value> {
        if let (Value::Int(left), Value::Int(right)) = (left, right) {
            return Some(Value::Int(match self {
                Operator::Add => left.checked_add(*right)?,
                Operator::Subtract => left.checked_sub(*right)?,
                Operator::Multiply => left.checked_mul(*right)?,
            }));
        }
        let (left, right) = (number(left)?, number(right)?);
        Some(Value::Float(match self {
            Operator::Add => left + right,
            Operator::Subtract => left - right,
            Operator::Multiply => left * right,
        }))
    }
}

impl Test {
    fn answer(&self, subject: &Value, matched: Matched) -> Option<bool> {
        let (pattern, at_start) = match self {
            Test::Compare(comparison, other) => return comparison.answer(subject, &*other.value(matched)?),
            Test::Pattern { pattern, at_start } => (pattern, *at_start),
        };
        let text = match subject {
            Value::None => return None,
            Value::Str(text) => Cow::Borrowed(text.as_str()),
            other => Cow::Owned(other.to_string()),
        };
        let regex = match pattern {
            Pattern::Fixed(regex) => Cow::Borrowed(regex),
            Pattern::Given(source, flags) => {
                Cow::Owned(Regex::cached(source.value(matched)?.as_str()?, *flags).ok()?)
            }
        };
        if at_start {
            regex.match_start(&text).ok().map(|found| found.is_some())
        } else {
            regex.is_match(&text).ok()
        }
    }
}

impl Comparison {
    fn answer(self, left: &Value, right: &Value) -> Option<bool> {
        let has =
            |list: &Value, wanted: &Value| items(list).iter().any(|item| equal(item, wanted) == Some(true));
        let ordered = |test: fn(Ordering) -> bool| match (left, right) {
            (Value::None, _) | (_, Value::None) => Some(false),
            _ => order(left, right).map(test),
        };
        match self {
            Comparison::Equal => equal(left, right),
            Comparison::Unequal => equal(left, right).map(|equal| !equal),
            Comparison::Less => ordered(Ordering::is_lt),
            Comparison::AtMost => ordered(Ordering::is_le),
            Comparison::Greater => ordered(Ordering::is_gt),
            Comparison::AtLeast => ordered(Ordering::is_ge),
            Comparison::In => Some(has(right, left)),
            Comparison::NotIn => Some(!has(right, left)),
            Comparison::Contains => Some(has(left, right)),
            Comparison::NotContains => Some(!has(left, right)),
        }
    }
}

/// Anything but a list stands for a list of itself.
fn items(value: &Value) -> &[Value] {
    value.as_list().unwrap_or(std::slice::from_ref(value))
}

fn number(value: &Value) -> Option<f64> {
    value.as_float().filter(|_| !matches!(value, Value::Bool(_)))
}

fn equal(left: &Value, right: &Value) -> Option<bool> {
    let is_alike = std::mem::discriminant(left) == std::mem::discriminant(right)
        || left.is_none()
        || right.is_none()
        || number(left).and(number(right)).is_some();
    is_alike.then(|| left == right)
}

fn order(left: &Value, right: &Value) -> Option<Ordering> {
    match (left, right) {
        (Value::Int(left), Value::Int(right)) => Some(left.cmp(right)),
        (Value::Str(left), Value::Str(right)) => Some(left.as_str().cmp(right)),
        _ => number(left)?.partial_cmp(&number(right)?),
    }
}

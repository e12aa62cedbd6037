//! Evaluating expressions. A value that they give is never a template itself, but may hold some.

use std::cmp::Ordering;
use std::rc::Rc;

use super::object::Thing;
use super::output::Joined;
use super::{Frame, Run};
use crate::limits::Depth;
use crate::syntax::ast::{Comparison, Expr, Operator, Statement, Unary};
use crate::text::Marks;
use crate::{Args, Dict, ErrorKind, Result, Text, Value, ops};

impl Run<'_> {
    pub(super) fn eval(&self, expr: &Expr, frame: &Rc<Frame>) -> Result<Value> {
        let _depth = Depth::enter()?;
        match expr {
            Expr::Constant(value) => Ok(value.clone()),
            Expr::Embedded(template) => self.templar.force(template.clone()),
            Expr::Name(name) => self.name(name, frame),
            Expr::List(items) => self.each(items, frame).map(Value::from),
            Expr::Tuple(items) => self.each(items, frame).map(Value::tuple),
            Expr::Dict(entries) => self.dict(entries, frame),
            Expr::Unary(operator, operand) => self.unary(*operator, operand, frame),
            Expr::Arithmetic(first, rest) => self.arithmetic(first, rest, frame),
            Expr::Compare(first, rest) => self.comparisons(first, rest, frame).map(Value::Bool),
            Expr::Concat(pieces) => self.concat(pieces, frame),
            Expr::And(operands) => self.first_that_is(false, operands, frame),
            Expr::Or(operands) => self.first_that_is(true, operands, frame),
            Expr::If { condition, then, otherwise } => {
                self.choice(condition, then, otherwise.as_deref(), frame)
            }
            Expr::Chain(base, steps) => self.chain(base, steps, frame),
            Expr::Capture(body) => self.captured(body, frame),
            Expr::Macro(definition) => Ok(self.object(Thing::Macro(definition.clone(), frame.clone()))),
        }
    }

    pub(super) fn holds(&self, condition: &Expr, frame: &Rc<Frame>) -> Result<bool> {
        self.is_truthy(&self.eval(condition, frame)?)
    }

    fn is_truthy(&self, value: &Value) -> Result<bool> {
        if value.is_container() { self.current(value).is_truthy() } else { value.is_truthy() }
    }

    pub(super) fn each(&self, exprs: &[Expr], frame: &Rc<Frame>) -> Result<Vec<Value>> {
        exprs.iter().map(|expr| self.eval(expr, frame)).collect()
    }

    fn dict(&self, entries: &[(Expr, Expr)], frame: &Rc<Frame>) -> Result<Value> {
        let mut dict = Dict::default();
        for (key, value) in entries {
            dict.insert(self.eval(key, frame)?.hashable()?.clone(), self.eval(value, frame)?);
        }
        Ok(dict.into())
    }

    fn choice(
        &self,
        condition: &Expr,
        then: &Expr,
        otherwise: Option<&Expr>,
        frame: &Rc<Frame>,
    ) -> Result<Value> {
        match if self.holds(condition, frame)? { Some(then) } else { otherwise } {
            Some(chosen) => self.eval(chosen, frame),
            None => Ok(Text::marked("", Marks { blank: true, ..Marks::default() }).into()),
        }
    }

    /// Writing something undefined makes the whole capture undefined.
    fn captured(&self, body: &[Statement], frame: &Rc<Frame>) -> Result<Value> {
        match self.capture(body, &frame.child()) {
            Err(error) if error.kind() == ErrorKind::Undefined => Ok(error.into()),
            captured => captured,
        }
    }

    /// The last operand is not tested, so it may be undefined.
    fn first_that_is(&self, truth: bool, operands: &[Expr], frame: &Rc<Frame>) -> Result<Value> {
        let mut value = Value::None;
        for (index, operand) in operands.iter().enumerate() {
            if index > 0 && self.is_truthy(&value)? == truth {
                break;
            }
            value = self.eval(operand, frame)?;
        }
        Ok(value)
    }

    fn unary(&self, operator: Unary, operand: &Expr, frame: &Rc<Frame>) -> Result<Value> {
        let operation: fn(&Value) -> Result<Value> = match operator {
            Unary::Not => return Ok(Value::Bool(!self.holds(operand, frame)?)),
            Unary::Minus => ops::negate,
            Unary::Plus => |value| ops::add(&Value::Int(0), value),
        };
        self.templar.marking(self.eval(operand, frame)?, Args::default(), |value, _| operation(&value))
    }

    fn concat(&self, pieces: &[Expr], frame: &Rc<Frame>) -> Result<Value> {
        let mut joined = Joined::default();
        for piece in self.each(pieces, frame)? {
            joined.push_value(self.templar, &self.operand(&piece)?)?;
        }
        Ok(self.made(joined))
    }

    fn made(&self, joined: Joined) -> Value {
        let text = joined.finish();
        if text.is_secret() {
            self.templar.scope().note_secret(&text);
        }
        text.into()
    }

    fn arithmetic(&self, first: &Expr, rest: &[(Operator, Expr)], frame: &Rc<Frame>) -> Result<Value> {
        let mut left = self.eval(first, frame)?;
        // A run of added strings is joined as one, so that a slash and an empty string are judged with what follows.
        let mut run: Option<Joined> = None;
        for (operator, right) in rest {
            let right = self.eval(right, frame)?;
            match (operator, &left, &right) {
                (Operator::Add, Value::Str(start), Value::Str(piece)) => {
                    if run.is_none() {
                        run.insert(Joined::default()).push(start)?;
                    }
                    run.get_or_insert_default().push(piece)?;
                }
                _ => left = self.binary(*operator, run.take().map_or(left, |run| self.made(run)), right)?,
            }
        }
        Ok(run.map_or(left, |run| self.made(run)))
    }

    fn binary(&self, operator: Operator, left: Value, right: Value) -> Result<Value> {
        let operation = match operator {
            Operator::Add => ops::add,
            Operator::Subtract => ops::subtract,
            Operator::Multiply => ops::multiply,
            Operator::Divide => ops::divide,
            Operator::FloorDivide => ops::floor_divide,
            Operator::Remainder => ops::remainder,
            Operator::Power => ops::power,
        };
        let formats = operator == Operator::Remainder && left.as_str().is_some();
        if !formats && (left.is_container() || right.is_container()) {
            let (left, right) = (self.current(&left), self.current(&right));
            let result = operation(&left, &right)?;
            if operator == Operator::Add {
                self.templar.survey_joined(&result, &left, &right);
            }
            return Ok(result);
        }
        let right = Args::new([self.rendered(&right)?]);
        self.templar.marking(left, right, |left, right| match &right.positional[0] {
            view @ Value::View(_) if formats => operation(&left, &self.templar.materialize(view)?),
            right => operation(&left, right),
        })
    }

    fn comparisons(&self, first: &Expr, rest: &[(Comparison, Expr)], frame: &Rc<Frame>) -> Result<bool> {
        let mut left = self.eval(first, frame)?;
        for (comparison, right) in rest {
            let right = self.eval(right, frame)?;
            if !self.compare(*comparison, &left, &right)? {
                return Ok(false);
            }
            left = right;
        }
        Ok(true)
    }

    fn compare(&self, comparison: Comparison, left: &Value, right: &Value) -> Result<bool> {
        let accepts = match comparison {
            Comparison::Equal => return self.equals(left, right),
            Comparison::NotEqual => return Ok(!self.equals(left, right)?),
            Comparison::In => return self.contains(right, left),
            Comparison::NotIn => return Ok(!self.contains(right, left)?),
            Comparison::Less => Ordering::is_lt,
            Comparison::LessOrEqual => Ordering::is_le,
            Comparison::Greater => Ordering::is_gt,
            Comparison::GreaterOrEqual => Ordering::is_ge,
        };
        Ok(ops::partial_compare(&self.rendered(left)?, &self.rendered(right)?)?.is_some_and(accepts))
    }

    fn equals(&self, left: &Value, right: &Value) -> Result<bool> {
        let size = |value: &Value| self.current(value).child_count();
        match (left, right) {
            (Value::View(_), Value::Dict(_)) | (Value::Dict(_), Value::View(_)) => {
                ops::equals(&self.operand(left)?, &self.operand(right)?)
            }
            _ if !left.is_container() || !right.is_container() => ops::equals(left, right),
            _ => Ok(size(left) == size(right) && ops::equals(&self.rendered(left)?, &self.rendered(right)?)?),
        }
    }

    fn contains(&self, container: &Value, item: &Value) -> Result<bool> {
        match container {
            Value::List(_) | Value::Tuple(_) => Ok(self.position(container, item, 0)?.is_some()),
            _ => self.templar.contains(&self.current(container), item),
        }
    }

    /// Where a list first has the item, from an index on. Later elements are not rendered.
    pub fn position(&self, list: &Value, item: &Value, start: usize) -> Result<Option<usize>> {
        for (index, candidate) in self.current(list).children().enumerate().skip(start) {
            let found = match candidate {
                Value::Str(text) if !text.is_template() => ops::equals(candidate, item)?,
                _ => self.equals(&self.templar.force(candidate.clone())?, item)?,
            };
            if found {
                return Ok(Some(index));
            }
        }
        Ok(None)
    }
}

//! What a value holds at any depth. Large containers are walked once, however often they are asked about.

use super::Templar;
use crate::limits::{Depth, MAX_HEIGHT, MAX_VALUES};
use crate::{Error, Result, Value};

/// A walk that visits this many values costs more than a note of its result.
const WORTH_KEEPING: usize = 32;

#[derive(Clone, Copy, Default)]
pub struct Survey {
    /// Templates or vaulted values.
    pub lazy: bool,
    /// Anything else that a result cannot hold.
    pub unfinished: bool,
    pub secret: bool,
    pub object: bool,
    pub empty_text: bool,
    pub empty_segment: bool,
    height: usize,
    size: usize,
}

impl Survey {
    fn of_itself(value: &Value) -> Survey {
        let plain = Survey { size: 1, ..Survey::default() };
        match value {
            Value::Str(text) => Survey {
                lazy: text.is_template(),
                unfinished: text.marks().blank,
                secret: text.is_secret(),
                empty_text: text.is_empty(),
                empty_segment: text.has_empty_segment(),
                ..plain
            },
            Value::Sealed(_) => Survey { lazy: true, secret: true, ..plain },
            Value::Tuple(_) | Value::Undefined(_) | Value::Omit | Value::View(_) => {
                Survey { unfinished: true, ..plain }
            }
            Value::Object(_) => Survey { unfinished: true, object: true, ..plain },
            _ => plain,
        }
    }

    fn include(&mut self, child: Survey) {
        self.lazy |= child.lazy;
        self.unfinished |= child.unfinished;
        self.secret |= child.secret;
        self.object |= child.object;
        self.empty_text |= child.empty_text;
        self.empty_segment |= child.empty_segment;
        self.height = self.height.max(child.height + 1);
        self.size = self.size.saturating_add(child.size);
    }
}

impl Templar<'_> {
    /// Refuses a value that is too deep or too large to walk safely.
    pub(crate) fn survey(&self, value: &Value) -> Result<Survey> {
        self.walk(value, &mut 0)
    }

    fn walk(&self, value: &Value, visited: &mut usize) -> Result<Survey> {
        *visited += 1;
        let mut survey = Survey::of_itself(value);
        if !value.is_container() {
            return Ok(survey);
        }
        if let Some(known) = self.surveys.borrow().get(value) {
            return Ok(*known);
        }
        let (_depth, before) = (Depth::enter()?, *visited);
        for child in value.children() {
            survey.include(self.walk(child, visited)?);
        }
        survey.secret |= value.as_dict().is_some_and(|dict| dict.keys().any(Value::holds_secret));
        if survey.height > MAX_HEIGHT || survey.size > MAX_VALUES {
            let problem = format!(
                "a list or a dict is over {MAX_HEIGHT} levels deep or holds over {MAX_VALUES} values"
            );
            return Err(Error::invalid(problem).fatal());
        }
        if *visited - before >= WORTH_KEEPING {
            self.surveys.borrow_mut().insert(value, survey);
            *visited = before;
        }
        Ok(survey)
    }
}

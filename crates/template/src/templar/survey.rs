//! What a value holds at any depth. Large containers are walked once, however often they are asked about.

use std::cell::RefCell;

use super::Templar;
use crate::container::ByIdentity;
use crate::limits::{Depth, MAX_HEIGHT, MAX_HELD_TEXT, MAX_VALUES};
use crate::{Error, Result, Value};

/// A walk that visits this many values costs more than a note of its result.
const WORTH_KEEPING: usize = 32;

thread_local! {
    /// Not in the templar, since each host and each turn of a loop has a new one, and the same variables.
    static SURVEYS: RefCell<ByIdentity<Survey>> = RefCell::default();
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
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
    text_bytes: usize,
}

impl Survey {
    #[inline]
    fn of_itself(value: &Value) -> Survey {
        let plain = Survey { size: 1, ..Survey::default() };
        match value {
            Value::Str(text) => Survey {
                lazy: text.is_template(),
                unfinished: text.marks().blank,
                secret: text.is_secret(),
                empty_text: text.is_empty(),
                empty_segment: text.has_empty_segment(),
                text_bytes: text.len(),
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
        self.text_bytes = self.text_bytes.saturating_add(child.text_bytes);
    }
}

impl Templar<'_> {
    /// Refuses a value that is too deep or too large to walk safely.
    pub(crate) fn survey(&self, value: &Value) -> Result<Survey> {
        self.walk(value, &mut 0)
    }

    /// Spares the walk of a list that is two others end to end, as one that a loop grows is at every turn.
    pub(crate) fn survey_joined(&self, joined: &Value, first: &Value, second: &Value) {
        if let (Ok(mut survey), Ok(second)) = (self.survey(first), self.survey(second)) {
            let height = survey.height.max(second.height);
            survey.include(Survey { size: second.size - 1, ..second });
            if (WORTH_KEEPING..=MAX_VALUES).contains(&survey.size) && survey.text_bytes <= MAX_HELD_TEXT {
                SURVEYS.with_borrow_mut(|surveys| surveys.insert(joined, Survey { height, ..survey }));
            }
        }
    }

    fn walk(&self, value: &Value, visited: &mut usize) -> Result<Survey> {
        *visited += 1;
        let mut survey = Survey::of_itself(value);
        if !value.is_container() {
            return Ok(survey);
        }
        if let Some(known) = SURVEYS.with_borrow(|surveys| surveys.get(value).copied()) {
            return Ok(known);
        }
        let (_depth, before) = (Depth::enter()?, *visited);
        for child in value.children() {
            *visited += usize::from(!child.is_container());
            survey.include(if child.is_container() {
                self.walk(child, visited)?
            } else {
                Survey::of_itself(child)
            });
        }
        survey.secret |= value.as_dict().is_some_and(|dict| dict.keys().any(Value::holds_secret));
        if survey.height > MAX_HEIGHT || survey.size > MAX_VALUES {
            let problem = format!(
                "a list or a dict is over {MAX_HEIGHT} levels deep or holds over {MAX_VALUES} values"
            );
            return Err(Error::invalid(problem).fatal());
        }
        if survey.text_bytes > MAX_HELD_TEXT {
            let problem = format!("a list or a dict holds over {} GiB of text", MAX_HELD_TEXT >> 30);
            return Err(Error::invalid(problem).fatal());
        }
        if *visited - before >= WORTH_KEEPING {
            SURVEYS.with_borrow_mut(|surveys| surveys.insert(value, survey));
            *visited = before;
        }
        Ok(survey)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Scope, Text, dict};

    struct Empty;

    impl Scope for Empty {
        fn variable(&self, _: &str) -> Result<Option<Value>> {
            Ok(None)
        }
    }

    #[test]
    fn another_templar_knows_a_large_list_until_it_changes() {
        let mut list: Value = (0..1000).collect();
        assert!(!Templar::new(&Empty).survey(&list).unwrap().secret);
        assert!(SURVEYS.with_borrow(|surveys| surveys.get(&list).is_some()));
        if let Value::List(items) = &mut list {
            std::sync::Arc::make_mut(items).push(Text::from("hidden").into_secret().into());
        }
        assert!(Templar::new(&Empty).survey(&list).unwrap().secret);
    }

    #[test]
    fn joined_lists_are_known_as_a_walk_would_find_them() {
        let templar = Templar::new(&Empty);
        let long: Value = (0..100).collect();
        let marked = Value::from_iter([dict! { "key" => Text::from("hidden").into_secret() }]);
        let lazy = Value::from_iter([Text::trusted("{{ x }}", None)]);
        for (first, second) in [(&long, &marked), (&lazy, &long), (&long, &Vec::<Value>::new().into())] {
            let join = || crate::ops::add(first, second).unwrap();
            let joined = join();
            templar.survey_joined(&joined, first, second);
            let noted = SURVEYS.with_borrow(|surveys| surveys.get(&joined).copied());
            assert_eq!(noted, templar.survey(&join()).ok());
        }
    }
}

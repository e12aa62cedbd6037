//! What rendering noticed about where its result came from.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use aplomb_protocol::Digest;
use aplomb_template::{Dict, Value};

/// Facts that differ from one minute to the next.
const CLOCK_FACTS: [&str; 2] = ["date_time", "uptime_seconds"];

#[derive(Default)]
pub struct Trace {
    /// The result depends on the clock or on chance.
    pub volatile: Cell<bool>,
    pub empty_glob: Cell<bool>,
    /// The variables, templates and files that went into it, apart from the volatile ones.
    inputs: RefCell<Vec<Value>>,
    reads_facts: Cell<bool>,
}

impl Trace {
    /// Starts on the next item.
    pub fn restart(&self) {
        self.volatile.set(false);
        self.reads_facts.set(false);
        self.inputs.borrow_mut().clear();
    }

    pub fn read(&self, input: &Value) {
        self.inputs.borrow_mut().push(input.clone());
    }

    pub fn read_variable(&self, name: &str, value: &Value, is_volatile: bool) {
        match name.strip_prefix("ansible_") {
            Some("facts") => self.reads_facts.set(true),
            fact if is_volatile || fact.is_some_and(|fact| CLOCK_FACTS.contains(&fact)) => {
                self.volatile.set(true)
            }
            _ => self.read(value),
        }
    }

    /// `ansible_facts` is read whole, so only the templates' text tells which of them were used.
    pub fn is_volatile(&self, args: &Dict) -> bool {
        let names_clock = |input: &Value| {
            input
                .as_text()
                .is_some_and(|text| text.is_trusted() && CLOCK_FACTS.iter().any(|fact| text.contains(fact)))
        };
        self.volatile.get()
            || (self.reads_facts.get() && self.inputs.borrow().iter().chain(args.values()).any(names_clock))
    }

    /// For a volatile result: a digest that moves only when something else about it does.
    pub fn recipe(&self, args: &Arc<Dict>) -> Option<Digest> {
        self.is_volatile(args).then(|| {
            let (inputs, mut hasher) = (self.inputs.borrow(), blake3::Hasher::new());
            inputs.iter().chain([&Value::Dict(args.clone())]).for_each(|input| feed(&mut hasher, input));
            hasher.finalize().into()
        })
    }
}

fn feed(hasher: &mut blake3::Hasher, value: &Value) {
    match value {
        Value::List(items) | Value::Tuple(items) => items.iter().for_each(|item| feed(hasher, item)),
        Value::Dict(dict) => {
            dict.iter().flat_map(|(key, item)| [key, item]).for_each(|item| feed(hasher, item))
        }
        Value::Str(text) | Value::Sealed(text) => drop(hasher.update(text.as_bytes())),
        Value::View(_) | Value::Undefined(_) => {}
        other => drop(hasher.update(other.to_string().as_bytes())),
    }
    hasher.update(&[0]);
}

//! The functions that every template can call.

use std::cell::Cell;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::Run;
use super::object::{Function, Thing};
use crate::filters::input::{Optional, integer, string};
use crate::limits::item_count;
use crate::templar::Finish;
use crate::{Args, DateTime, Dict, Error, ErrorKind, Result, Text, Value, methods};

impl Run<'_> {
    pub(super) fn global(&self, name: &Text) -> Option<Value> {
        let function: Function = match name.as_str() {
            "omit" => return Some(Value::Omit),
            "lookup" | "query" | "q" => {
                return Some(self.object(Thing::Lookup { wants_list: &**name != "lookup" }));
            }
            "cycler" => cycler,
            "dict" => |run, args| dict(run, args).map(Value::from),
            "joiner" => joiner,
            "namespace" => |run, args| Ok(run.object(Thing::Namespace(dict(run, args)?.into()))),
            "now" => now,
            "range" => range,
            "undef" => undef,
            _ => return None,
        };
        Some(self.object(Thing::Function(name.clone(), function)))
    }

    pub(super) fn lookup(&self, mut args: Args, wants_list: bool) -> Result<Value> {
        if args.positional.is_empty() {
            return Err(Error::invalid("a lookup needs the name of a plugin"));
        }
        let name = args.positional.remove(0);
        let name = string(&name)?;
        let wants_list = args.take("wantlist").flag_or(false)? || wants_list;
        let errors = args.take("errors").string_or("strict")?;
        let takes_undefined = matches!(name.rsplit('.').next(), Some("env" | "first_found" | "vars"));
        let finish = if takes_undefined { Finish::Lenient } else { Finish::Operand };
        let args = args.try_map(|argument| self.templar.finish(&self.rendered(argument)?, finish))?;
        args.values().try_for_each(|argument| self.templar.refuse_objects(argument))?;
        let result = self.templar.marking(name.clone().into(), args, |_, args| {
            let found = self.templar.scope().lookup(name, &args.positional, &args.keyword_dict())?;
            if wants_list { Ok(found.into()) } else { self.simplest_form(found) }
        });
        match result {
            Err(error) if matches!(&*errors, "ignore" | "warn") && can_be_ignored(&error) => {
                if &*errors == "warn" {
                    self.templar.scope().warn(&error);
                }
                Ok(if wants_list { Vec::new().into() } else { Value::None })
            }
            result => self.templar.force(result?),
        }
    }

    /// One result stands alone, and several strings are joined by commas.
    fn simplest_form(&self, mut found: Vec<Value>) -> Result<Value> {
        if found.len() == 1 {
            return Ok(found.remove(0));
        }
        let found = self.templar.render_all(&found.into())?;
        if !found.is_truthy()? || found.children().any(|item| item.as_str().is_none()) {
            return Ok(found);
        }
        self.call_attribute(&",".into(), &"join".into(), Args::new([found]))
    }
}

fn can_be_ignored(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Invalid | ErrorKind::Syntax) && !error.is_fatal()
}

fn cycler(run: &Run, args: Args) -> Result<Value> {
    if args.positional.is_empty() || !args.keyword.is_empty() {
        return Err(Error::invalid("it takes one item or more, without names"));
    }
    Ok(run.object(Thing::Cycler { items: args.positional, position: Cell::new(0) }))
}

fn joiner(run: &Run, args: Args) -> Result<Value> {
    let [separator] = args.bind(["sep"])?;
    Ok(run.object(Thing::Joiner {
        separator: separator.unwrap_or_else(|| ", ".into()),
        used: Cell::new(false),
    }))
}

fn dict(run: &Run, args: Args) -> Result<Dict> {
    Ok(methods::given_entries(run, args)?.into_iter().collect())
}

fn now(run: &Run, args: Args) -> Result<Value> {
    let [utc, format] = args.bind(["utc", "fmt"])?;
    run.templar.scope().note_volatile()?;
    let zone = if utc.flag_or(false)? { TimeZone::UTC } else { TimeZone::system() };
    let instant = Timestamp::from_microsecond(Timestamp::now().as_microsecond()).unwrap_or_default();
    let moment = DateTime::naive(zone.to_datetime(instant));
    match format.string_or("")? {
        format if format.is_empty() => Ok(moment.into()),
        format => moment.strftime(&format).map(Value::from),
    }
}

fn range(_: &Run, args: Args) -> Result<Value> {
    let ([first], [second, step]) = args.bind_required(["start"], ["stop", "step"])?;
    let (start, stop) = match second {
        Some(stop) => (integer(&first)?, integer(&stop)?),
        None => (0, integer(&first)?),
    };
    let step = step.integer_or(1)?;
    if step == 0 {
        return Err(Error::invalid("the step cannot be zero"));
    }
    let distance = if (start < stop) == (step > 0) { start.abs_diff(stop) } else { 0 };
    let count = item_count(distance.div_ceil(step.unsigned_abs()).try_into().unwrap_or(usize::MAX))?;
    Ok(std::iter::successors(Some(start), |number| number.checked_add(step)).take(count).collect())
}

fn undef(_: &Run, args: Args) -> Result<Value> {
    let [hint] = args.bind(["hint"])?;
    let hint = hint.filter(|hint| !hint.holds_secret());
    Ok(Value::undefined(hint.string_or("Mandatory variable has not been overridden")?.as_str()))
}

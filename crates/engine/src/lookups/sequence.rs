//! The `sequence` lookup.

use aplomb_template::limits::item_count;
use aplomb_template::{Error, Result, Value, ops};

use super::Lookup;

pub const OPTIONS: &[&str] = &["count", "end", "format", "start", "stride"];

struct Sequence {
    start: i64,
    end: Option<i64>,
    count: Option<u32>,
    stride: i64,
    format: String,
}

pub fn lookup(lookup: &Lookup) -> Result<Vec<Value>> {
    match lookup.terms {
        [] if !lookup.options.is_empty() => generate("", lookup),
        _ => lookup.each_with_options(generate),
    }
}

fn generate(shortcut: &str, lookup: &Lookup) -> Result<Vec<Value>> {
    let mut sequence = Sequence {
        start: lookup.integer("start")?.unwrap_or(1),
        end: lookup.integer("end")?,
        count: lookup.integer("count")?,
        stride: lookup.integer("stride")?.unwrap_or(1),
        format: lookup.text("format").unwrap_or_else(|| "%d".into()),
    };
    if !shortcut.is_empty() && sequence.read_shortcut(shortcut).is_none() {
        return Err(Error::invalid(format!("the sequence `{shortcut}` has an invalid value"))
            .with_hint("write `start=1 end=9 stride=2`, or `1-9/2`"));
    }
    let number = |step: usize| i128::from(sequence.start) + step as i128 * i128::from(sequence.stride);
    let steps = 0..item_count(sequence.length()?)?;
    let texts = steps.map(|step| ops::percent(&sequence.format, &number(step).into()).map(Value::from));
    texts
        .collect::<Result<_>>()
        .map_err(|error| error.context(format_args!("bad formatting string: {}", sequence.format)))
}

impl Sequence {
    /// `[START-]END[/STRIDE][:FORMAT]`.
    fn read_shortcut(&mut self, mut text: &str) -> Option<()> {
        if let Some((range, format)) = text.split_once(':') {
            (text, self.format) = (range, format.to_owned());
        }
        if let Some((range, stride)) = text.split_once('/') {
            (text, self.stride) = (range, stride.parse().ok()?);
        }
        if let Some((start, end)) = text.split_once('-') {
            (text, self.start) = (end, start.parse().ok()?);
        }
        self.end = Some(text.parse().ok()?);
        Some(())
    }

    fn length(&self) -> Result<usize> {
        let refuse = |why| Err(Error::invalid(why));
        match (self.count, self.end) {
            (None, None) => refuse("must specify count or end in with_sequence"),
            (Some(_), Some(_)) => refuse("can't specify both count and end in with_sequence"),
            _ if self.stride == 0 => Ok(0),
            // Ansible counts further when it counts down.
            (Some(count @ 1..), None) if self.stride < 0 => {
                Ok(count as usize + 1 + usize::from(self.stride == -1))
            }
            (Some(count), None) => Ok(count as usize),
            (None, Some(end)) if self.stride > 0 && end < self.start => {
                refuse("to count backwards make stride negative")
            }
            (None, Some(end)) if self.stride < 0 && end > self.start => {
                refuse("to count forward don't make stride negative")
            }
            (None, Some(end)) => {
                Ok((end.abs_diff(self.start) / self.stride.unsigned_abs()).saturating_add(1) as usize)
            }
        }
    }
}

//! INI text, as Python's `configparser` reads it.

use aplomb_protocol::{Data, Fields};

/// As deep as Python follows `%(name)s`.
const MAX_DEPTH: usize = 10;
/// References can multiply a value at each level.
const MAX_VALUE_BYTES: usize = 1 << 20;

/// The sections, each with the values of `[DEFAULT]`. `None` if the text is not INI.
pub fn parse(text: &str) -> Option<Fields> {
    let mut sections = sections(text)?;
    let defaults = match sections.shift_remove("DEFAULT") {
        Some(Data::Map(defaults)) => defaults,
        _ => Fields::new(),
    };
    for section in sections.values_mut() {
        let Data::Map(values) = section else { continue };
        for (name, value) in &defaults {
            values.entry(name.clone()).or_insert_with(|| value.clone());
        }
        let resolved =
            values.iter().map(|(name, value)| Some((name.clone(), interpolate(value, values, 0)?.into())));
        *values = resolved.collect::<Option<_>>()?;
    }
    Some(sections)
}

/// Whether only its `%` signs can be wrong.
pub fn has_sections(text: &str) -> bool {
    sections(text).is_some()
}

fn sections(text: &str) -> Option<Fields> {
    let mut sections = Fields::new();
    // Of the line that began the last value. Deeper lines continue it.
    let mut open_indent = None;
    for line in text.lines().filter(|line| !line.trim_start().starts_with(['#', ';'])) {
        let (indent, line) = (line.len() - line.trim_start().len(), line.trim());
        let continues = open_indent.is_some_and(|open| indent > open || line.is_empty());
        let header = line.strip_prefix('[').and_then(|rest| rest.rsplit_once(']'));
        match (sections.last_mut(), header) {
            (Some((_, Data::Map(values))), _) if continues => {
                let (_, Data::Str(value)) = values.last_mut()? else { return None };
                value.extend(["\n", line]);
            }
            _ if line.is_empty() => {}
            (_, Some((name, _))) => {
                sections.insert(name.to_owned(), Fields::new().into()).is_none().then_some(())?;
                open_indent = None;
            }
            (Some((_, Data::Map(values))), None) => {
                let (name, value) = line.split_once(['=', ':']).filter(|(name, _)| !name.is_empty())?;
                values.insert(name.trim().to_lowercase(), value.trim().into()).is_none().then_some(())?;
                open_indent = Some(indent);
            }
            _ => return None,
        }
    }
    Some(sections)
}

fn interpolate(value: &Data, section: &Fields, depth: usize) -> Option<String> {
    let mut rest = value.as_str().filter(|_| depth <= MAX_DEPTH)?.trim_end();
    let mut text = String::new();
    while let Some((before, after)) = rest.split_once('%') {
        text.push_str(before);
        if let Some(after) = after.strip_prefix('%') {
            text.push('%');
            rest = after;
        } else {
            let (name, after) =
                after.strip_prefix('(')?.split_once(")s").filter(|_| text.len() <= MAX_VALUE_BYTES)?;
            text.push_str(&interpolate(section.get(&name.to_lowercase())?, section, depth + 1)?);
            rest = after;
        }
    }
    Some(text + rest)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn texts() {
        let cases = [
            ("", Some(json!({}))),
            (
                "[S]\r\nKey = v w\r\nk2: x=y\n# c\n; c\nempty=",
                Some(json!({"S": {"key": "v w", "k2": "x=y", "empty": ""}})),
            ),
            (
                "[S]\nlines=a\n  b\n\n  c\n\n[T]\n  x=1\n  y=2",
                Some(json!({"S": {"lines": "a\nb\n\nc"}, "T": {"x": "1", "y": "2"}})),
            ),
            ("[DEFAULT]\nd=1\n[S]\np=%(d)s %%", Some(json!({"S": {"p": "1 %", "d": "1"}}))),
            ("[S]\np=%(p)s", None),
            ("[S]\np=100%", None),
            ("[S]\nx=1\nx=2", None),
            ("[S]\n[S]", None),
            ("[S]\nx", None),
            ("x=1", None),
        ];
        for (text, expected) in cases {
            assert_eq!(super::parse(text).map(crate::facts::json), expected, "{text}");
        }
    }
}

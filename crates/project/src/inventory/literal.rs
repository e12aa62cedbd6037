//! Values in INI inventories, which are Python literals where they can be and text otherwise.

use aplomb_template::{Dict, Text, Value};

const MAX_DEPTH: usize = 100;

/// Strings in the value keep the marks of the text. Tuples and sets become lists.
pub(super) fn evaluate(text: Text) -> Value {
    let value = Literal { rest: &text, whole: &text, depth: 0 }.all();
    value.unwrap_or(Value::Str(text))
}

struct Literal<'a> {
    rest: &'a str,
    whole: &'a Text,
    depth: usize,
}

impl Literal<'_> {
    fn all(mut self) -> Option<Value> {
        let first = self.value()?;
        let value = self.tuple(first, Literal::at_end)?;
        self.at_end().then_some(value)
    }

    fn at_end(&mut self) -> bool {
        self.rest.trim().is_empty() || self.rest.trim_start().starts_with('#')
    }

    fn take(&mut self, token: &str) -> bool {
        self.rest.trim_start().strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    /// `first` alone, or the list that it starts if a comma follows.
    fn tuple(&mut self, first: Value, ends: impl Fn(&mut Self) -> bool) -> Option<Value> {
        if !self.take(",") {
            return ends(self).then_some(first);
        }
        Some([first].into_iter().chain(self.items(ends, Literal::value)?).collect())
    }

    fn items<T>(
        &mut self,
        ends: impl Fn(&mut Self) -> bool,
        item: fn(&mut Self) -> Option<T>,
    ) -> Option<Vec<T>> {
        let mut items = Vec::new();
        while !ends(self) {
            items.push(item(self)?);
            if !self.take(",") {
                return ends(self).then_some(items);
            }
        }
        Some(items)
    }

    fn value(&mut self) -> Option<Value> {
        self.depth += 1;
        let value = if self.depth > MAX_DEPTH { None } else { self.unguarded_value() };
        self.depth -= 1;
        value
    }

    fn unguarded_value(&mut self) -> Option<Value> {
        let words = [("None", Value::None), ("True", true.into()), ("False", false.into())];
        if let Some((_, value)) = words.into_iter().find(|(word, _)| self.take(word)) {
            Some(value)
        } else if self.take("()") || self.take("set()") {
            Some(Vec::new().into())
        } else if self.take("(") {
            let first = self.value()?;
            self.tuple(first, |this| this.take(")"))
        } else if self.take("[") {
            self.items(|this| this.take("]"), Literal::value).map(Value::from)
        } else if self.take("{") {
            self.braces()
        } else if self.opening_quote().is_some() {
            self.strings()
        } else {
            self.number()
        }
    }

    /// A dictionary or a set.
    fn braces(&mut self) -> Option<Value> {
        let entry = |this: &mut Self| {
            let key = this.value().filter(|key| key.hashable().is_ok())?;
            Some((key, if this.take(":") { Some(this.value()?) } else { None }))
        };
        let entries = self.items(|this| this.take("}"), entry)?;
        if !entries.is_empty() && entries.iter().all(|(_, value)| value.is_none()) {
            let set: Dict = entries.into_iter().map(|(key, _)| (key, Value::None)).collect();
            return Some(set.into_keys().collect());
        }
        entries.into_iter().map(|(key, value)| Some((key, value?))).collect::<Option<Dict>>().map(Value::from)
    }

    fn number(&mut self) -> Option<Value> {
        let negative = !self.take("+") && self.take("-");
        let rest = self.rest.trim_start();
        let token;
        (token, self.rest) =
            rest.split_at(rest.find([',', ':', ')', ']', '}', '#', ' ', '\t']).unwrap_or(rest.len()));
        let token = token.to_ascii_lowercase();
        let radix =
            [("0x", 16), ("0o", 8), ("0b", 2)].into_iter().find(|(prefix, _)| token.starts_with(prefix));
        let (radix, body) = radix.map_or((10, token.as_str()), |(_, radix)| (radix, &token[2..]));
        let is_digit = |c: char| c.is_digit(radix);
        let joins_digits =
            |at: usize| (at == 0 || body[..at].ends_with(is_digit)) && body[at + 1..].starts_with(is_digit);
        if !token.starts_with(|c: char| c.is_ascii_digit() || c == '.')
            || !body.match_indices('_').all(|(at, _)| joins_digits(at))
        {
            return None;
        }
        let digits = body.replace('_', "");
        if digits.chars().all(is_digit) {
            let number = i128::from_str_radix(&digits, radix).ok()?;
            let has_leading_zero = radix == 10 && number != 0 && digits.starts_with('0');
            return (!has_leading_zero).then_some(Value::Int(if negative { -number } else { number }));
        }
        let number: f64 = digits.parse().ok().filter(|_| radix == 10)?;
        Some(Value::Float(if negative { -number } else { number }))
    }

    /// The length of the prefix and the quote, if a string starts here.
    fn opening_quote(&mut self) -> Option<(usize, &'static str)> {
        self.rest = self.rest.trim_start();
        let prefix = self.rest.bytes().take(3).position(|byte| byte == b'"' || byte == b'\'')?;
        ["", "r", "u", "b", "br", "rb"]
            .iter()
            .find(|known| known.eq_ignore_ascii_case(&self.rest[..prefix]))?;
        ["\"\"\"", "'''", "\"", "'"]
            .into_iter()
            .find(|quote| self.rest[prefix..].starts_with(quote))
            .map(|quote| (prefix, quote))
    }

    /// Adjacent strings are one.
    fn strings(&mut self) -> Option<Value> {
        let mut text = String::new();
        while let Some((prefix, quote)) = self.opening_quote() {
            let raw = self.rest[..prefix].contains(['r', 'R']);
            self.rest = &self.rest[prefix + quote.len()..];
            while !self.rest.starts_with(quote) {
                match self.character()? {
                    '\\' if raw => text.extend(['\\', self.character()?]),
                    '\\' => text.push(self.escape()?),
                    c => text.push(c),
                }
            }
            self.rest = &self.rest[quote.len()..];
        }
        Some(self.whole.derive(text).into())
    }

    fn character(&mut self) -> Option<char> {
        let c = self.rest.chars().next()?;
        self.rest = &self.rest[c.len_utf8()..];
        Some(c)
    }

    /// What follows a backslash. An unknown escape keeps it.
    fn escape(&mut self) -> Option<char> {
        let octal_digits = self.rest.bytes().take(3).take_while(|byte| matches!(byte, b'0'..=b'7')).count();
        let (digits, radix) = match self.rest.chars().next()? {
            'x' => (1..3, 16),
            'u' => (1..5, 16),
            'U' => (1..9, 16),
            'N' => return None,
            '0'..='7' => (0..octal_digits, 8),
            c => {
                let Some(known) = "\\'\"abfnrtv".find(c) else { return Some('\\') };
                self.character();
                return "\\'\"\x07\x08\x0c\n\r\t\x0b".chars().nth(known);
            }
        };
        let code = u32::from_str_radix(self.rest.get(digits.clone())?, radix).ok()?;
        self.rest = &self.rest[digits.end..];
        char::from_u32(code)
    }
}

//! Values as one line of JSON. Whatever JSON lacks is an object with one key, as `wire.py` has it.

use aplomb_template::{DateTime, Dict, Error, Result, Text, Value, View};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::SignedDuration;
use jiff::tz::Offset;
use serde_json::{Value as Json, json};

#[derive(Default)]
pub struct Wire {
    /// Python knows a view by its position here.
    views: Vec<View>,
}

impl Wire {
    pub fn encode(&mut self, words: [Value; 2]) -> Result<String> {
        Ok(format!("{}\n", self.each(&words)?))
    }

    pub fn decode(&self, line: &[u8]) -> Result<Vec<Value>> {
        let fault = |why: String| Error::invalid(format!("the Python bridge's answer cannot be read: {why}"));
        let words: Vec<Json> = serde_json::from_slice(line).map_err(|error| fault(error.to_string()))?;
        self.values(&words).ok_or_else(|| fault("a number or a date is out of range".to_owned()))
    }

    fn each<'v>(&mut self, values: impl IntoIterator<Item = &'v Value>) -> Result<Json> {
        values
            .into_iter()
            .filter(|value| !matches!(value, Value::Omit))
            .map(|value| self.json(value))
            .collect()
    }

    fn json(&mut self, value: &Value) -> Result<Json> {
        let tagged = |tag: &str, content: Json| Json::from_iter([(tag, content)]);
        Ok(match value.defined()? {
            Value::None => Json::Null,
            Value::Bool(flag) => json!(flag),
            Value::Int(number) => {
                i64::try_from(*number).map_or_else(|_| json!({"int": number.to_string()}), Json::from)
            }
            Value::Float(number) => json!({"float": format!("{number:?}")}),
            Value::Str(text) if text.is_trusted() => json!({"trusted": text.as_str()}),
            Value::Str(text) => json!(text.as_str()),
            Value::Sealed(text) => json!({"sealed": text.as_str()}),
            Value::Bytes(bytes) => json!({"bytes": BASE64_STANDARD.encode(bytes)}),
            Value::Date(date) => json!({"date": date.to_string()}),
            Value::DateTime(time) => json!({"datetime": time.isoformat('T')}),
            Value::TimeDelta(length) => json!({"timedelta": length.as_secs_f64()}),
            Value::List(items) => self.each(items.iter())?,
            Value::Tuple(items) => tagged("tuple", self.each(items.iter())?),
            Value::Dict(dict) => {
                let kept = dict
                    .iter()
                    .filter(|(key, item)| ![key, item].iter().any(|part| matches!(part, Value::Omit)));
                tagged("dict", self.each(kept.flat_map(|(key, item)| [key, item]))?)
            }
            Value::View(view) => {
                self.views.push(view.clone());
                json!({"view": self.views.len() - 1})
            }
            other => return Err(Error::invalid(format!("a plugin cannot be given a {}", other.type_name()))),
        })
    }

    fn values(&self, items: &[Json]) -> Option<Vec<Value>> {
        items.iter().map(|item| self.value(item)).collect()
    }

    fn value(&self, json: &Json) -> Option<Value> {
        let (tag, content) = match json {
            Json::Null => return Some(Value::None),
            Json::Bool(flag) => return Some((*flag).into()),
            Json::Number(number) => return number.as_i64().map(Value::from),
            Json::String(text) => return Some(text.as_str().into()),
            Json::Array(items) => return self.values(items).map(Value::from),
            Json::Object(tagged) => tagged.iter().next()?,
        };
        Some(match tag.as_str() {
            "int" => Value::Int(content.as_str()?.parse().ok()?),
            "float" => Value::Float(content.as_str()?.parse().ok()?),
            "trusted" => Text::trusted(content.as_str()?, None).into(),
            "sealed" => Value::Sealed(content.as_str()?.into()),
            "bytes" => Value::Bytes(BASE64_STANDARD.decode(content.as_str()?).ok()?.into()),
            "date" => Value::Date(content.as_str()?.parse().ok()?),
            "datetime" => Value::DateTime(DateTime {
                civil: content[0].as_str()?.parse().ok()?,
                offset: content[1].as_i64().and_then(|seconds| Offset::from_seconds(seconds as i32).ok()),
            }),
            "timedelta" => Value::TimeDelta(SignedDuration::try_from_secs_f64(content.as_f64()?).ok()?),
            "tuple" => Value::tuple(self.values(content.as_array()?)?),
            "dict" => {
                let mut flat = self.values(content.as_array()?)?.into_iter();
                std::iter::from_fn(|| flat.next().zip(flat.next())).collect::<Dict>().into()
            }
            _ => Value::View(self.views.get(content.as_u64()? as usize)?.clone()),
        })
    }
}

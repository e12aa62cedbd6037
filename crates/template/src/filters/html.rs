//! HTML and XML. Templates are never escaped automatically, so no string needs to be marked as safe.

use aplomb_pytext::{Flags, is_space};

use super::Family;
use super::input::{Optional, elements, mapping, string, stringify};
use super::regex::compile;
use super::text::transform;
use crate::{Args, Error, Result, Templar, Value};

pub const FILTERS: Family = &[
    ("e", |templar, value, args| transform(templar, value, args, escape)),
    ("escape", |templar, value, args| transform(templar, value, args, escape)),
    ("forceescape", |templar, value, args| transform(templar, value, args, escape)),
    ("safe", |templar, value, args| transform(templar, value, args, str::to_owned)),
    ("striptags", |templar, value, args| transform(templar, value, args, strip_tags)),
    ("urlize", urlize),
    ("xmlattr", xmlattr),
];

fn escape(text: &str) -> String {
    let entities = [('&', "&amp;"), ('<', "&lt;"), ('>', "&gt;"), ('"', "&#34;"), ('\'', "&#39;")];
    entities.iter().fold(text.to_owned(), |text, (character, entity)| text.replace(*character, entity))
}

fn strip_tags(text: &str) -> String {
    let bare = remove_between(&remove_between(text, "<!--", "-->"), "<", ">");
    let words: Vec<_> = bare.split(is_space).filter(|word| !word.is_empty()).collect();
    html_escape::decode_html_entities(&words.join(" ")).into_owned()
}

fn remove_between(mut text: &str, open: &str, close: &str) -> String {
    let mut kept = String::new();
    while let Some((before, inside)) = text.split_once(open)
        && let Some((_, after)) = inside.split_once(close)
    {
        kept += before;
        text = after;
    }
    kept + text
}

fn xmlattr(templar: &Templar, value: Value, args: Args) -> Result<Value> {
    let [autospace] = args.bind(["autospace"])?;
    let mut attributes = String::new();
    for (key, item) in mapping(templar, &value)?.iter().filter(|(_, item)| !item.is_none()) {
        let name = string(key)?;
        if name.contains(|c: char| c.is_ascii_whitespace() || "/>=".contains(c)) {
            return Err(Error::invalid(format!("{} cannot be an attribute's name", key.describe())));
        }
        attributes += &format!(" {}=\"{}\"", escape(name), escape(&stringify(templar, item)?));
    }
    Ok(if autospace.flag_or(true)? { &attributes } else { attributes.trim_start() }.into())
}

const WEB_ADDRESS: &str = r"(?ix)
    (?: (?:https?://|www\.) (?:[\w%-]+\.)* (?:[a-z]{2,63}|xn--[\w%]{2,59})
      | (?:[\w%-]{2,63}\.)+ (?:com|net|org|edu|gov|mil|int|info)
      | https?:// (?:\d{1,3}(?:\.\d{1,3}){3} | \[[\da-f:]+\]) )
    (?::\d{1,5})? (?:[/?\#]\S*)?";
const MAIL_ADDRESS: &str = r"(?:mailto:)?([^\s:@][^\s:]*@\w[\w.-]*\.\w+)";

struct Linker {
    attributes: String,
    longest_label: usize,
    schemes: Vec<Value>,
}

fn urlize(templar: &Templar, value: Value, args: Args) -> Result<Value> {
    let [limit, nofollow, target, rel, schemes] =
        args.bind(["trim_url_limit", "nofollow", "target", "rel", "extra_schemes"])?;
    let rel = rel.string_or("")?;
    let mut relations: Vec<_> = rel.split_whitespace().chain(["noopener"]).collect();
    relations.extend(nofollow.flag_or(false)?.then_some("nofollow"));
    relations.sort_unstable();
    relations.dedup();
    let mut attributes = format!(" rel=\"{}\"", escape(&relations.join(" ")));
    if let Some(target) = target.given() {
        attributes += &format!(" target=\"{}\"", escape(string(&target)?));
    }
    let schemes = schemes.given().map_or(Ok(Vec::new()), |schemes| elements(templar, &schemes))?;
    let linker = Linker { attributes, longest_label: limit.size_or(usize::MAX)?, schemes };
    let mut linked = String::new();
    for word in escape(&stringify(templar, &value)?).split_inclusive(is_space) {
        let (before, address, after) = split_punctuation(word);
        linked.extend([before, linker.link(address)?.as_deref().unwrap_or(address), after]);
    }
    Ok(linked.into())
}

/// Separates the brackets and the punctuation that surround an address. A bracket that the address opens is its own.
fn split_punctuation(word: &str) -> (&str, &str, &str) {
    let mut rest = word;
    while let Some(inner) = ["(", "&lt;"].iter().find_map(|opener| rest.strip_prefix(opener)) {
        rest = inner;
    }
    let mut address = rest.trim_end_matches(is_space);
    while let Some(inner) = [")", ".", ",", "&gt;"].iter().find_map(|closer| address.strip_suffix(closer)) {
        address = inner;
    }
    let unclosed = address.matches('(').count().saturating_sub(address.matches(')').count());
    let closers = rest[address.len()..].match_indices(')').take(unclosed);
    let (address, after) = rest.split_at(address.len() + closers.last().map_or(0, |(at, _)| at + 1));
    (&word[..word.len() - rest.len()], address, after)
}

impl Linker {
    fn link(&self, address: &str) -> Result<Option<String>> {
        let attributes = &self.attributes;
        if compile(WEB_ADDRESS, Flags::NONE)?.fullmatch(address)?.is_some() {
            let scheme = if address.starts_with("http://") || address.starts_with("https://") {
                ""
            } else {
                "https://"
            };
            let cut = address.char_indices().nth(self.longest_label);
            let label = cut.map_or_else(|| address.to_owned(), |(end, _)| format!("{}...", &address[..end]));
            return Ok(Some(format!("<a href=\"{scheme}{address}\"{attributes}>{label}</a>")));
        }
        if let Some(mailbox) =
            compile(MAIL_ADDRESS, Flags::NONE)?.fullmatch(address)?.and_then(|found| found.group(1))
        {
            return Ok(Some(format!("<a href=\"mailto:{mailbox}\">{mailbox}</a>")));
        }
        let mut schemes = self.schemes.iter().filter_map(Value::as_str);
        let has_scheme = schemes.any(|scheme| address != scheme && address.starts_with(scheme));
        Ok(has_scheme.then(|| format!("<a href=\"{address}\"{attributes}>{address}</a>")))
    }
}

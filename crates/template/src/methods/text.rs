//! The methods of strings. Positions and widths count characters.

use aplomb_pytext::{is_space, split_lines, split_lines_inclusive};

use super::list::clamped;
use super::{TextMethod, bytes, plain};
use crate::filters::input::{Optional, expected, mapping, size, string};
use crate::filters::text::{capitalize, repeat, replace_some, split};
use crate::limits::list_of;
use crate::limits::text_length;
use crate::repr::is_printable;
use crate::{Args, Dict, Error, Result, Templar, Text, Value, ops};

pub fn find(name: &str) -> Option<TextMethod> {
    Some(match name {
        "capitalize" => |_, text, args| plain(args, capitalize(text)),
        "casefold" => |_, text, args| {
            plain(args, text.to_uppercase().chars().flat_map(char::to_lowercase).collect::<String>())
        },
        "center" => |_, text, args| pad(text, args, |margin, width| margin / 2 + (margin & width & 1)),
        "count" => count,
        "encode" => |_, text, args| bytes::encode(text, args),
        "endswith" => |_, text, args| has_affix(text, args, |text, suffix| text.ends_with(suffix)),
        "expandtabs" => expand_tabs,
        "find" => |_, text, args| Ok(search(text, args, Side::Left)?.map_or(Value::Int(-1), Value::from)),
        "format" => |templar, text, args| format(templar, text, args),
        "format_map" => format_map,
        "index" => |_, text, args| required(search(text, args, Side::Left)?),
        "isalnum" => |_, text, args| every(text, args, char::is_alphanumeric),
        "isalpha" => |_, text, args| every(text, args, char::is_alphabetic),
        "isascii" => |_, text, args| plain(args, text.is_ascii()),
        "isdecimal" | "isdigit" => |_, text, args| every(text, args, |digit| digit.is_ascii_digit()),
        "isidentifier" => |_, text, args| plain(args, is_identifier(text)),
        "islower" => |_, text, args| {
            plain(args, text.contains(char::is_lowercase) && !text.contains(char::is_uppercase))
        },
        "isnumeric" => |_, text, args| every(text, args, char::is_numeric),
        "isprintable" => |_, text, args| plain(args, text.chars().all(is_printable)),
        "isspace" => |_, text, args| every(text, args, is_space),
        "istitle" => |_, text, args| plain(args, text.contains(is_cased) && title(text) == text.as_str()),
        "isupper" => |_, text, args| {
            plain(args, text.contains(char::is_uppercase) && !text.contains(char::is_lowercase))
        },
        "join" => join,
        "ljust" => |_, text, args| pad(text, args, |_, _| 0),
        "lower" => |_, text, args| plain(args, text.to_lowercase()),
        "lstrip" => |_, text, args| strip(text, args, &[Side::Left]),
        "maketrans" => |_, _, args| translation_table(args),
        "partition" => |_, text, args| partition(text, args, Side::Left),
        "removeprefix" => |_, text, args| Ok(text.strip_prefix(&*only_string(args)?).unwrap_or(text).into()),
        "removesuffix" => |_, text, args| Ok(text.strip_suffix(&*only_string(args)?).unwrap_or(text).into()),
        "replace" => replace,
        "rfind" => |_, text, args| Ok(search(text, args, Side::Right)?.map_or(Value::Int(-1), Value::from)),
        "rindex" => |_, text, args| required(search(text, args, Side::Right)?),
        "rjust" => |_, text, args| pad(text, args, |margin, _| margin),
        "rpartition" => |_, text, args| partition(text, args, Side::Right),
        "rsplit" => split_from_right,
        "rstrip" => |_, text, args| strip(text, args, &[Side::Right]),
        "split" => |templar, text, args| split(templar, text.clone().into(), args),
        "splitlines" => lines,
        "startswith" => |_, text, args| has_affix(text, args, |text, prefix| text.starts_with(prefix)),
        "strip" => |_, text, args| strip(text, args, &[Side::Left, Side::Right]),
        "swapcase" => |_, text, args| plain(args, recase(text, |_, character| !character.is_uppercase())),
        "title" => |_, text, args| plain(args, title(text)),
        "translate" => translate,
        "upper" => |_, text, args| plain(args, text.to_uppercase()),
        "zfill" => zero_fill,
        _ => return None,
    })
}

#[derive(Clone, Copy, PartialEq)]
enum Side {
    Left,
    Right,
}

fn only_string(args: Args) -> Result<Text> {
    args.exactly(["text"]).and_then(|[text]| string(&text).cloned())
}

fn every(text: &str, args: Args, test: fn(char) -> bool) -> Result<Value> {
    plain(args, !text.is_empty() && text.chars().all(test))
}

fn is_identifier(text: &str) -> bool {
    text.starts_with(|first: char| !first.is_numeric())
        && text.chars().all(|next| next.is_alphanumeric() || next == '_')
}

fn is_cased(character: char) -> bool {
    character.is_lowercase() || character.is_uppercase()
}

/// Gives each character the case that the one before it and it itself call for.
fn recase(text: &str, is_upper: fn(char, char) -> bool) -> String {
    let mut recased = String::with_capacity(text.len());
    for (previous, character) in std::iter::once(' ').chain(text.chars()).zip(text.chars()) {
        match is_upper(previous, character) {
            true => recased.extend(character.to_uppercase()),
            false => recased.extend(character.to_lowercase()),
        }
    }
    recased
}

fn title(text: &str) -> String {
    recase(text, |previous, _| !is_cased(previous))
}

/// What is looked for, and the part of the text to look in with its position. A start past the end gives no part.
fn window(text: &str, args: Args) -> Result<(Value, Option<(usize, &str)>)> {
    let ([sought], [start, end]) = args.bind_required(["sub"], ["start", "end"])?;
    let (start, length) = (start.integer_or(0)?, text.chars().count());
    let (first, last) = (clamped(start, length), clamped(end.integer_or(i128::MAX)?, length));
    let offset = |position| match position == length {
        true => text.len(),
        false => text.char_indices().nth(position).map_or(0, |(offset, _)| offset),
    };
    let part = text.get(offset(first)..offset(last)).filter(|_| start <= length as i128);
    Ok((sought, part.map(|part| (first, part))))
}

fn search(text: &str, args: Args, from: Side) -> Result<Option<usize>> {
    let (sought, part) = window(text, args)?;
    let sought = string(&sought)?.as_str();
    Ok(part.and_then(|(position, part)| {
        let offset = if from == Side::Left { part.find(sought) } else { part.rfind(sought) }?;
        Some(position + part[..offset].chars().count())
    }))
}

fn required(position: Option<usize>) -> Result<Value> {
    position.map(Value::from).ok_or_else(|| Error::invalid("substring not found"))
}

fn count(_: &Templar, text: &Text, args: Args) -> Result<Value> {
    let (sought, part) = window(text, args)?;
    let sought = string(&sought)?.as_str();
    Ok(part.map_or(0, |(_, part)| part.matches(sought).count()).into())
}

fn has_affix(text: &str, args: Args, test: fn(&str, &str) -> bool) -> Result<Value> {
    let (affixes, part) = window(text, args)?;
    let affixes = match &affixes {
        Value::Tuple(choices) => choices,
        Value::List(_) => return Err(expected("a string or a tuple such as `('a', 'b')`", &affixes)),
        one => std::slice::from_ref(one),
    };
    let affixes = affixes.iter().map(string).collect::<Result<Vec<_>>>()?;
    Ok(part.is_some_and(|(_, part)| affixes.iter().any(|affix| test(part, affix))).into())
}

fn strip(mut text: &str, args: Args, sides: &[Side]) -> Result<Value> {
    let [characters] = args.bind(["chars"])?;
    let characters = characters.given();
    let characters = characters.as_ref().map(string).transpose()?;
    let is_stripped =
        |next| characters.map_or_else(|| is_space(next), |characters| characters.contains(next));
    for side in sides {
        text = if *side == Side::Left {
            text.trim_start_matches(is_stripped)
        } else {
            text.trim_end_matches(is_stripped)
        };
    }
    Ok(text.into())
}

fn partition(text: &str, args: Args, from: Side) -> Result<Value> {
    let separator = &*only_string(args)?;
    let parts = match (
        from,
        if from == Side::Left { text.split_once(separator) } else { text.rsplit_once(separator) },
    ) {
        _ if separator.is_empty() => return Err(Error::invalid("the separator is empty")),
        (_, Some((before, after))) => [before, separator, after],
        (Side::Left, None) => [text, "", ""],
        (Side::Right, None) => ["", "", text],
    };
    Ok(Value::tuple(parts.map(Value::from)))
}

/// The mirror image of `split`.
fn split_from_right(templar: &Templar, text: &Text, args: Args) -> Result<Value> {
    let mirrored = |value: &Value| {
        value.as_str().map_or_else(|| value.clone(), |text| String::from_iter(text.chars().rev()).into())
    };
    let pieces =
        split(templar, mirrored(&text.clone().into()), args.try_map(|argument| Ok(mirrored(argument)))?)?;
    Ok(pieces.as_list().unwrap_or_default().iter().rev().map(mirrored).collect())
}

fn lines(_: &Templar, text: &Text, args: Args) -> Result<Value> {
    let [keep_ends] = args.bind(["keepends"])?;
    if keep_ends.flag_or(false)? { list_of(split_lines_inclusive(text)) } else { list_of(split_lines(text)) }
}

fn join(templar: &Templar, separator: &Text, args: Args) -> Result<Value> {
    let [items] = args.exactly(["iterable"])?;
    let items = templar.iterate(&items)?;
    let pieces = items.iter().map(|item| string(item).map(Text::as_str)).collect::<Result<Vec<_>>>()?;
    text_length(pieces.iter().map(|piece| piece.len() + separator.len()).sum())?;
    Ok(pieces.join(separator).into())
}

fn replace(_: &Templar, text: &Text, args: Args) -> Result<Value> {
    let ([old, new], [count]) = args.bind_required(["old", "new"], ["count"])?;
    let count = usize::try_from(count.integer_or(-1)?).unwrap_or(usize::MAX);
    replace_some(text, string(&old)?, string(&new)?, count).map(Value::from)
}

/// `left` gives the part of the margin that goes on the left.
fn pad(text: &str, args: Args, left: fn(usize, usize) -> usize) -> Result<Value> {
    let ([width], [fill]) = args.bind_required(["width"], ["fillchar"])?;
    let (width, fill) = (size(&width)?, fill.string_or(" ")?);
    if fill.chars().count() != 1 {
        return Err(Error::invalid("the fill must be one character"));
    }
    let margin = width.saturating_sub(text.chars().count());
    let left = left(margin, width);
    Ok([&repeat(&fill, left)?, text, &repeat(&fill, margin - left)?].concat().into())
}

fn zero_fill(_: &Templar, text: &Text, args: Args) -> Result<Value> {
    let [width] = args.exactly(["width"])?;
    let (sign, digits) = text.split_at(usize::from(text.starts_with(['+', '-'])));
    Ok([sign, &repeat("0", size(&width)?.saturating_sub(text.chars().count()))?, digits].concat().into())
}

fn expand_tabs(_: &Templar, text: &Text, args: Args) -> Result<Value> {
    let [stop] = args.bind(["tabsize"])?;
    let (stop, mut expanded, mut column) = (stop.size_or(8)?, String::new(), 0_usize);
    for character in text.chars() {
        if character == '\t' {
            let gap = column.checked_rem(stop).map_or(0, |past| stop - past);
            text_length(expanded.len() + gap)?;
            expanded += &" ".repeat(gap);
            column += gap;
        } else {
            expanded.push(character);
            column = if matches!(character, '\n' | '\r') { 0 } else { column + 1 };
        }
    }
    Ok(expanded.into())
}

fn format(templar: &Templar, text: &str, args: Args) -> Result<Value> {
    let readable = |value: &Value| {
        if matches!(value, Value::View(_)) { templar.materialize(value) } else { Ok(value.clone()) }
    };
    ops::format(text, &args.try_map(readable)?).map(Value::from)
}

fn format_map(templar: &Templar, text: &Text, args: Args) -> Result<Value> {
    let [fields] = args.exactly(["mapping"])?;
    let fields = mapping(templar, &fields)?;
    let keyword =
        fields.iter().filter_map(|(name, value)| Some((name.as_text()?.clone(), value.clone()))).collect();
    format(templar, text, Args { positional: Vec::new(), keyword })
}

fn code(character: char) -> Value {
    u32::from(character).into()
}

fn translation_table(args: Args) -> Result<Value> {
    let ([from], [to, removed]) = args.bind_required(["x"], ["y", "z"])?;
    if let Value::Dict(table) = &from {
        let key =
            |key: &Value| key.as_str().and_then(|key| key.parse().ok()).map_or_else(|| key.clone(), code);
        return Ok(table.iter().map(|(from, to)| (key(from), to.clone())).collect::<Dict>().into());
    }
    let (from, to, removed) = (string(&from)?, to.string_or("")?, removed.string_or("")?);
    if from.chars().count() != to.chars().count() {
        return Err(Error::invalid("the first two strings must be equally long"));
    }
    let replaced = from.chars().map(code).zip(to.chars().map(code));
    Ok(replaced
        .chain(removed.chars().map(|character| (code(character), Value::None)))
        .collect::<Dict>()
        .into())
}

fn translate(templar: &Templar, text: &Text, args: Args) -> Result<Value> {
    let [table] = args.exactly(["table"])?;
    let (table, mut translated) = (mapping(templar, &table)?, String::new());
    for character in text.chars() {
        match table.get(&code(character)) {
            None => translated.push(character),
            Some(Value::None) => {}
            Some(Value::Str(replacement)) => translated += replacement,
            Some(other) => {
                let replacement = other.as_int().and_then(|code| char::from_u32(code.try_into().ok()?));
                translated.push(
                    replacement.ok_or_else(|| expected("a string, a character's code or None", other))?,
                );
            }
        }
        text_length(translated.len())?;
    }
    Ok(translated.into())
}

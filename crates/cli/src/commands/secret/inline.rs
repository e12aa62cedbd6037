//! `!vault` values in a file that is otherwise in the clear.

use std::ops::Range;

use aplomb_secrets::{Password, Vault};
use aplomb_template::{Result, Value};

use super::Context;
use super::sealed::{Sealed, load, open_vault, seal_vault, text_of};
use super::target::Target;

const HEADER: &str = "$ANSIBLE_VAULT;";

/// A block of vault text starts on a line of its own, below its tag.
pub fn blocks(text: &str) -> impl Iterator<Item = Range<usize>> {
    text.match_indices(HEADER).filter_map(|(start, _)| {
        let (above, indent) = text[..start].rsplit_once('\n')?;
        let is_tagged =
            above.rsplit('\n').next()?.contains("!vault") && indent.bytes().all(|byte| byte == b' ');
        let is_digits =
            |line: &&str| !line.trim().is_empty() && line.trim().bytes().all(|byte| byte.is_ascii_hexdigit());
        let mut lines = text[start..].split_inclusive('\n');
        let length: usize = lines.next().into_iter().chain(lines.take_while(is_digits)).map(str::len).sum();
        is_tagged.then(|| start..start + text[start..start + length].trim_end().len())
    })
}

fn sealed_values(documents: &[Value]) -> Vec<String> {
    let mut found = Vec::new();
    for document in documents {
        document.find(&mut |value| {
            if let Value::Sealed(text) = value {
                found.push(text.to_string());
            }
            false
        });
    }
    found
}

pub fn is_in(bytes: &[u8]) -> bool {
    let text = str::from_utf8(bytes).ok().filter(|text| text.contains(HEADER));
    let documents = text.and_then(|text| aplomb_template::yaml::load_all(text, None, false).ok());
    documents.is_some_and(|documents| documents.iter().any(|document| document.value.holds_secret()))
}

/// Every value must open.
pub fn open(context: &Context, target: &Target, bytes: &[u8]) -> Result<Sealed> {
    let values = sealed_values(&load(target, bytes)?);
    let opened: Vec<_> =
        values.iter().map(|value| open_vault(context, target, value.as_bytes())).collect::<Result<_>>()?;
    let (_, password) =
        opened.into_iter().next().ok_or_else(|| target.refusal("it has no `!vault` value"))?;
    Ok(Sealed::Inline { text: text_of(target, bytes)?.to_owned(), password })
}

pub fn rekey(context: &Context, target: &Target, text: &str, password: &Password) -> Result<String> {
    let (mut new, mut done) = (String::new(), 0);
    for block in blocks(text) {
        let line_start = text[..block.start].trim_end_matches(' ').len();
        let newline = if text[..line_start].ends_with("\r\n") { "\r\n" } else { "\n" };
        let (clear, _) = open_vault(context, target, text[block.clone()].as_bytes())?;
        let sealed = seal_vault(target, &clear, password)?;
        new += &text[done..block.start];
        new += &sealed.trim_end().replace('\n', &[newline, &text[line_start..block.start]].concat());
        done = block.end;
    }
    new += &text[done..];
    let opened = |text: &str, vault: &Vault| {
        let values = sealed_values(&load(target, text.as_bytes())?);
        Result::Ok(values.iter().map(|value| vault.open(value.as_bytes())).collect::<Vec<_>>())
    };
    if opened(text, context.loader.vault())? != opened(&new, &Vault::new(vec![password.clone()]))? {
        return Err(target.refusal(
            "a vault value in it is not written as a `!vault |` block, and cannot be sealed again",
        ));
    }
    Ok(new)
}

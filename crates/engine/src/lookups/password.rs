//! The `password` lookup: a random password, kept in a file on the controller.

use std::fs::File;
use std::io;
use std::path::Path;

use aplomb_pytext::whole;
use aplomb_template::filters::{HashOptions, Random, password_hash};
use aplomb_template::{Error, Result, Scope, Value};

use super::Lookup;
use crate::sources::read_text;

pub const OPTIONS: &[&str] = &["chars", "encrypt", "ident", "length", "seed"];

const LOWER: &str = "abcdefghijklmnopqrstuvwxyz";
const UPPER: &str = "ABCDEFGHIJKLMNOPQRSTUVWXYZ";
const DIGITS: &str = "0123456789";
const PUNCTUATION: &str = r##"!"#$%&'()*+,-./:;<=>?@[\]^_`{|}~"##;
const WHITESPACE: &str = " \t\n\r\x0b\x0c";

/// The file's line: `PASSWORD[ salt=SALT[ ident=IDENT]]`.
#[derive(Clone, PartialEq)]
struct Stored {
    password: String,
    salt: Option<String>,
    ident: Option<String>,
}

pub fn lookup(lookup: &Lookup) -> Result<Vec<Value>> {
    lookup.each_with_options(|name, lookup| {
        let run = lookup.vars.run;
        let stored = match name {
            "" => return Err(Error::invalid("the lookup `password` needs a file, or /dev/null")),
            "/dev/null" => {
                if lookup.option("seed").is_none() || lookup.option("encrypt").is_some() {
                    lookup.vars.note_volatile()?;
                }
                complete(None, lookup)?
            }
            _ => kept(&run.playbook_dir.borrow().join(run.options.environment.expand(name)), lookup)?,
        };
        let hashing = HashOptions {
            salt: stored.salt.as_deref(),
            ident: stored.ident.as_deref(),
            ..HashOptions::default()
        };
        let result = match lookup.text("encrypt") {
            Some(scheme) => password_hash(&stored.password, &scheme, &hashing)?,
            None => stored.password,
        };
        Ok(vec![run.secret(result).into()])
    })
}

fn kept(path: &Path, lookup: &Lookup) -> Result<Stored> {
    lookup.vars.before_reading()?;
    let found = read(path, lookup)?;
    let wanted = complete(found.clone(), lookup)?;
    if found.as_ref() == Some(&wanted) {
        return Ok(wanted);
    }
    lookup.vars.before_writing(&format!("the password in {}", path.display()))?;
    let unwritable = |error: io::Error| Error::invalid(format!("cannot write {}: {error}", path.display()));
    let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let folder = path.parent().unwrap_or(&path);
    aplomb_pytext::whole::make_private_folder(folder).map_err(unwritable)?;
    // Another run may have written it since, so it is read again under the folder's lock.
    let lock = File::open(folder).map_err(unwritable)?;
    lock.lock().map_err(unwritable)?;
    let stored = complete(read(&path, lookup)?, lookup)?;
    whole::write_durably(&path, format!("{}\n", stored.line()), whole::PRIVATE).map_err(unwritable)?;
    Ok(stored)
}

fn read(path: &Path, lookup: &Lookup) -> Result<Option<Stored>> {
    if !path.exists() {
        return Ok(None);
    }
    let (text, vaulted) = read_text(path, &lookup.vars.run.loader)?;
    let line = text.trim_end();
    let (password, hashing) =
        line.rsplit_once(" salt=").map_or((line, None), |(password, rest)| (password, Some(rest)));
    let (salt, ident) = hashing.map(|rest| rest.split_once(" ident=").unwrap_or((rest, ""))).unzip();
    let owned = |text: Option<&str>| text.filter(|text| !text.is_empty()).map(String::from);
    let stored = Stored { password: password.to_owned(), salt: owned(salt), ident: owned(ident) };
    if vaulted && complete(Some(stored.clone()), lookup)? != stored {
        return Err(Error::invalid(format!(
            "{} is vaulted, so a salt cannot be added to it",
            path.display()
        )));
    }
    Ok(Some(stored))
}

/// Adds what the options need and the file lacks.
fn complete(found: Option<Stored>, lookup: &Lookup) -> Result<Stored> {
    let mut stored = match found {
        Some(stored) => stored,
        None => {
            let seed = lookup.text("seed").map(|seed| Random::seeded(&seed.into())).transpose()?;
            let length = lookup.integer::<u16>("length")?.unwrap_or(20);
            let password = draw(&alphabet(lookup), length, seed.unwrap_or_else(Random::system))?;
            Stored { password, salt: None, ident: None }
        }
    };
    let Some(scheme) = lookup.text("encrypt") else { return Ok(stored) };
    if stored.salt.is_none() {
        let length = match scheme.as_str() {
            "bcrypt" => 22,
            "md5_crypt" => 8,
            _ => 16,
        };
        stored.salt = Some(draw(&[LOWER, UPPER, DIGITS, "./"].concat(), length, Random::system())?);
    }
    match (&stored.ident, lookup.text("ident")) {
        (Some(kept), Some(asked)) if *kept != asked => {
            return Err(Error::invalid(format!("the password's file has the ident {kept}, not {asked}")));
        }
        (None, asked) if scheme == "bcrypt" => stored.ident = asked.or(Some("2b".into())),
        _ => {}
    }
    Ok(stored)
}

impl Stored {
    fn line(&self) -> String {
        let parts = [(" salt=", &self.salt), (" ident=", &self.ident)];
        let parts = parts.iter().filter_map(|(label, value)| Some(format!("{label}{}", value.as_ref()?)));
        self.password.clone() + &parts.collect::<String>()
    }
}

fn alphabet(lookup: &Lookup) -> String {
    let names: Vec<String> = match lookup.option("chars") {
        None => ["ascii_letters", DIGITS, ".,:-_"].map(String::from).into(),
        // Two commas stand for a comma.
        Some(Value::Str(text)) => {
            text.contains(",,").then_some(",").into_iter().chain(text.split(',')).map(String::from).collect()
        }
        Some(list) => list.as_items().iter().map(Value::to_string).collect(),
    };
    let sets = names.iter().map(|name| match name.as_str() {
        "ascii_letters" => [LOWER, UPPER].concat(),
        "ascii_lowercase" => LOWER.into(),
        "ascii_uppercase" => UPPER.into(),
        "digits" => DIGITS.into(),
        "hexdigits" => [DIGITS, "abcdefABCDEF"].concat(),
        "octdigits" => DIGITS[..8].into(),
        "printable" => [DIGITS, LOWER, UPPER, PUNCTUATION, WHITESPACE].concat(),
        "punctuation" => PUNCTUATION.into(),
        "whitespace" => WHITESPACE.into(),
        literal => literal.into(),
    });
    sets.collect::<String>().replace(['"', '\''], "")
}

fn draw(alphabet: &str, length: u16, mut random: Random) -> Result<String> {
    let letters: Vec<char> = alphabet.chars().collect();
    (0..length).map(|_| Ok(letters[random.below(letters.len() as u128)? as usize])).collect()
}

//! Who is behind a credential, so that nobody approves their own plan or approves twice.

use crate::access::{Caller, Holder};

/// It makes everyone's tokens in a small organisation, so having made a token does not make it that token's holder.
const FIRST_ADMIN: &str = "token:admin";
/// Any token of that name that someone made.
const NAMESAKE: &str = "token:admin (not the first)";

/// A credential's holder, then who made it, then who made that one's.
pub struct Lineage(pub Vec<String>);

/// A token that is named after an address stands for that person.
pub fn normal(name: &str) -> String {
    let name = name.trim().to_lowercase();
    name.strip_prefix("token:").filter(|rest| rest.contains('@')).map_or_else(|| name.clone(), str::to_owned)
}

impl Lineage {
    pub fn of(caller: &Caller) -> Lineage {
        let makers = if let Holder::Token { made_by, .. } = &caller.holder { &made_by[..] } else { &[] };
        let mut names: Vec<String> = [caller.name()].iter().chain(makers).map(|name| normal(name)).collect();
        for name in names.iter_mut().rev().skip(1).filter(|name| *name == FIRST_ADMIN) {
            NAMESAKE.clone_into(name);
        }
        Lineage(names)
    }

    /// All who may hold the credential.
    pub fn holders(&self) -> impl Iterator<Item = &String> {
        self.0.iter().take(1).chain(self.0.iter().skip(1).filter(|maker| *maker != FIRST_ADMIN))
    }

    /// The one that an approval is counted for.
    pub fn person(&self) -> &str {
        self.holders().last().map_or("", String::as_str)
    }

    /// The author who holds the credential, or made it. CI may name one by a login that a token is named after.
    pub fn among(&self, authors: &[String]) -> Option<&String> {
        let is_author = |name: &&String| {
            authors.iter().any(|it| it == *name || Some(&**it) == name.strip_prefix("token:"))
        };
        self.0.iter().find(is_author)
    }
}

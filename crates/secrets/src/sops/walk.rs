//! Encrypts or decrypts every value of a file, and sums them for its MAC.

use std::collections::{HashMap, VecDeque};

use sha2::{Digest as _, Sha256, Sha512};

use super::cipher::{Cipher, is_encrypted};
use super::format::Content;
use super::scope::Scope;
use super::tree::{Item, Kind, Node};
use crate::fault::{Fault, Result};

/// How each value was encrypted, by its place, type and clear bytes. One that is unchanged is written the same.
pub type Ciphertexts = HashMap<(String, Kind, Vec<u8>), VecDeque<String>>;

pub struct Walk<'a> {
    cipher: &'a Cipher,
    scope: Scope,
    sums_clear_values: bool,
    sum: Sha512,
    keys: Vec<String>,
    pub ciphertexts: Ciphertexts,
}

impl<'a> Walk<'a> {
    pub fn new(cipher: &'a Cipher, metadata: &Node, ciphertexts: Ciphertexts) -> Result<Walk<'a>> {
        let only_encrypted =
            metadata.field("mac_only_encrypted").is_some_and(|flag| flag.eq_ignore_ascii_case("true"));
        let sum =
            if only_encrypted { Sha512::new_with_prefix(Sha256::digest("sops")) } else { Sha512::new() };
        Ok(Walk {
            cipher,
            scope: Scope::of(metadata)?,
            sums_clear_values: !only_encrypted,
            sum,
            keys: Vec::new(),
            ciphertexts,
        })
    }

    /// Gives the sum.
    pub fn encrypt(&mut self, content: &mut Content) -> Result<String> {
        content.documents.iter_mut().try_for_each(|document| self.encrypt_node(document, false))?;
        Ok(hex::encode_upper(self.sum.clone().finalize()))
    }

    /// Gives the sum.
    pub fn decrypt(&mut self, content: &mut Content) -> Result<String> {
        content.documents.iter_mut().try_for_each(|document| self.decrypt_node(document, false))?;
        Ok(hex::encode_upper(self.sum.clone().finalize()))
    }

    /// The first `depth` keys on the way here. Items of lists have none.
    fn place(&self, depth: usize) -> String {
        self.keys[..depth].join(":") + ":"
    }

    fn under(
        &mut self,
        key: Option<&str>,
        marked: bool,
        work: impl FnOnce(&mut Self, bool) -> Result<()>,
    ) -> Result<()> {
        let depth = self.keys.len();
        self.keys.extend(key.map(str::to_owned));
        work(self, marked || key.is_some_and(|key| self.scope.key_marks(key)))?;
        self.keys.truncate(depth);
        Ok(())
    }

    fn encrypt_node(&mut self, node: &mut Node, marked: bool) -> Result<()> {
        match node {
            Node::Null => {}
            Node::Scalar(kind, bytes) => {
                let encrypts = self.scope.encrypts(marked);
                if encrypts || self.sums_clear_values {
                    self.sum.update(&bytes);
                }
                if encrypts && !bytes.is_empty() {
                    *node = Node::text(self.ciphertext(*kind, std::mem::take(bytes))?);
                }
            }
            Node::List(items) => self.encrypt_items(items, false, marked)?,
            Node::Map(items) => self.encrypt_items(items, true, marked)?,
        }
        Ok(())
    }

    fn encrypt_items(&mut self, items: &mut [Item], keyed: bool, outer: bool) -> Result<()> {
        let mut marked = outer;
        for item in items {
            match item {
                Item::Entry(key, node) => {
                    let marked = std::mem::replace(&mut marked, outer);
                    self.under(keyed.then_some(key), marked, |walk, marked| walk.encrypt_node(node, marked))?;
                }
                Item::Comment { text, .. } if self.scope.comment_marks(text) => marked = true,
                Item::Comment { text, .. } if self.scope.encrypts(marked) && !text.is_empty() => {
                    *text = self.ciphertext(Kind::Comment, std::mem::take(text).into())?;
                    // SOPS makes it an item of the list, but then takes that item for the value that a comment marks.
                    if !keyed && !self.scope.goes_by_comments() {
                        *item = Item::Entry(String::new(), Node::text(std::mem::take(text)));
                    }
                }
                Item::Comment { .. } => {}
            }
        }
        Ok(())
    }

    fn ciphertext(&mut self, kind: Kind, clear: Vec<u8>) -> Result<String> {
        let value = (self.place(self.keys.len()), kind, clear);
        let known = self.ciphertexts.get_mut(&value).and_then(VecDeque::pop_front);
        known.map_or_else(|| self.cipher.encrypt(kind, &value.2, &value.0), Ok)
    }

    fn decrypt_node(&mut self, node: &mut Node, marked: bool) -> Result<()> {
        let keyed = matches!(node, Node::Map(_));
        match node {
            Node::Null => {}
            Node::Scalar(kind, bytes) => {
                let encrypted = if self.scope.goes_by_comments() {
                    is_encrypted(bytes)
                } else {
                    self.scope.encrypts(marked)
                };
                if encrypted && !bytes.is_empty() {
                    let opened = self.cleartext(&String::from_utf8_lossy(bytes), self.keys.len());
                    (*kind, *bytes) = opened.ok_or_else(|| self.damage(bytes))?;
                }
                if *kind != Kind::Comment && (encrypted || self.sums_clear_values) {
                    self.sum.update(&bytes);
                }
            }
            Node::List(items) | Node::Map(items) => {
                items.iter_mut().try_for_each(|item| self.decrypt_item(item, keyed, marked))?;
            }
        }
        Ok(())
    }

    fn decrypt_item(&mut self, item: &mut Item, keyed: bool, marked: bool) -> Result<()> {
        match item {
            Item::Entry(key, node) => {
                self.under(keyed.then_some(key), marked, |walk, marked| walk.decrypt_node(node, marked))?;
                match node {
                    Node::Scalar(Kind::Comment, _) if keyed => {
                        return Err(Fault::new(format!("`{key}` holds a comment for a value")));
                    }
                    Node::Scalar(Kind::Comment, text) => {
                        *item =
                            Item::Comment { text: String::from_utf8_lossy(text).into_owned(), inline: false };
                    }
                    _ => {}
                }
            }
            // A comment behind a key may be of the mapping around it. One that is in the clear stays, as in SOPS.
            Item::Comment { text, .. } => {
                if let Some((_, clear)) =
                    (0..=self.keys.len()).rev().find_map(|depth| self.cleartext(text, depth))
                {
                    *text = String::from_utf8_lossy(&clear).into_owned();
                }
            }
        }
        Ok(())
    }

    fn cleartext(&mut self, sealed: &str, depth: usize) -> Option<(Kind, Vec<u8>)> {
        let place = self.place(depth);
        let (kind, clear) = self.cipher.decrypt(sealed, &place)?;
        self.ciphertexts.entry((place, kind, clear.clone())).or_default().push_back(sealed.to_owned());
        Some((kind, clear))
    }

    fn damage(&self, found: &[u8]) -> Fault {
        let problem = if is_encrypted(found) {
            "is damaged, or was moved from another key"
        } else {
            "is not encrypted"
        };
        Fault::new(format!("the value of `{}` {problem}", self.keys.join(".")))
            .with_hint(super::CHANGED_BY_HAND)
    }
}

/// Whether a value of a sealed document stands in the clear, and is among those that were encrypted.
pub fn shows_any<'a>(node: &'a Node, known: &Ciphertexts, keys: &mut Vec<&'a str>) -> bool {
    if let Node::Scalar(kind, bytes) = node {
        return known.contains_key(&(keys.join(":") + ":", *kind, bytes.clone()));
    }
    let depth = keys.len();
    node.entries().any(|(key, child)| {
        keys.truncate(depth);
        keys.extend(matches!(node, Node::Map(_)).then_some(key));
        shows_any(child, known, keys)
    })
}

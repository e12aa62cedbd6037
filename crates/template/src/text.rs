//! Strings that remember where they came from.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use crate::Origin;
use crate::syntax::{HEADER, Parsed};

pub(crate) const HIDDEN: &str = "********";

/// How many strings have been made.
static MADE: AtomicU64 = AtomicU64::new(0);

/// A string with its marks. It compares and hashes by its characters alone.
#[derive(Clone)]
pub struct Text(Arc<Inner>);

struct Inner {
    text: Box<str>,
    marks: Marks,
    trusted: bool,
    template: bool,
    origin: Option<Origin>,
    serial: u64,
    parsed: OnceLock<Arc<Parsed>>,
}

/// What a string passes on to the strings that are made from it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Marks {
    pub secret: bool,
    pub empty_segment: bool,
    /// It is the empty result of an inline `if` that has no `else`. It can be written, but not kept.
    pub blank: bool,
}

/// A point in time, which tells the strings that a filter made from those that it passed on.
#[derive(Clone, Copy)]
pub(crate) struct Watermark(u64);

impl Watermark {
    pub fn now() -> Watermark {
        Watermark(MADE.load(Ordering::Relaxed))
    }

    pub fn precedes(self, text: &Text) -> bool {
        text.0.serial >= self.0
    }
}

impl Text {
    fn new(text: Box<str>, marks: Marks, trusted: bool, origin: Option<Origin>) -> Text {
        let has_tag = || text.as_bytes().windows(2).any(|pair| matches!(pair, [b'{', b'{' | b'%' | b'#']));
        let template = trusted && (has_tag() || text.starts_with(HEADER));
        let serial = MADE.fetch_add(1, Ordering::Relaxed);
        Text(Arc::new(Inner { text, marks, trusted, template, origin, serial, parsed: OnceLock::new() }))
    }

    pub(crate) fn marked(text: impl Into<Box<str>>, marks: Marks) -> Text {
        Text::new(text.into(), marks, false, None)
    }

    /// Text that the project's authors wrote, and that is therefore rendered as a template.
    /// Text made with `From` is data, and never is.
    pub fn trusted(text: impl Into<Box<str>>, origin: Option<Origin>) -> Text {
        Text::new(text.into(), Marks::default(), true, origin)
    }

    /// Data that has a place in a file, such as an `!unsafe` value.
    pub fn untrusted(text: impl Into<Box<str>>, origin: Option<Origin>) -> Text {
        Text::new(text.into(), Marks::default(), false, origin)
    }

    /// Other characters with the same marks and origin, for a piece cut from this text.
    pub fn derive(&self, text: impl Into<Box<str>>) -> Text {
        Text::new(text.into(), self.0.marks, self.0.trusted, self.0.origin.clone())
    }

    pub fn into_secret(self) -> Text {
        if self.is_secret() { self } else { self.with_marks(Marks { secret: true, ..self.marks() }) }
    }

    pub(crate) fn with_marks(&self, marks: Marks) -> Text {
        Text::new(self.0.text.clone(), marks, self.0.trusted, self.0.origin.clone())
    }

    /// The text for an error message.
    pub(crate) fn shown(&self) -> &str {
        if self.is_secret() { HIDDEN } else { self }
    }

    pub(crate) fn marks(&self) -> Marks {
        self.0.marks
    }

    pub(crate) fn parsed(&self) -> &OnceLock<Arc<Parsed>> {
        &self.0.parsed
    }

    /// The same for clones of one text, and different for any other that is alive.
    pub(crate) fn address(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    pub fn as_str(&self) -> &str {
        &self.0.text
    }

    pub fn is_trusted(&self) -> bool {
        self.0.trusted
    }

    pub fn is_secret(&self) -> bool {
        self.0.marks.secret
    }

    /// Whether an empty value stood for a whole segment of this path, as in `apps/{{ name }}`.
    pub fn has_empty_segment(&self) -> bool {
        self.0.marks.empty_segment
    }

    /// Whether rendering could give anything but this text.
    pub fn is_template(&self) -> bool {
        self.0.template
    }

    pub fn origin(&self) -> Option<&Origin> {
        self.0.origin.as_ref()
    }
}

impl From<String> for Text {
    fn from(text: String) -> Text {
        Text::marked(text, Marks::default())
    }
}

impl From<&str> for Text {
    fn from(text: &str) -> Text {
        Text::marked(text, Marks::default())
    }
}

impl std::ops::Deref for Text {
    type Target = str;
    fn deref(&self) -> &str {
        self.as_str()
    }
}

impl AsRef<str> for Text {
    fn as_ref(&self) -> &str {
        self
    }
}

impl std::borrow::Borrow<str> for Text {
    fn borrow(&self) -> &str {
        self
    }
}

impl PartialEq for Text {
    fn eq(&self, other: &Text) -> bool {
        self.as_str() == other.as_str()
    }
}

impl Eq for Text {}

impl std::hash::Hash for Text {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.as_str().hash(state);
    }
}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self)
    }
}

impl fmt::Debug for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_secret() { f.write_str("<secret>") } else { self.as_str().fmt(f) }
    }
}

//! Strings that remember where they came from.

use std::fmt;
use std::sync::Arc;

use crate::Origin;

/// A string with its marks. It compares and hashes by its characters alone.
#[derive(Clone)]
pub struct Text(Arc<Inner>);

#[derive(Clone)]
struct Inner {
    text: Box<str>,
    marks: Marks,
    trusted: bool,
    template: bool,
    origin: Option<Origin>,
}

/// What a string passes on to the strings that are made from it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Marks {
    pub secret: bool,
    pub empty_segment: bool,
}

impl Text {
    fn new(text: Box<str>, marks: Marks, trusted: bool, origin: Option<Origin>) -> Text {
        let template = trusted && ["{{", "{%", "{#"].iter().any(|opener| text.contains(opener));
        Text(Arc::new(Inner { text, marks, trusted, template, origin }))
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

    pub fn into_secret(mut self) -> Text {
        Arc::make_mut(&mut self.0).marks.secret = true;
        self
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
        Text::new(text.into(), Marks::default(), false, None)
    }
}

impl From<&str> for Text {
    fn from(text: &str) -> Text {
        text.to_owned().into()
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

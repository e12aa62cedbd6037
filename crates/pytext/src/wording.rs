//! Lists and counts for messages.

/// `1 host`, `2 hosts`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// `a, b, c and 4 more`.
pub fn abridge(items: impl IntoIterator<Item = impl AsRef<str>>, shown: usize, separator: &str) -> String {
    let mut items = items.into_iter();
    let first: Vec<String> = items.by_ref().take(shown).map(|item| item.as_ref().to_owned()).collect();
    // A list of lines has its count on a line too.
    let before = if separator.contains('\n') { separator } else { " " };
    match items.count() {
        0 => first.join(separator),
        more => format!("{}{before}and {more} more", first.join(separator)),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_rest_is_counted() {
        for (shown, separator, expected) in
            [(3, ", ", "a, b, c"), (2, ", ", "a, b and 1 more"), (1, "\n", "a\nand 2 more")]
        {
            assert_eq!(super::abridge(["a", "b", "c"], shown, separator), expected);
        }
    }
}

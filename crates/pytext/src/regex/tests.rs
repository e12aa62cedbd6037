//! Expected values are those of Python's `re`.

use super::*;

fn regex(pattern: &str) -> Regex {
    Regex::cached(pattern, Flags::NONE).unwrap_or_else(|error| panic!("{pattern}: {error}"))
}

#[test]
fn substitutes_like_python() {
    for (pattern, replacement, text, expected) in [
        ("a$", "X", "a\n", "X\n"),
        ("a$", "X", "a\na\n", "a\nX\n"),
        ("a$", "X", "a\na", "a\nX"),
        ("$", "X", "a\nb\n", "a\nbX\nX"),
        ("(?m)^|$", "X", "a\nb\n", "XaX\nXbX\nX"),
        (r"a\Z", "X", "a\n", "a\n"),
        (r"\<a\>", "X", "<a> a", "X a"),
        ("[[]", "X", "a[b", "aXb"),
        ("[a&&b]", "X", "a&b", "XXX"),
        ("[[:alpha:]]", "X", "a] b", "X b"),
        ("[]a-]", "X", "]-ab", "XXXb"),
        (r"[^\W\d]+", "X", "é1a_ b", "X1X X"),
        (r"(?a)\w+", "X", "éa", "éX"),
        (r"(?a)\b", "X", "éa b", "éXaX XbX"),
        (r"\bé", "X", "é aé", "X aé"),
        (r"\s", "X", "a\u{1c}\u{a0}", "aXX"),
        (r"\033\[\d+m", "", "\u{1b}[31mred", "red"),
        ("x*", "-", "abxd", "-a-b--d-"),
        ("|a", "-", "aa", "-----"),
        ("(.*)", r"<\1>", "ab", "<ab><>"),
        ("^(.*)$", r"<\1>", "ab", "<ab>"),
        (".*?", "-", "aé", "-----"),
        ("a{,2}", "X", "aaa", "XXX"),
        ("a{x}|{}", "X", "a{x}{}", "XX"),
        ("a++a", "X", "aaa", "aaa"),
        (r"(?P<n>a)(?P=n)\1", r"\g<n>\g<1>0\g<0>", "aaa", "aa0aaa"),
        ("(a)|b", r"[\1]", "ab", "[a][]"),
        ("(<)?a(?(1)>|!)", "X", "<a> a! a>", "X X a>"),
        ("(?i)é(?-i:b)", "X", "Éb ÉB", "X ÉB"),
        ("(?x) a \\  [ ] # note\n b", "X", "a  b", "X"),
        ("(?s:.).", "X", "\na\n\n", "X\n\n"),
        ("(?<=a)b(?!c)(?#why)", "X", "ab abc", "aX abc"),
        ("a", r"\n\.\\\101\0", "a", "\n\\.\\A\u{0}"),
        ("#a b", "$1", "#a b", "$1"),
        (r"\x41\u00e9[\b\1]", "X", "Aé\u{8}", "X"),
    ] {
        assert_eq!(regex(pattern).sub(replacement, text, 0).unwrap().0, expected, "{pattern} on {text:?}");
    }
}

#[test]
fn refuses_what_python_refuses() {
    for pattern in [
        "(",
        "a)",
        "[a",
        "*a",
        "a**",
        "^*",
        r"\e",
        r"\1",
        r"(a\1)",
        "a(?i)",
        "(?<n>a)",
        "[z-a]",
        r"[\w-a]",
        "a{2,1}",
        "(?P<1>a)",
        "(?P<n>a)(?P<n>b)",
        r"\",
        r"\xZ",
        r"\p{L}",
        r"\400",
    ] {
        assert!(matches!(Regex::new(pattern, Flags::NONE), Err(RegexError::Pattern(_))), "{pattern}");
    }
    for replacement in [r"\2", r"\g<x>", r"\g", r"\d", r"\"] {
        assert!(
            matches!(regex("(a)").sub(replacement, "", 0), Err(RegexError::Replacement(_))),
            "{replacement}"
        );
    }
}

#[test]
fn anchors_counts_and_splits() {
    let choice = regex("a|(?P<long>ab)");
    assert_eq!(choice.search("cab").unwrap().unwrap().span(), 1..2);
    assert!(choice.match_start("cab").unwrap().is_none());
    assert_eq!(choice.fullmatch("ab").unwrap().unwrap().named("long"), Some("ab"));
    assert_eq!(choice.sub("-", "aaa", 2).unwrap(), ("--a".to_owned(), 2));
    assert_eq!(choice.split("1a2a3", 1).unwrap(), [Some("1"), None, Some("2a3")]);
    let flagged = Regex::new("^B.", Flags::IGNORE_CASE | Flags::MULTILINE | Flags::DOT_ALL).unwrap();
    assert!(flagged.is_match("a\nb\n").unwrap());
    assert_eq!(escape("a.b-c_/é \n"), "a\\.b\\-c_/é\\ \\\n");
}

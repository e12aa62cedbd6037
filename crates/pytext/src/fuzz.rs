//! Mutants of patterns and of shell words.

use aplomb_fuzz::Fuzzer;

use crate::{Flags, Regex, escape, shell, wildcard};

#[test]
fn fuzz_regular_expressions() {
    let samples = [
        r"(?P<n>a+)(?P=n)\1|[^\W\d-]{1,3}?$",
        "(?x) a \\  [ ] # note\n b",
        r"(?i)(<)?é(?(1)>|!)(?-i:\b)\Z",
        r"(?<=a)\x41\u00e9\033[]a-z\b]*+(?#why)",
    ];
    let tokens =
        r"( ) [ ] { } , | * + ? ^ $ - . (?: (?= (?<! (?> (?P< > (?a) (?s) \1 \g< \0 \x \U \N \B \A && ~~";
    Fuzzer::new(500, samples).tokens(tokens).text(|source| {
        let subject = "aa <é> Aé\u{1b}] 日\n";
        if source.len() < 100 {
            assert!(Regex::new(&escape(source), Flags::NONE).unwrap().fullmatch(source).unwrap().is_some());
        }
        Regex::cached("(?P<n>a)|é", Flags::NONE).unwrap().sub(source, subject, 0).ok();
        let Ok(regex) = Regex::new(source, Flags::NONE) else { return false };
        if let Ok((same, _)) = regex.sub(r"\g<0>", subject, 0) {
            assert_eq!(same, subject);
        }
        regex.split(subject, 0).is_ok()
    });
}

#[test]
fn fuzz_shell_words_and_wildcards() {
    Fuzzer::new(3000, ["a 'b c' \"d\\\"\" e\\ f # g", "*.[!a-c]?[]]"]).tokens("* ? [ ] ! - # $").text(
        |source| {
            assert!(wildcard::matches(&wildcard::escape(source), source));
            assert!(wildcard::matches(&format!("*{source}"), "é.dx]") || !wildcard::matches(source, "é.dx]"));
            let Ok(words) = shell::split(source) else { return false };
            assert_eq!(shell::split(&shell::join(&words)).unwrap(), words);
            true
        },
    );
}

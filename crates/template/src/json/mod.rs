//! JSON as Python's `json` module reads and writes it.

mod dump;
mod parse;

pub use dump::{Options, dump};
pub use parse::{parse, parse_with_control_characters};

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_and_writes_like_python() {
        for (source, written) in [
            ("\u{feff} {\"b\":1,\r\n\"a\":[ ],\"b\":{}} ", r#"{"b": {}, "a": []}"#),
            (
                "[1E2,-0,-0.0,1e22,NaN,-Infinity,true,null]",
                "[100.0, 0, -0.0, 1e+22, NaN, -Infinity, true, null]",
            ),
            (r#""é\ud83d\ude00\/\b\u007f\"\\""#, r#""\u00e9\ud83d\ude00/\b\u007f\"\\""#),
            ("18446744073709551616", "18446744073709551616"),
        ] {
            assert_eq!(dump(&parse(source).unwrap(), &Options::default()).unwrap(), written);
        }
        let nested = parse(r#"{"b": [1, "é"], "a": {}}"#).unwrap();
        let options = Options { ensure_ascii: false, ..Options::pretty(1) };
        assert_eq!(dump(&nested, &options).unwrap(), "{\n \"a\": {},\n \"b\": [\n  1,\n  \"é\"\n ]\n}");
    }

    #[test]
    fn says_where_the_text_is_wrong() {
        for (source, place) in [
            ("", "line 1, column 1"),
            ("[1,\n ]", "line 2, column 2"),
            ("{'a': 1}", "line 1, column 2"),
            ("01", "line 1, column 2"),
            ("1.", "line 1, column 2"),
            ("\"é\n\"", "line 1, column 3"),
            (r#""\ud800""#, "line 1, column 3"),
            (&"[".repeat(100_000), "line 1, column 202"),
        ] {
            let error = parse(source).unwrap_err();
            assert!(error.message().contains(place), "{error}");
        }
    }
}

//! What a program printed besides the protocol, kept to explain its failure.

const KEPT_BYTES: usize = 8 << 10;
const QUOTED_LINES: usize = 12;
/// Lines of ssh that explain no failure.
const CHATTER: [&str; 4] = ["debug1:", "debug2:", "debug3:", "Warning: Permanently added"];

#[derive(Default)]
pub struct LastWords(Vec<u8>);

impl LastWords {
    pub fn push(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(&bytes[bytes.len().saturating_sub(KEPT_BYTES)..]);
        self.0.drain(..self.0.len().saturating_sub(KEPT_BYTES));
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// The last lines that say something, safe to show on a terminal.
    pub fn quote(&self) -> String {
        let text = printable(&String::from_utf8_lossy(&self.0));
        let is_chatter = |line: &str| CHATTER.iter().any(|start| line.starts_with(start));
        let lines: Vec<&str> = (text.lines().map(|line| line.trim_matches([' ', '\t', '@'])))
            .filter(|line| !line.is_empty() && !is_chatter(line))
            .collect();
        lines[lines.len().saturating_sub(QUOTED_LINES)..].join("\n")
    }
}

/// Drops the control characters with which a host could drive the user's terminal.
pub fn printable(text: &str) -> String {
    text.chars().filter(|&letter| !letter.is_control() || letter == '\n' || letter == '\t').collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_are_short_and_harmless() {
        let flood = format!("{}\nthe end\n", "x\n".repeat(100_000));
        let cases = [
            ("debug1: hello\r\nPermission denied.\r\n\r\n", "Permission denied.".to_owned()),
            ("@@@@@\n@  WARNING  @\n\x1b[2Jgone", "WARNING\n[2Jgone".to_owned()),
            (&flood, format!("{}the end", "x\n".repeat(QUOTED_LINES - 1))),
        ];
        for (printed, expected) in cases {
            let mut words = LastWords::default();
            printed.as_bytes().chunks(10_000).for_each(|chunk| words.push(chunk));
            assert!(words.as_bytes().len() <= KEPT_BYTES);
            assert_eq!(words.quote(), expected);
        }
    }
}

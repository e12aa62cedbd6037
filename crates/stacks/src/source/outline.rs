//! The blocks, attributes and literal texts of an HCL file. Nothing is evaluated, and no text is refused:
//! syntax errors are the real program's to report.

use serde_json::Value as Json;

const MAX_DEPTH: usize = 100;

#[derive(Default)]
pub struct Body {
    pub attributes: Vec<Attribute>,
    pub blocks: Vec<Block>,
}

#[derive(Default)]
pub struct Attribute {
    pub name: String,
    pub written: String,
    /// Its quoted texts and heredocs, with any `${...}` as written.
    pub literals: Vec<String>,
    /// Those of them that a function such as `file` reads.
    pub paths: Vec<String>,
}

pub struct Block {
    pub kind: String,
    pub labels: Vec<String>,
    pub line: usize,
    pub body: Body,
}

impl Body {
    pub fn of_hcl(text: &str) -> Body {
        Reader { text, at: 0, counted: (0, 1), depth: 0 }.body()
    }

    /// JSON does not tell a block from an attribute, so only the kinds of block that matter here become one.
    pub fn of_json(value: &Json) -> Body {
        let mut body = Body::default();
        for (name, value) in members(value) {
            match name.as_str() {
                "terraform" | "cloud" => body.add_blocks(name, Vec::new(), 0, value),
                "variable" | "module" | "backend" => body.add_blocks(name, Vec::new(), 1, value),
                "resource" => body.add_blocks(name, Vec::new(), 2, value),
                _ => {}
            }
            let mut literals = Vec::new();
            crate::state::each_leaf(value, &mut |leaf| literals.extend(leaf.as_str().map(String::from)));
            body.attributes.push(Attribute {
                name: name.clone(),
                written: value.to_string(),
                literals,
                paths: Vec::new(),
            });
        }
        body
    }

    fn add_blocks(&mut self, kind: &str, labels: Vec<String>, missing: usize, value: &Json) {
        if missing == 0 {
            return self.blocks.push(Block {
                kind: kind.to_owned(),
                labels,
                line: 1,
                body: Body::of_json(value),
            });
        }
        for (label, value) in members(value) {
            self.add_blocks(kind, [&labels[..], std::slice::from_ref(label)].concat(), missing - 1, value);
        }
    }

    pub fn attribute(&self, name: &str) -> Option<&Attribute> {
        self.attributes.iter().find(|attribute| attribute.name == name)
    }

    /// At any depth.
    pub fn all_attributes(&self) -> Vec<&Attribute> {
        self.attributes
            .iter()
            .chain(self.blocks.iter().flat_map(|block| block.body.all_attributes()))
            .collect()
    }
}

/// A list of objects stands for one.
fn members(value: &Json) -> impl Iterator<Item = (&String, &Json)> {
    let objects = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    objects.iter().filter_map(Json::as_object).flatten()
}

struct Reader<'a> {
    text: &'a str,
    at: usize,
    /// A position, and its line.
    counted: (usize, usize),
    depth: usize,
}

impl<'a> Reader<'a> {
    fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    fn next(&mut self) -> Option<char> {
        self.rest().chars().next().inspect(|character| self.at += character.len_utf8())
    }

    fn eat(&mut self, start: &str) -> bool {
        self.rest().starts_with(start).then(|| self.at += start.len()).is_some()
    }

    fn take_while(&mut self, holds: impl Fn(char) -> bool) -> &'a str {
        let rest = self.rest();
        let taken = &rest[..rest.find(|character| !holds(character)).unwrap_or(rest.len())];
        self.at += taken.len();
        taken
    }

    fn word(&mut self) -> &'a str {
        self.take_while(|character| character.is_alphanumeric() || "_-".contains(character))
    }

    /// Up to the end of the line.
    fn skip_blanks(&mut self) {
        self.take_while(|character| character.is_whitespace() && character != '\n');
        while self.eat("/*") {
            self.at += self.rest().find("*/").map_or(self.rest().len(), |end| end + 2);
            self.take_while(|character| character.is_whitespace() && character != '\n');
        }
        if self.eat("#") || self.eat("//") {
            self.take_while(|character| character != '\n');
        }
    }

    fn line(&mut self) -> usize {
        self.counted = (self.at, self.counted.1 + self.text[self.counted.0..self.at].matches('\n').count());
        self.counted.1
    }

    fn nested<T: Default>(&mut self, read: impl FnOnce(&mut Self) -> T) -> T {
        self.depth += 1;
        let result = if self.depth > MAX_DEPTH { T::default() } else { read(self) };
        self.depth -= 1;
        result
    }

    fn body(&mut self) -> Body {
        let mut body = Body::default();
        loop {
            self.skip_blanks();
            let name = self.word().to_owned();
            if name.is_empty() {
                match self.next() {
                    Some('}') if self.depth > 0 => return body,
                    Some(_) => continue,
                    None => return body,
                }
            }
            let (line, labels) = (self.line(), self.labels());
            if self.eat("=") {
                let (start, mut attribute) = (self.at, Attribute { name, ..Attribute::default() });
                self.expression(&mut attribute, true);
                attribute.written = self.text[start..self.at].trim().to_owned();
                body.attributes.push(attribute);
            } else if self.eat("{") {
                body.blocks.push(Block { kind: name, labels, line, body: self.nested(Self::body) });
            }
        }
    }

    fn labels(&mut self) -> Vec<String> {
        let label = || {
            self.skip_blanks();
            if self.eat("\"") {
                return Some(self.quoted(&mut Attribute::default()));
            }
            Some(self.word().to_owned()).filter(|word| !word.is_empty())
        };
        std::iter::from_fn(label).collect()
    }

    /// Stops before a bracket that closes what is around it.
    fn expression(&mut self, found: &mut Attribute, ends_with_line: bool) {
        let (mut open, mut reads_file) = (0_usize, false);
        loop {
            self.skip_blanks();
            let word = self.word();
            if !word.is_empty() {
                reads_file =
                    (word.starts_with("file") || word == "templatefile") && self.rest().starts_with('(');
                continue;
            }
            if open == 0 && (self.rest().starts_with('}') || ends_with_line && self.rest().starts_with('\n'))
            {
                return;
            }
            match self.next() {
                None => return,
                Some('(' | '[' | '{') => open += 1,
                Some(')' | ']' | '}') => open = open.saturating_sub(1),
                Some('<') if self.eat("<") => found.literals.push(self.heredoc()),
                Some('"') => {
                    let literal = self.quoted(found);
                    found.paths.extend(std::mem::take(&mut reads_file).then(|| literal.clone()));
                    found.literals.push(literal);
                }
                Some(_) => {}
            }
        }
    }

    fn quoted(&mut self, found: &mut Attribute) -> String {
        let mut literal = String::new();
        loop {
            let start = self.at;
            if self.eat("$${") || self.eat("%%{") {
                literal.push_str(&self.text[start + 1..self.at]);
            } else if self.eat("${") || self.eat("%{") {
                self.nested(|reader| reader.expression(found, false));
                literal.push_str(&self.text[start..self.at]);
            } else {
                literal.push(match self.next() {
                    None | Some('"' | '\n') => return literal,
                    Some('\\') => match self.next().unwrap_or_default() {
                        'n' => '\n',
                        'r' => '\r',
                        't' => '\t',
                        other => other,
                    },
                    Some(other) => other,
                });
            }
        }
    }

    fn heredoc(&mut self) -> String {
        let (end, start) = (self.word().trim_start_matches('-'), self.at);
        loop {
            let before = self.at;
            let more = self.next().is_some();
            if self.take_while(|character| character != '\n').trim() == end || !more {
                return self.text[start..before].trim().to_owned();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(body: &Body) -> String {
        let attributes =
            body.attributes.iter().map(|it| format!("{}{:?}{:?}", it.name, it.literals, it.paths));
        let blocks = body
            .blocks
            .iter()
            .map(|it| format!("{}:{} {} {{{}}}", it.kind, it.line, it.labels.join("."), shown(&it.body)));
        attributes.chain(blocks).collect::<Vec<_>>().join(" ").replace("[]", "").replace('"', "'")
    }

    #[test]
    fn blocks_are_found_behind_comments_texts_and_heredocs() {
        for (text, expected) in [
            ("module m { source = \"../m\" }", "module:1 m {source['../m']}"),
            ("# a {\r\n/* b {\r\n*/ variable \"é\" {\r\n}", "variable:3 é {}"),
            ("a = \"}${f(\"{\")}\" # \"\nb {}", "a['{', '}${f(\\'{\\')}'] b:2  {}"),
            ("a = <<-E\r\n x {\r\n E\r\nb {}", "a['x {'] b:4  {}"),
            ("a = [\n\"http://x\",\n{b = 1 < 2}]\nc = \"$${\"", "a['http://x'] c['${']"),
            ("a = templatefile(\n\"t\", {b = \"c\"})", "a['t', 'c']['t']"),
            ("a { b \"c\" { d = \"", "a:1  {b:1 c {d['']}}"),
        ] {
            assert_eq!(shown(&Body::of_hcl(text)), expected, "{text}");
        }
    }

    #[test]
    fn nesting_has_a_limit() {
        assert_eq!(Body::of_hcl(&"a {".repeat(100_000)).blocks.len(), 1);
        assert_eq!(Body::of_hcl(&format!("a = {}", "\"${".repeat(1000))).attributes.len(), 1);
    }

    #[test]
    fn fuzz_hcl() {
        let tokens = "{ } [ ] ( ) = ${ $${ %{ << <<-E \nE\n /* */ // # file( \\u";
        aplomb_fuzz::Fuzzer::new(2000, aplomb_fuzz::files("examples", ".tf")).tokens(tokens).text(|text| {
            let body = Body::of_hcl(text);
            for block in &body.blocks {
                assert!(
                    text.split('\n').nth(block.line - 1).unwrap().contains(&block.kind),
                    "{}",
                    block.line
                );
            }
            assert!(body.all_attributes().iter().all(|attribute| text.contains(&attribute.written)));
            !body.blocks.is_empty()
        });
    }
}

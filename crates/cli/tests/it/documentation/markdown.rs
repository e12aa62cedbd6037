//! As much of Markdown as the manual uses.

use std::fs;
use std::path::PathBuf;

use crate::support::in_repository;

pub struct Page {
    pub path: PathBuf,
    /// All that is outside its blocks.
    pub prose: String,
    pub blocks: Vec<Block>,
}

pub struct Block {
    pub language: String,
    pub text: String,
}

/// The README, then the pages in `docs`.
pub fn manual() -> Vec<Page> {
    let files = in_repository("docs").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let mut paths: Vec<_> = files.filter(|path| path.extension().is_some_and(|it| it == "md")).collect();
    paths.sort();
    [in_repository("README.md")].into_iter().chain(paths).map(Page::read).collect()
}

pub fn code_spans(prose: &str) -> impl Iterator<Item = &str> {
    prose.split('`').skip(1).step_by(2)
}

impl Page {
    pub fn read(path: PathBuf) -> Page {
        let (mut prose, mut blocks, mut open) = (String::new(), Vec::new(), None::<Block>);
        for line in fs::read_to_string(&path).unwrap().split_inclusive('\n') {
            match (line.trim().strip_prefix("```"), &mut open) {
                (Some(_), Some(_)) => blocks.extend(open.take()),
                (Some(language), None) => {
                    open = Some(Block { language: language.into(), text: String::new() })
                }
                (None, Some(block)) => block.text += line,
                (None, None) => prose += line,
            }
        }
        assert!(open.is_none(), "a block in {} does not end", path.display());
        Page { path, prose, blocks }
    }

    pub fn name(&self) -> &str {
        self.path.file_stem().unwrap().to_str().unwrap()
    }

    /// The lines of its `sh` blocks, with their comments. One that ends in a backslash takes in the next.
    pub fn commands(&self) -> Vec<String> {
        let blocks = self.blocks.iter().filter(|block| block.language == "sh");
        let script = blocks.map(|block| block.text.replace("\\\n", " ")).collect::<String>();
        script.lines().filter(|line| !line.trim().is_empty()).map(String::from).collect()
    }

    /// The cells of each row of its tables.
    pub fn rows(&self) -> impl Iterator<Item = Vec<&str>> {
        let rows = self.prose.lines().filter_map(|line| line.strip_prefix('|')?.strip_suffix('|'));
        rows.map(|row| row.split('|').map(str::trim).collect())
    }

    pub fn links(&self) -> Vec<&str> {
        let plain = self.prose.split('`').step_by(2);
        plain.flat_map(|text| text.split("](").skip(1)).filter_map(|rest| rest.split(')').next()).collect()
    }

    /// As GitHub makes them of headings.
    pub fn anchors(&self) -> impl Iterator<Item = String> {
        self.prose.lines().filter(|line| line.starts_with('#')).map(|heading| {
            let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
            words.chars().filter(|it| it.is_alphanumeric() || "-_".contains(*it)).collect()
        })
    }
}

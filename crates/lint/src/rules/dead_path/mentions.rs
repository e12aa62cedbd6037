//! The paths and patterns in `.gitignore`, CI files and shell scripts.

use std::collections::{BTreeSet, HashSet};

use aplomb_pytext::path::{basename, dirname, normalize};

const CI_FOLDERS: [&str; 8] = [
    ".github/",
    ".gitlab-ci",
    ".gitlab/",
    ".circleci/",
    ".forgejo/",
    ".gitea/",
    ".woodpecker",
    ".buildkite/",
];
const CI_NAMES: [&str; 11] = [
    ".drone.yml",
    ".pre-commit-config.yaml",
    ".sops.yaml",
    ".travis.yml",
    "azure-pipelines.yml",
    "bitbucket-pipelines.yml",
    "Jenkinsfile",
    "Justfile",
    "justfile",
    "Makefile",
    "Taskfile.yml",
];
/// The next word is a folder that other paths may start in.
const ENTERING: [&str; 6] = ["cd", "pushd", "working-directory", "-C", "--chdir", "-chdir"];
/// What these name need not be there.
const MAKING: [&str; 5] = ["mkdir", "rm", "touch", "tee", "rmdir"];

pub struct Mention {
    pub line: u32,
    pub written: String,
    /// What it may mean, each as a line of a `.gitignore` at the top of the checkout.
    pub meanings: Vec<String>,
    /// It matches files so that they stay out of Git, and such files were never in it.
    pub excludes: bool,
}

/// `path` starts at the top of the checkout, whose folder is called `project`. `read` gives the file's text.
pub fn of(path: &str, project: &[String], read: impl FnOnce() -> String) -> Vec<Mention> {
    let name = basename(path);
    let is_ci = CI_NAMES.contains(&name)
        || CI_FOLDERS.iter().any(|folder| path.starts_with(folder)) && name.ends_with("ml");
    let is_named_script =
        [".sh", ".bash"].iter().any(|ending| name.trim_end_matches(".j2").ends_with(ending));
    if name == ".gitignore" {
        return of_ignore_file(dirname(path), &read());
    }
    let text = if is_ci || is_named_script || !name.contains('.') { read() } else { String::new() };
    let is_shell = text
        .lines()
        .next()
        .is_some_and(|line| line.starts_with("#!") && line.split(' ').any(|word| word.ends_with("sh")));
    if is_ci || is_named_script || is_shell { of_commands(dirname(path), project, &text) } else { Vec::new() }
}

fn lines(text: &str) -> impl Iterator<Item = (&str, u32)> {
    text.lines().map(str::trim).zip(1..).filter(|(line, _)| !line.is_empty() && !line.starts_with('#'))
}

fn of_ignore_file(folder: &str, text: &str) -> Vec<Mention> {
    let mention = |(line, number): (&str, u32)| {
        let pattern = line.trim_start_matches('!');
        let anywhere = if pattern.trim_end_matches('/').contains('/') { "" } else { "**/" };
        let meaning = format!("/{folder}/{anywhere}{pattern}").replace("//", "/").replace("//", "/");
        Mention { line: number, written: line.to_owned(), meanings: vec![meaning], excludes: pattern == line }
    };
    lines(text).map(mention).collect()
}

fn words(line: &str) -> impl Iterator<Item = &str> {
    let code = line.split(" #").next().unwrap_or_default();
    let words = code.split(|letter: char| letter.is_whitespace() || "\"'`=,;:|()<>&".contains(letter));
    words.map(|word| word.trim_matches(['[', ']'])).filter(|word| !word.is_empty())
}

/// The path in a word that is no address, less any variable or checkout that it starts in.
fn path_in(word: &str, project: &[String]) -> Option<String> {
    let word = word
        .trim_start_matches(['!', '^', '@'])
        .trim_end_matches('$')
        .replace("\\.", ".")
        .replace("/.*", "/*");
    if word.starts_with("//") {
        return None;
    }
    let in_project =
        project.iter().find_map(|name| word.split_once(&format!("/{name}/"))).map(|(_, inside)| inside);
    let path = match word.split_once('/') {
        Some(("" | "~" | "$HOME" | "${HOME}", _)) => in_project?,
        Some((start, rest)) if start.starts_with(['$', '}']) => in_project.unwrap_or(rest),
        _ => &word,
    };
    let has_variable = |part: &str| part.contains(['$', '{', '}', '\\', '%']);
    let parts: Vec<&str> = path.split('/').map(|part| if has_variable(part) { "*" } else { part }).collect();
    let is_placed =
        parts.iter().find(|part| !matches!(**part, "." | "..")).is_some_and(|first| *first != "*");
    Some(parts.join("/"))
        .filter(|path| is_placed && path.contains(char::is_alphanumeric) && !path.starts_with('-'))
}

fn of_commands(folder: &str, project: &[String], text: &str) -> Vec<Mention> {
    let (mut starts, mut made, mut found) =
        (BTreeSet::from([String::new(), folder.to_owned()]), HashSet::new(), Vec::new());
    for (line, number) in lines(text) {
        // What follows `$(dirname "$0")` starts in that folder.
        let line = rejoined(&line.replace(")\"/", ")/").replace(")/", ") $_/"));
        let written = line
            .split_once(" >")
            .map(|(_, after)| after)
            .filter(|after| !after.starts_with(['&', '=']))
            .and_then(|after| words(after).next());
        made.extend(written.map(String::from));
        let (mut last, mut is_making) = ("", false);
        for word in words(&line) {
            let is_folder = ENTERING.contains(&last);
            let is_compared = ["!= ", "== "].iter().any(|sign| line.contains(&format!("{sign}{word}")));
            let path =
                path_in(word, project).filter(|_| (is_folder || word.contains(['/', '.'])) && !is_compared);
            is_making |= MAKING.contains(&word);
            made.extend((is_making || matches!(last, "-o" | "--output")).then(|| word.to_owned()));
            starts.extend(
                path.iter().filter(|_| is_folder).flat_map(|path| [path.clone(), format!("{folder}/{path}")]),
            );
            found.extend(path.map(|path| (number, word.to_owned(), path)));
            last = word;
        }
    }
    let mention = |(line, written, path): (u32, String, String)| {
        let meaning = |start: &String| normalize(&format!("/./{start}/{path}"));
        let written = written.trim_start_matches("$_/").trim_start_matches("}}/").to_owned();
        Mention { line, meanings: starts.iter().map(meaning).collect(), written, excludes: false }
    };
    found.into_iter().filter(|(_, word, _)| !made.contains(word)).map(mention).collect()
}

/// Makes one word of `"$ROOT"/bin`.
fn rejoined(line: &str) -> String {
    let closes_variable = |before: &str| {
        before.rsplit('"').next().is_some_and(|quoted| quoted.starts_with('$') && !quoted.contains(' '))
    };
    let pieces = line.split_inclusive("\"/");
    pieces
        .map(|piece| {
            piece
                .strip_suffix("\"/")
                .filter(|before| closes_variable(before))
                .map_or(piece.to_owned(), |before| format!("{before}/"))
        })
        .collect()
}

use std::io::{self, BufRead};
use std::path::{Path, PathBuf};

use aplomb_protocol::{Data, Fields, Payload, fields};
use aplomb_pytext::{Encoding, Flags, Regex, wildcard};

use crate::files::{Algorithm, Mode, stat_fields};
use crate::host::files::{self, Kind, Stat, umask};
use crate::params::{FromData, text_of};
use crate::{Failure, Host, Module, Part, Plan, Result, choices, params};

pub struct Find;

const SECONDS: [(&str, i64); 5] = [("s", 1), ("m", 60), ("h", 3600), ("d", 86_400), ("w", 604_800)];
const BYTES: [(&str, i64); 5] = [("b", 1), ("k", 1 << 10), ("m", 1 << 20), ("g", 1 << 30), ("t", 1 << 40)];

choices! {
    pub enum FileType { Any = "any", Directory = "directory", File = "file", Link = "link" }
}

choices! {
    pub enum Stamp { Accessed = "atime", Changed = "ctime", Modified = "mtime" }
}

params! {
    pub struct Args {
        /// The folders to search.
        paths ["name", "path"]: Vec<PathBuf>,
        /// Wildcards, of which the base name must match one. The default is every name.
        patterns ["pattern"]: Option<Patterns>,
        /// Wildcards for base names to leave out. A folder that is left out is still searched.
        excludes ["exclude"]: Option<Patterns>,
        /// Read `patterns` and `excludes` as Python regular expressions that match the start of the name.
        use_regex: bool = "false",
        /// What to find.
        file_type: FileType = "file",
        /// Also find names that start with a dot.
        hidden: bool = "false",
        /// Search the folders inside too.
        recurse: bool = "false",
        /// With `recurse`, how many levels to search.
        depth: Option<i64>,
        /// With `recurse`, also search behind links to folders.
        follow: bool = "false",
        /// The least age, or with a minus the greatest: seconds, or a number with `s`, `m`, `h`, `d` or `w`.
        age: Option<String>,
        /// The time that `age` counts from.
        age_stamp: Stamp = "mtime",
        /// The least size of a file, or with a minus the greatest: bytes, or a number with `b`, `k`, `m`, `g` or `t`.
        size: Option<String>,
        /// The permissions to find, as quoted octal or symbolic.
        mode: Option<Data>,
        /// Whether `mode` must be equal. Otherwise one bit in common is enough.
        exact_mode: bool = "true",
        /// A regular expression that must match the start of a line. Only for `file_type: file`.
        contains: Option<String>,
        /// Search for `contains` anywhere in the whole text.
        read_whole_file: bool = "false",
        /// The encoding of the files that `contains` reads, if not UTF-8. A file in another is skipped.
        encoding: Option<String>,
        /// Return each file's `checksum`.
        get_checksum: bool = "false",
        /// The hash for `checksum`.
        checksum_algorithm ["checksum", "checksum_algo"]: Algorithm = "sha1",
        /// Stop at this many matches.
        limit: Option<i64>,
    }
}

/// A list in which empty text is a pattern that matches no name, and not the lack of any.
pub struct Patterns(Vec<String>);

impl FromData for Patterns {
    const KIND: &'static str = "list";

    fn from_data(data: &Data, host: &mut Host) -> std::result::Result<Patterns, String> {
        if data.as_str() == Some("") { Ok(vec![String::new()]) } else { Vec::from_data(data, host) }
            .map(Patterns)
    }
}

/// Far smaller than the fields that it stands for.
struct Match {
    path: PathBuf,
    stat: Stat,
    group: String,
    owner: String,
    /// If it was asked for. It is null if the file could not be read.
    checksum: Option<Data>,
}

impl Match {
    fn describe(&self) -> Data {
        let mut file = stat_fields(&self.path, &self.stat);
        file.extend(fields! { "gr_name" => &self.group, "pw_name" => &self.owner });
        file.extend(self.checksum.clone().map(|checksum| ("checksum".to_owned(), checksum)));
        file.shrink_to_fit();
        Data::Map(file)
    }
}

#[derive(Default)]
pub struct Found {
    files: Vec<Match>,
    examined: usize,
    /// Each path with the reason.
    skipped: Fields,
    reached_limit: bool,
}

impl Module for Find {
    const NAME: &'static str = "find";
    const SUMMARY: &'static str = "Lists the files, folders or links that meet all the given criteria.";
    const PART: Part = Part::READS;

    type Args = Args;
    type State = Found;

    fn observe(args: &Args, _: &Payload, host: &mut Host) -> Result<Found> {
        let mut search = Search {
            args,
            criteria: Criteria::new(args)?,
            found: Found::default(),
            top: Path::new(""),
            above: Vec::new(),
        };
        for path in &args.paths {
            search.top = path;
            match host.stat(path) {
                Ok(Some(stat)) if stat.is_folder() => search.folder(path, &stat, host)?,
                Ok(_) => search.skip(path, format!("'{}' is not a directory", path.display())),
                Err(error) => search.skip(path, error.cause.to_string()),
            }
        }
        Ok(search.found)
    }

    fn plan(_: &Args, found: &Found) -> Result<Plan> {
        let message = match found.skipped.is_empty() {
            false => "Not all paths examined, check warnings for details",
            true if found.reached_limit => "Limit of matches reached",
            true => "All paths examined",
        };
        let warning = |(path, reason)| format!("Skipped '{path}': {}", text_of(reason));
        let fields = fields! {
            "files" => Data::List(found.files.iter().map(Match::describe).collect()),
            "msg" => message,
            "matched" => found.files.len(),
            "examined" => found.examined,
            "skipped_paths" => found.skipped.clone(),
        };
        Ok(Plan { fields, warnings: found.skipped.iter().map(warning).collect(), ..Plan::default() })
    }
}

enum NamePattern<'a> {
    Wildcard(&'a str),
    Regex(Regex),
}

struct Criteria<'a> {
    patterns: Vec<NamePattern<'a>>,
    excludes: Vec<NamePattern<'a>>,
    age: Option<i64>,
    size: Option<i64>,
    mode: Option<Mode>,
    contains: Option<Regex>,
    encoding: Encoding,
    now: f64,
}

impl<'a> Criteria<'a> {
    fn new(args: &'a Args) -> Result<Criteria<'a>> {
        if let Some(limit @ ..=0) = args.limit {
            return Err(Failure::new(format!("limit cannot be {limit} (use None for unlimited)")));
        }
        if let Some(Data::Int(_)) = args.mode {
            return Err(Failure::new("value of mode must be text: quote it"));
        }
        let compile = |patterns: &'a Option<Patterns>| -> Result<Vec<NamePattern>> {
            let compile = |text: &'a String| match args.use_regex {
                true => Ok(NamePattern::Regex(Regex::cached(text, Flags::NONE)?)),
                false => Ok(NamePattern::Wildcard(text)),
            };
            patterns.iter().flat_map(|patterns| &patterns.0).map(compile).collect()
        };
        let mode = args.mode.as_ref().filter(|mode| mode.as_str() != Some(""));
        Ok(Criteria {
            patterns: compile(&args.patterns)?,
            excludes: compile(&args.excludes)?,
            age: args.age.as_ref().map(|text| quantity("age", text, &SECONDS)).transpose()?,
            size: args.size.as_ref().map(|text| quantity("size", text, &BYTES)).transpose()?,
            mode: mode.map(|mode| Mode::parse(mode, umask())).transpose()?,
            contains: args
                .contains
                .as_ref()
                .map(|pattern| Regex::cached(pattern, Flags::NONE))
                .transpose()?,
            encoding: Encoding::named(args.encoding.as_deref().unwrap_or("utf-8"))
                .map_err(|error| Failure::new(error.to_string()))?,
            now: jiff::Timestamp::now().as_microsecond() as f64 / 1e6,
        })
    }

    fn admit_name(&self, args: &Args, name: &str) -> Result<bool> {
        let any_of = |patterns: &[NamePattern]| {
            patterns.iter().try_fold(false, |matched, pattern| -> Result<bool> {
                Ok(matched
                    || match pattern {
                        NamePattern::Wildcard(pattern) => wildcard::matches(pattern, name),
                        NamePattern::Regex(regex) => regex.match_start(name)?.is_some(),
                    })
            })
        };
        Ok((args.hidden || !name.starts_with('.'))
            && (self.patterns.is_empty() || any_of(&self.patterns)?)
            && !any_of(&self.excludes)?)
    }

    fn admit_stat(&self, args: &Args, stat: &Stat) -> bool {
        let is_of_type = match args.file_type {
            FileType::Any => true,
            FileType::Directory => stat.kind == Kind::Folder,
            FileType::File => stat.kind == Kind::File,
            FileType::Link => stat.kind == Kind::Link,
        };
        let stamp = match args.age_stamp {
            Stamp::Accessed => stat.accessed,
            Stamp::Changed => stat.changed,
            Stamp::Modified => stat.modified,
        };
        let mode = self.mode.as_ref().map(|mode| mode.applied_to(0, false));
        is_of_type
            && is_within(self.age, self.now - stamp.as_f64())
            && (stat.kind != Kind::File || is_within(self.size, stat.size as f64))
            && mode.is_none_or(|mode| if args.exact_mode { stat.mode == mode } else { stat.mode & mode != 0 })
    }
}

/// A bound is the least value, or if negative the greatest.
fn is_within(bound: Option<i64>, value: f64) -> bool {
    bound.is_none_or(|bound| if bound < 0 { value <= -(bound as f64) } else { value >= bound as f64 })
}

fn quantity(name: &str, text: &str, units: &[(&str, i64)]) -> Result<i64> {
    let lowered = text.to_lowercase();
    let unit = units.iter().find_map(|(unit, factor)| Some((lowered.strip_suffix(unit)?, *factor)));
    let (number, factor) = unit.unwrap_or((&lowered, 1));
    let invalid = |_| Failure::new(format!("failed to process {name}")).with(name, text);
    Ok(number.parse::<i64>().map_err(invalid)?.saturating_mul(factor))
}

struct Search<'a> {
    args: &'a Args,
    criteria: Criteria<'a>,
    found: Found,
    /// The one of `paths` that is being searched.
    top: &'a Path,
    /// The identities of the folders being searched, against loops of links.
    above: Vec<(u64, u64)>,
}

impl Search<'_> {
    fn skip(&mut self, path: &Path, reason: String) {
        self.found.skipped.insert(path.to_string_lossy().into_owned(), reason.into());
    }

    /// What cannot be looked at is noted and passed over, unless the task's time is up.
    fn attempt<T>(&mut self, path: &Path, result: files::Result<T>) -> Result<Option<T>> {
        match result {
            Err(error) if error.cause.kind() != io::ErrorKind::TimedOut => {
                self.skip(path, error.cause.to_string());
                Ok(None)
            }
            other => Ok(Some(other?)),
        }
    }

    fn folder(&mut self, folder: &Path, stat: &Stat, host: &mut Host) -> Result<()> {
        if self.found.reached_limit || self.above.contains(&stat.identity()) {
            return Ok(());
        }
        let Some(names) = self.attempt(folder, host.list(folder))? else { return Ok(()) };
        self.found.examined += names.len();
        if self.args.depth.is_some_and(|depth| depth != 0 && self.above.len() as i64 >= depth) {
            return Ok(());
        }
        let shown = normalized(folder);
        // As in Ansible: first the files, then the folders, then what is in those.
        let mut folders = Vec::new();
        for name in names {
            host.progress().map_err(Failure::cannot("search", folder))?;
            let path = shown.join(name);
            let Some(own) = self.attempt(&path, host.lstat(&path))?.flatten() else { continue };
            let behind = if own.kind == Kind::Link { host.stat(&path).ok().flatten() } else { Some(own) };
            match behind.filter(Stat::is_folder) {
                Some(behind) => folders.push((path, own, behind)),
                None => self.consider(&path, &own, host)?,
            }
        }
        for (path, own, _) in &folders {
            self.consider(path, own, host)?;
        }
        self.above.push(stat.identity());
        for (path, own, behind) in &folders {
            if self.args.recurse && (own.is_folder() || self.args.follow) {
                self.folder(path, behind, host)?;
            }
        }
        self.above.pop();
        Ok(())
    }

    fn consider(&mut self, path: &Path, stat: &Stat, host: &mut Host) -> Result<()> {
        let args = self.args;
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if self.found.reached_limit
            || !self.criteria.admit_stat(args, stat)
            || !self.criteria.admit_name(args, &name)?
        {
            return Ok(());
        }
        if let Some(regex) = self.criteria.contains.as_ref().filter(|_| args.file_type == FileType::File) {
            let holds = holds(regex, args, self.criteria.encoding, path, host);
            match self.attempt(path, holds)?.transpose()? {
                Some(Finding::Match) => {}
                Some(Finding::Undecodable) => {
                    let encoding = args.encoding.as_deref().unwrap_or("utf-8 (Python default)");
                    let reason =
                        format!("Failed to decode the file '{}' with encoding: {encoding}", path.display());
                    // As in Ansible, it is noted under the folder that the task names.
                    self.skip(self.top, reason);
                    return Ok(());
                }
                Some(Finding::NoMatch) | None => return Ok(()),
            }
        }
        let mut file = Match {
            path: path.to_owned(),
            stat: *stat,
            group: host.group_by_id(stat.gid).unwrap_or_default().name,
            owner: host.user_by_id(stat.uid).unwrap_or_default().name,
            checksum: None,
        };
        if args.get_checksum && stat.kind == Kind::File {
            let checksum = self.attempt(path, args.checksum_algorithm.of_file(path, host))?;
            file.checksum = Some(checksum.into());
        }
        self.found.files.push(file);
        self.found.reached_limit = args.limit == Some(self.found.files.len() as i64);
        Ok(())
    }
}

/// Without `.`, `..` and doubled slashes, and empty for the working folder.
fn normalized(folder: &Path) -> PathBuf {
    match folder.to_str().map(aplomb_pytext::path::normalize) {
        Some(path) if path == "." => PathBuf::new(),
        path => path.map_or_else(|| folder.to_owned(), PathBuf::from),
    }
}

enum Finding {
    Match,
    NoMatch,
    Undecodable,
}

/// The outer error is of reading, and the inner of the pattern.
fn holds(
    regex: &Regex,
    args: &Args,
    encoding: Encoding,
    path: &Path,
    host: &mut Host,
) -> files::Result<Result<Finding>> {
    let search = |bytes: Vec<u8>| -> Result<Finding> {
        let is_valid = !matches!(encoding, Encoding::Utf8 { .. }) || str::from_utf8(&bytes).is_ok();
        let Some(text) = encoding.decode(bytes).ok().filter(|_| is_valid) else {
            return Ok(Finding::Undecodable);
        };
        let text = text.replace("\r\n", "\n");
        let found = match args.read_whole_file {
            true => regex.is_match(&text)?,
            false => text.split_inclusive('\n').try_fold(false, |found, line| -> Result<bool> {
                Ok(found || regex.match_start(line)?.is_some())
            })?,
        };
        Ok(if found { Finding::Match } else { Finding::NoMatch })
    };
    if args.read_whole_file || matches!(encoding, Encoding::Utf16 { .. }) {
        return host.read(path).map(search);
    }
    host.scan(path, |reader| {
        loop {
            let mut line = Vec::new();
            if io::Read::take(&mut *reader, files::MAX_READ_BYTES).read_until(b'\n', &mut line)? == 0 {
                return Ok(Ok(Finding::NoMatch));
            }
            match search(line) {
                Ok(Finding::NoMatch) => {}
                decided => return Ok(decided),
            }
        }
    })
}

#[cfg(test)]
mod tests {
    use crate::files::testing::Scratch;

    #[test]
    fn odd_files_do_not_end_the_search() {
        let scratch = Scratch::after(
            r"mkdir dir; ln -s .. dir/loop; mkfifo pipe; printf '\377\nkey\n' > binary; printf 'key\r\n' > dir/crlf",
        );
        let cases = [
            ("recurse=yes follow=yes", 2),
            ("recurse=yes contains=key$", 1),
            ("contains=key encoding=latin-1", 1),
            ("patterns=", 0),
        ];
        for (args, matched) in cases {
            assert_eq!(
                scratch.run("find", &format!("paths=@ {args}")).fields["matched"],
                matched.into(),
                "{args}"
            );
        }
    }
}

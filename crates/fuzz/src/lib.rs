//! A seeded mutation fuzzer for the tests of the other crates. `docs/testing.md` says how to run it for longer.

mod mutate;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io::Write;
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;
use std::sync::Once;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

/// Of CPU time, for one case.
const SLOW: Duration = Duration::from_secs(10);
/// A case that has not ended by then never will, however busy the machine is.
const ENDLESS: Duration = Duration::from_secs(180);
/// What the program gives its own thread.
const STACK_BYTES: usize = 256 << 20;

/// Where a check panicked, and with what words.
type Fault = (String, String);

thread_local! {
    /// `Some` while this thread checks a case.
    static CAUGHT: RefCell<Option<Fault>> = const { RefCell::new(None) };
}

pub struct Fuzzer {
    cases: u64,
    samples: Vec<Vec<u8>>,
    tokens: Vec<String>,
}

impl Fuzzer {
    /// `cases` is the count unless `APLOMB_FUZZ_CASES` gives another.
    pub fn new(cases: u64, samples: impl IntoIterator<Item = impl Into<Vec<u8>>>) -> Fuzzer {
        let samples: Vec<_> = samples.into_iter().map(Into::into).collect();
        assert!(!samples.is_empty(), "there are no samples");
        Fuzzer { cases: setting("APLOMB_FUZZ_CASES").unwrap_or(cases), samples, tokens: Vec::new() }
    }

    /// Adds pieces of the language, which are given with spaces between them. `␣` stands for a space in one.
    pub fn tokens(mut self, tokens: &str) -> Fuzzer {
        self.tokens.extend(tokens.split(' ').map(|token| token.replace('␣', " ")));
        self
    }

    pub fn text(self, check: impl Fn(&str) -> bool + Sync) {
        self.bytes(|bytes| check(&String::from_utf8_lossy(bytes)));
    }

    /// `check` asserts its properties, and says whether the parser accepted the input.
    pub fn bytes(self, check: impl Fn(&[u8]) -> bool + Sync) {
        let (seed, test) = (setting("APLOMB_FUZZ_SEED").unwrap_or(0), thread::current());
        let (begun, watched) = mpsc::channel();
        let (accepted, faults, time) = thread::scope(|scope| {
            let runner = thread::Builder::new().stack_size(STACK_BYTES);
            let runner = runner.spawn_scoped(scope, || self.run(seed, &check, begun)).unwrap();
            watch(&watched);
            runner.join().unwrap()
        });
        let (name, cases) = (test.name().unwrap_or_default(), self.cases);
        let summary = format!("{name}: seed {seed}, {cases} cases, {accepted} accepted, {time:.1?} of CPU");
        assert!(faults.is_empty(), "{summary}\n{}", faults.join("\n"));
        assert!(accepted > 0, "{summary}: nothing got past the parser");
        if setting("APLOMB_FUZZ_CASES").is_some() {
            tell(&summary);
        }
    }

    /// How many cases were accepted, one short case for each place that fails, and the CPU time.
    fn run(
        &self,
        seed: u64,
        check: &impl Fn(&[u8]) -> bool,
        begun: mpsc::Sender<Vec<u8>>,
    ) -> (u64, Vec<String>, Duration) {
        let attempt = |input: &[u8]| {
            begun.send(input.to_vec()).unwrap();
            caught(|| check(input))
        };
        let (mut random, mut accepted, mut faults) = (mutate::Random(seed), 0, BTreeMap::new());
        for _ in 0..self.cases {
            let (input, start) = (mutate::mutant(&mut random, &self.samples, &self.tokens), cpu_time());
            match attempt(&input) {
                _ if cpu_time() - start > SLOW => _ = faults.insert(shown(&input), "is slow".to_owned()),
                Ok(is_accepted) => accepted += u64::from(is_accepted),
                Err((place, _)) if faults.contains_key(&place) => {}
                Err((place, words)) => {
                    let input = shrunk(input, |input| attempt(input).is_err_and(|(at, _)| at == place));
                    let words = attempt(&input).err().map_or(words, |(_, words)| words);
                    faults.insert(place, format!("{words}\n    for {}", shown(&input)));
                }
            }
        }
        (accepted, faults.iter().map(|(place, words)| format!("{place}: {words}")).collect(), cpu_time())
    }
}

/// The files of the repository under `folder` whose paths have this ending, in a fixed order.
pub fn files(folder: &str, ending: &str) -> Vec<Vec<u8>> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(folder);
    if !path.is_dir() {
        return Vec::from_iter(folder.ends_with(ending).then(|| std::fs::read(path).unwrap()));
    }
    let mut names: Vec<_> = path.read_dir().unwrap().map(|entry| entry.unwrap().file_name()).collect();
    names.sort();
    names.iter().flat_map(|name| files(&format!("{folder}/{}", name.display()), ending)).collect()
}

/// Whether the input has a line of this number, whichever characters end its lines. Its end counts as one more.
pub fn has_line(input: &[u8], line: u32) -> bool {
    let ends = String::from_utf8_lossy(input).matches(['\n', '\r', '\u{85}', '\u{2028}', '\u{2029}']).count();
    (1..=ends + 2).contains(&(line as usize))
}

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| text.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

fn cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap()
}

fn shown(input: &[u8]) -> String {
    str::from_utf8(input)
        .map_or_else(|_| format!("b\"{}\"", input.escape_ascii()), |text| format!("{text:?}"))
}

/// Past the test harness, which holds back what is printed.
fn tell(line: &str) {
    let _ = writeln!(std::io::stderr(), "{line}");
}

/// A thread cannot be stopped, so an endless case ends the program.
fn watch(begun: &mpsc::Receiver<Vec<u8>>) {
    let mut current = Vec::new();
    loop {
        match begun.recv_timeout(ENDLESS) {
            Ok(input) => current = input,
            Err(RecvTimeoutError::Disconnected) => return,
            Err(RecvTimeoutError::Timeout) => {
                tell(&format!("this case does not end: {}", shown(&current)));
                std::process::abort();
            }
        }
    }
}

fn caught(check: impl FnOnce() -> bool) -> Result<bool, Fault> {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            let place = info.location().map(ToString::to_string).unwrap_or_default();
            let words = info.payload_as_str().unwrap_or_default().chars().take(400).collect();
            CAUGHT.with_borrow_mut(|slot| {
                slot.as_mut().map_or_else(|| usual(info), |slot| *slot = (place, words))
            });
        }));
    });
    CAUGHT.set(Some(Fault::default()));
    let result = panic::catch_unwind(AssertUnwindSafe(check));
    let fault = CAUGHT.take().unwrap_or_default();
    result.map_err(|_| fault)
}

/// Leaves out ever smaller pieces for as long as the input still fails.
fn shrunk(mut input: Vec<u8>, fails: impl Fn(&[u8]) -> bool) -> Vec<u8> {
    for size in (0..12).rev().map(|power| 1 << power) {
        let mut at = 0;
        while at + size <= input.len() {
            let shorter = [&input[..at], &input[at + size..]].concat();
            if fails(&shorter) { input = shorter } else { at += size }
        }
    }
    input
}

#[cfg(test)]
mod tests {
    #[test]
    #[should_panic(expected = "for \"!\"")]
    fn a_fault_is_found_and_its_case_made_short() {
        super::Fuzzer::new(100, ["some words"]).tokens("!").text(|text| {
            assert!(!text.contains('!'));
            true
        });
    }
}

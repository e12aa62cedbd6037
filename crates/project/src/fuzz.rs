//! Mutants of the project's files: each is read, or refused with its place.

use std::sync::Arc;

use aplomb_fuzz::{Fuzzer, files, has_line};
use aplomb_template::{Result, Text};

use crate::fixture::{Fixture, vault};
use crate::playbook::{Reader, words};
use crate::{Inventory, Loader, ProjectFile, Settings};

const YAML: &str = "[] {} ~ true [[]] [1] {a:␣1} '' -␣ :␣ , !unsafe␣ !vault␣ '{{␣a␣}}' 1.5 2001-12-14";
const RANGES: &str = "[ ] : [1:3] [a:c] [01:03:2] [:] :22 ::1 [::1] all ungrouped localhost";

/// Writes each mutant to the file `name`, for `read`.
fn fuzz_file<T>(fuzzer: Fuzzer, name: &str, read: impl Fn(&Fixture, &Loader) -> Result<T> + Sync) {
    let fixture = Fixture::new(&[]);
    fuzzer.bytes(|bytes| {
        // Truncating a file makes ext4 flush it.
        std::fs::remove_file(fixture.path(name)).ok();
        std::fs::write(fixture.path(name), bytes).unwrap();
        let Err(error) = read(&fixture, &Loader::new(vault("key"), Arc::default())) else { return true };
        let has_place = error.origin().map(|origin| has_line(bytes, origin.line));
        assert!(has_place.unwrap_or_else(|| error.message().contains(name)), "{}", fixture.describe(&error));
        false
    });
}

fn inventory(fixture: &Fixture, loader: &Loader) -> Result<Inventory> {
    let inventory = Inventory::load(&["hosts".into()], loader, &fixture.environment, &Settings::default())?;
    for host in inventory.hosts().take(100) {
        assert_eq!(inventory.find(inventory.name(host)), Some(host));
    }
    Ok(inventory)
}

#[test]
fn fuzz_ini_inventories() {
    let literals =
        "h[1:3]:22 a=\"[1, {'b': (2.5, None)}]\" c=0x1f d='\\x41' # note\n[g]\nh1\n[g:vars]\ne={'a': -1e3}\n";
    let samples = [files("examples", "/inventory.ini"), vec![literals.into(); 3]].concat();
    let tokens = "= # ; :vars :children ( ) { } , b' r' ''' \\u \\N 1j ansible_group_priority=";
    fuzz_file(Fuzzer::new(1000, samples).tokens(RANGES).tokens(tokens), "hosts", inventory);
}

#[test]
fn fuzz_yaml_inventories() {
    let sample =
        "all:\n  vars: {a: 1}\n  hosts:\n    h[1:3]:22:\n  children:\n    g:\n      hosts: {k: {b: 2}}\n";
    let tokens = "hosts vars children ansible_group_priority";
    fuzz_file(Fuzzer::new(1000, [sample]).tokens(RANGES).tokens(YAML).tokens(tokens), "hosts", inventory);
}

#[test]
fn fuzz_host_patterns() {
    let fixture = Fixture::new(&[("hosts", "[web]\nweb[1:5]\n[db]\ndb1\né\n")]);
    let inventory = inventory(&fixture, &Loader::new(vault("key"), Arc::default())).unwrap();
    let samples = ["web[0:2]:&all,!db", "~(web|db)\\d[-1]", "w*[1:]", "web?:db[0]", "[::1]:22,web[1-3]"];
    Fuzzer::new(2000, samples).tokens(RANGES).tokens("! & ~ * ? , - ( )").text(|pattern| {
        let Ok(mut hosts) = inventory.select(pattern).map(|selection| selection.hosts) else { return false };
        hosts.sort();
        assert!(hosts.windows(2).all(|pair| pair[0] != pair[1]), "a host comes twice");
        true
    });
}

#[test]
fn fuzz_settings() {
    let typed = "[defaults]\nforks = 5\ntimeout: 10 ; note\nroles_path = ~/a:$HOME/b\n  more\n[ssh_connection]\nretries=2\n";
    let samples = [files("tests/cases", "/ansible.cfg"), vec![typed.into(); 3]].concat();
    let keys = Settings::honoured().filter_map(|name| Some(name.split_once('.')?.1));
    let fuzzer = Fuzzer::new(1000, samples).tokens("[ ] = : ; # % ${ } ~ , {{CWD}} [defaults] true");
    fuzz_file(fuzzer.tokens(&Vec::from_iter(keys).join(" ")), "ansible.cfg", |fixture, _| {
        Settings::load(&fixture.environment)
    });
}

#[test]
fn fuzz_project_files() {
    let fuzzer = Fuzzer::new(300, files("examples", "/aplomb.yml")).tokens(YAML).tokens("% d h s 1w");
    fuzz_file(fuzzer, "aplomb.yml", |fixture, _| ProjectFile::find(&fixture.environment.cwd));
}

#[test]
fn fuzz_playbooks() {
    let samples = files("tests/cases", "/play.yml").into_iter().filter(|play| play.len() < 1500);
    let keywords =
        "block rescue action args with_items loop_control import_tasks import_role roles vars tags notify";
    fuzz_file(Fuzzer::new(300, samples).tokens(YAML).tokens(keywords), "play.yml", |fixture, loader| {
        let settings = Settings::default();
        Reader::new(loader, &settings, &|value, _, _| Ok(value.clone())).playbook(&fixture.path("play.yml"))
    });
}

#[test]
fn fuzz_arguments() {
    let samples = [
        "a=1 b=\"two \\\"words\\\"\" c='{{ x | f(\"=\") }}' rest",
        "echo {% if a %}\\\n chdir=/\\x41\\u00e9\nb",
    ];
    Fuzzer::new(5000, samples).tokens("= {{ }} {% %} {# #} \\x \\u \\U \\N{ \\\n creates=").text(|source| {
        let text = Text::untrusted(source, Some(crate::files::line_of(&std::path::Path::new("a").into(), 1)));
        let (first, rest) = words::split_first(&text);
        assert!(source.contains(first.as_str()) && source.ends_with(rest.as_str()));
        let pairs = words::parse_pairs(&text).inspect_err(|error| assert!(error.origin().is_some()));
        for value in pairs.iter().chain([&words::parse_command(&text)]).flat_map(|pairs| pairs.values()) {
            assert!(!value.as_text().unwrap().is_trusted(), "a host's text became a template");
        }
        pairs.is_ok()
    });
}

//! Expected hosts, orders and values are what ansible-core gives for the same sources.

use std::sync::Arc;

use aplomb_template::{Dict, Result, Value, dict};

use super::{HostId, Inventory, literal};
use crate::fixture::{Fixture, sealed, vault};
use crate::settings::Severity;
use crate::{Loader, Settings, combine};

struct Site {
    fixture: Fixture,
    loader: Loader,
    inventory: Inventory,
}

fn load(fixture: &Fixture, sources: &[&str], loader: &Loader, settings: &Settings) -> Result<Inventory> {
    let sources: Vec<String> = sources.iter().map(|source| source.to_string()).collect();
    Inventory::load(&sources, loader, &fixture.environment, settings)
}

impl Site {
    fn with(files: &[(&str, &str)], sources: &[&str], settings: &Settings) -> Site {
        let (fixture, loader) = (Fixture::new(files), Loader::new(vault("key"), Arc::default()));
        let inventory = load(&fixture, sources, &loader, settings).unwrap();
        Site { fixture, loader, inventory }
    }

    /// The first file is the source.
    fn new(files: &[(&str, &str)]) -> Site {
        Site::with(files, &[files[0].0], &Settings::default())
    }

    fn host(&self, name: &str) -> HostId {
        self.inventory.find(name).unwrap()
    }

    fn names(&self, hosts: &[HostId]) -> String {
        hosts.iter().map(|&host| self.inventory.name(host).as_str()).collect::<Vec<_>>().join(" ")
    }

    fn groups(&self) -> String {
        self.inventory.groups().to_string().replace(['\'', ',', '{', '}'], "").replace(": ", "")
    }

    fn merged(&self, host: &str) -> Dict {
        let mut all = Arc::default();
        for layer in self.inventory.variables(self.host(host), &self.loader).unwrap().iter() {
            combine(&mut all, &layer.vars, false);
        }
        Arc::unwrap_or_clone(all)
    }

    /// The host's variables, without those that name its source.
    fn vars(&self, host: &str) -> String {
        let mut vars = self.merged(host);
        vars.retain(|key, _| !key.to_string().starts_with("inventory_"));
        Value::from(vars).to_string()
    }

    fn source(&self, host: &str) -> String {
        let vars = self.merged(host);
        self.fixture.relative(&format!("{} in {}", vars["inventory_file"], vars["inventory_dir"]))
    }
}

#[test]
fn lists_hosts_and_groups_in_order() {
    for (name, text, expected) in [
        ("h", "", "all[] ungrouped[]"),
        ("h", "[g]\r#b\ra\rb\r", "all[a b] ungrouped[] g[a b]"),
        ("h", "\u{feff}[g] # c\r\n;a\r\n  #b\r\n\té\r\n", "all[é] ungrouped[] g[é]"),
        (
            "h",
            "[g]\nw[09:11]\ne[1:6:2]\nf[:1]\ng[1:2][z:A]",
            "all[w09 w10 w11 e1 e3 e5 f0 f1 g1z g1A g2z g2A] ungrouped[] g[w09 w10 w11 e1 e3 e5 f0 f1 g1z g1A g2z g2A]",
        ),
        ("h", "[all]\na\n[ungrouped]\nb\nc\n[g]\nc\nd", "all[a b c d] ungrouped[b a] g[c d]"),
        ("h", "[p:children]\nc # c\n[q]\nb\n[c]\na", "all[b a] ungrouped[] p[a] q[b] c[a]"),
        ("h", "[g:vars]\na=1\n[g:hosts]\nh", "all[h] ungrouped[] g[h]"),
        ("h", "a x=\"k: v\"", "all[a] ungrouped[a]"),
        (
            "h",
            "[z]\nz1\n[p:children]\nc2\nc1\n[p]\np1\n[c1]\nx\n[c2]\ny\n[c2:children]\ngc\n[gc]\nq\nx\n\
             [all:children]\nc1\n[all]\nlate\nz1",
            "all[late z1 x p1 y q] ungrouped[late] z[z1] p[p1 x y q] c1[x] c2[y q x] gc[q x]",
        ),
        ("h.yml", "[g]\na", "all[a] ungrouped[] g[a]"),
        ("h.yml", "---\n", "all[] ungrouped[]"),
        ("h", "# c\ng:\n  hosts:\n    a[1:2]:\n  vars:\ne:", "all[a1 a2] ungrouped[] g[a1 a2] e[]"),
        (
            "h.yml",
            "p: {children: {c: {hosts: a}}}\nall: {children: {d: {hosts: b}}}",
            "all[b a] ungrouped[] p[a] c[a] d[b]",
        ),
        ("h.json", "{\n\t\"g\": {\"hosts\": {\"a\": null}}}", "all[a] ungrouped[] g[a]"),
    ] {
        assert_eq!(Site::new(&[(name, text)]).groups(), expected, "{text:?}");
    }
}

#[test]
fn splits_ports_from_addresses() {
    for (entry, name, vars) in [
        ("w[1:2].x:22", "w2.x", "{'ansible_port': 22}"),
        ("[::1]:2222", "::1", "{'ansible_port': 2222}"),
        ("10.0.0.[1:2]:23", "10.0.0.2", "{'ansible_port': 23}"),
        ("a:22 ansible_port=1", "a", "{'ansible_port': 1}"),
        ("fe80::1", "fe80::1", "{}"),
        ("a/b:22", "a/b:22", "{}"),
        ("h-:22", "h-:22", "{}"),
        ("k:0", "k", "{}"),
        ("b\nb:23", "b", "{}"),
        ("\"a b\" s=\"1\" q=\"'1'\" h=a#b k=2", "a b", "{'s': 1, 'q': '1', 'h': 'a'}"),
    ] {
        assert_eq!(Site::new(&[("h", entry)]).vars(name), vars, "{entry}");
    }
    let site = Site::with(&[], &["a,b:22, c[1:2],[::1]:3,,a"], &Settings::default());
    assert_eq!(site.groups(), "all[a b c[1:2] ::1] ungrouped[a b c[1:2] ::1]");
    assert_eq!(site.vars("::1"), "{'ansible_port': 3}");
}

#[test]
fn evaluates_python_literals() {
    for (text, expected) in [
        (
            "True, None, 1.5, 00, 0x1f, 0o17, 1e3, 1.e2, .5, 1., 01.5",
            "[True, None, 1.5, 0, 31, 15, 1000.0, 100.0, 0.5, 1.0, 1.5]",
        ),
        ("[-1, +1, - 1, 1_0, (1), (), (1,), set(), {1},]", "[-1, 1, -1, 10, 1, [], [1], [], [1]]"),
        ("{'a': (1,2), 3: {}}", "{'a': [1, 2], 3: {}}"),
        (
            r#"["a" 'b', b'x', r'\n', '\x41\d\u00e9\101', """a"b"""]"#,
            r#"['ab', 'x', '\\n', 'A\\déA', 'a"b']"#,
        ),
        (" 1 # c", "1"),
    ] {
        assert_eq!(literal::evaluate(text.into()).repr(), expected, "{text}");
    }
    let deep = "[".repeat(100_000);
    let texts = "|true|yes|0644|1j|...|1.2.3|1+2|--1|1__0|1_|1e|inf|-True|Nonesuch|x # c|'a' ; c|f'a'|'a|{{ x }}|{\"a\": true}";
    for text in texts.split('|').chain([deep.as_str()]) {
        assert_eq!(literal::evaluate(text.into()), text.into(), "{text}");
    }
}

#[test]
fn a_fault_anywhere_is_an_error_at_its_line() {
    let nested: String = (0..101).map(|n| format!("[g{n}:children]\ng{}\n", n + 1)).collect();
    for (name, text, expected) in [
        ("h", "a\nb c\nd", "./h:2: expected `name=value` after the host"),
        ("h", "a\nb x=\"c", "./h:2: "),
        ("h", "a\n\"\"", "./h:2: a host's name cannot be empty"),
        ("h", "a[3:1]", "./h:1: the range `[3:1]` ends before it starts"),
        ("h", "a[01:100]", "./h:1: the range `[01:100]` has leading zeros"),
        ("h", "a[1]", "./h:1: the range `[1]` needs a start and an end"),
        ("h", "a[1:2:0]", "./h:1: the range `[1:2:0]` needs a step"),
        ("h", "a[1:b]", "./h:1: the range `[1:b]` needs two numbers or two letters"),
        ("h", "a[0:99999999999]", "./h:1: an inventory holds at most"),
        ("h", "a[0:9999][0:9999]", "./h:1: an inventory holds at most"),
        ("h", "a\n[web", "./h:2: this `[` is never closed"),
        ("h", "[g h]", "./h:1: a section is written"),
        ("h", "[g:var]", "./h:1: a section holds `vars` or `children`, not `var`; did you mean `vars`?"),
        ("h", "[web]\n[wbe:vars]\na=1", "./h:2: there is no group `wbe`; did you mean `web`?"),
        ("h", "[g:children]\nother", "./h:2: there is no group `other`; declare it"),
        ("h", "[g:children]\nh i", "./h:2: expected the name of one group"),
        ("h", "[g]\n[g:vars]\na", "./h:3: expected `name=value`"),
        ("h", "[all:vars]\nansible_group_priority=x", "./h:2: `ansible_group_priority` must be an integer"),
        ("h", "[a:children]\nb\n[b:children]\na", "./h:4: `a` cannot be a child of `b`"),
        ("h", "[a:children]\na", "./h:2: `a` cannot be a child of `a`"),
        ("h", "[a:children]\nall", "./h:2: `all` cannot be a child of `a`"),
        ("h", &nested, "./h:201: groups are nested more than 100 levels deep"),
        ("h.ini", "g:\n  hosts:", "./h.ini:1: this line looks like YAML"),
        ("h", "g:\n  hosts:\n\ta:", "./h:3: invalid YAML"),
        ("h.yml", "g:\n  hosts: [a]", "./h.yml:2: `hosts` must be a mapping, not a list"),
        (
            "h.yml",
            "g:\n  host:\n    a:",
            "./h.yml:2: a group holds `hosts`, `vars` and `children`, not `host`; did you",
        ),
        ("h.yml", "g:\nk: [a]", "./h.yml:2: the group `k` must be a mapping"),
        ("h.yml", "g:\n  hosts: {1: }", "./h.yml:2: the name of a host must be text"),
        ("h.yml", "g:\n  hosts:\n    a: x", "./h.yml:3: a host's variables must be a mapping"),
        ("h.yml", "g:\n  children:\n    g:", "./h.yml:3: `g` cannot be a child of `g`"),
        ("h.yml", "- a", "./h.yml:1: an inventory must be a mapping"),
        ("h.yml", "---\nplugin: aws_ec2", "./h.yml:2: the inventory plugin `aws_ec2` needs ansible-core"),
        ("h.toml", "", "./h.toml:1: the inventory plugin `toml` needs ansible-core"),
        (
            "s",
            "#!/bin/sh\necho down >&2; exit 3",
            "inventory script ./s: `--list` failed with exit status: 3\ndown",
        ),
        ("s", "#!/bin/sh\n", "inventory script ./s: the answer to `--list`: it is not a JSON object"),
        (
            "s",
            "#!/bin/sh\necho '{\"g\": {\"hosts\": 1}}'",
            "inventory script ./s: group `g`: `hosts` must be a list",
        ),
    ] {
        let fixture = Fixture::new(&[(name, text)]);
        let error = load(&fixture, &[name], &Loader::default(), &Settings::default()).err().expect(text);
        let described = fixture.describe(&error);
        assert!(described.starts_with(expected), "{text:?}: {described}");
    }
}

#[test]
fn a_missing_source_is_an_error_and_none_is_empty() {
    let fixture = Fixture::new(&[("hosts.ini", "a")]);
    let load = |sources: &[&str]| load(&fixture, sources, &Loader::default(), &Settings::default());
    let error = load(&["hosts.ini", "host.ini"]).err().unwrap();
    assert_eq!(fixture.describe(&error), "inventory: ./host.ini does not exist; did you mean `hosts.ini`?");
    assert!(load(&[""]).is_err());
    assert!(load(&[]).unwrap().is_empty());
}

#[test]
fn runs_scripts() {
    let script = r#"#!/bin/sh
if [ "$1" = --host ]; then echo "{\"me\": \"$2\"}"; exit; fi
echo '{"g": ["a:22"], "k": {"hosts": ["c"], "vars": {"v": 1}, "children": ["g", "n"]}, "odd": {"x": 1}}'"#;
    let site = Site::new(&[("s", script)]);
    assert_eq!(site.groups(), "all[c odd a:22] ungrouped[] g[a:22] k[c a:22] n[] odd[odd]");
    assert_eq!(site.vars("a:22"), "{'v': 1, 'me': 'a:22'}");
    assert_eq!(site.vars("odd"), "{'x': 1, 'me': 'odd'}");

    let script = r#"#!/bin/sh
[ "$1" = --list ] && echo slow >&2 &&
echo '{"all": {"children": ["z", "g"]}, "g": ["a"], "z": ["b"], "_meta": {"hostvars": {"a": {"x": 1}, "ghost": {}}}}'"#;
    let site = Site::new(&[("s", script)]);
    assert_eq!(site.groups(), "all[b a] ungrouped[] z[b] g[a]");
    assert_eq!(site.vars("a"), "{'x': 1}");
    assert_eq!(site.fixture.describe(&site.loader.take_warnings()[0]), "./s said: slow");
}

#[test]
fn reads_folders_and_the_variables_beside_them() {
    let mut files = vec![
        ("d/2.ini", "[g]\nb x=2"),
        ("d/1", "[g]\na\nb x=1"),
        ("d/sub/h", "s"),
        ("d/group_vars/g.yml", "v: yml"),
        ("d/group_vars/all/b.yml", "o: b"),
        ("d/group_vars/all/a/z", "o: z\nz: 1"),
        ("d/host_vars/a.json", "{\"j\": 1}"),
        ("d/host_vars/b", ""),
        ("pb/group_vars/all.yml", "v: pb"),
        ("pb/host_vars/b.yml", "x: pb"),
    ];
    let unread = "d/x.md d/x.cfg d/.x d/x~ d/vars_plugins/x d/sub/group_vars/all d/group_vars/g.yaml d/group_vars/all.yml \
                  d/group_vars/all/c.txt d/group_vars/all/d.d/e.yml d/group_vars/all/.f.yml d/group_vars/all/g~";
    files.extend(unread.split(' ').map(|name| (name, "unread: 1")));
    let mut site = Site::with(&files, &["d"], &Settings::default());
    assert_eq!(site.groups(), "all[s a b] ungrouped[s] g[a b]");
    assert_eq!(site.vars("b"), "{'o': 'b', 'z': 1, 'v': 'yml', 'x': 2}");
    site.inventory.set_playbook_dir(&site.fixture.path("pb"), &site.loader).unwrap();
    assert_eq!(site.vars("a"), "{'o': 'b', 'z': 1, 'v': 'yml', 'j': 1}");
    assert_eq!(site.vars("b"), "{'o': 'b', 'z': 1, 'v': 'yml', 'x': 'pb'}");
    assert_eq!(site.vars("s"), "{'o': 'b', 'z': 1, 'v': 'pb'}");
    assert_eq!([site.source("b"), site.source("s")], ["./d/1 in ./d", "./d/sub/h in ./d/sub"]);
}

#[test]
fn orders_groups_by_source_depth_priority_and_name() {
    let files = [
        (
            "i1/h",
            "[p:children]\nc\n[c]\na\n[c:vars]\nz=inline\nd=c\n[p:vars]\nd=p\nn=p\nr=p\n[o]\na\n[o:vars]\nn=o",
        ),
        ("i2/h", "[b]\na\n[b:vars]\nansible_group_priority=10\nr=b\nd=b"),
        ("i1/group_vars/c", "v: i1c"),
        ("i2/group_vars/p", "v: i2p"),
        ("i1/group_vars/all", "z: all\nw: i1"),
        ("i2/group_vars/all", "w: i2"),
    ];
    let site = Site::with(&files, &["i1/h", "i2/h"], &Settings::default());
    assert_eq!(site.vars("a"), "{'n': 'p', 'd': 'c', 'r': 'b', 'z': 'all', 'w': 'i2', 'v': 'i2p'}");
    assert_eq!(site.inventory.group_names(site.host("a")).to_string(), "['b', 'c', 'o', 'p']");
}

#[test]
fn values_in_a_vaulted_inventory_are_secret() {
    for text in ["a token=swordfish", "all: {hosts: {a: {token: swordfish}}}"] {
        let site = Site::new(&[("h", &sealed("key", text))]);
        assert!(site.merged("a")["token"].holds_secret());
        assert_eq!(site.loader.masker().mask("swordfish"), "********");
    }
}

#[test]
fn follows_the_settings() {
    let settings = Settings {
        force_valid_group_names: true,
        merge_hashes: true,
        host_pattern_mismatch: Severity::Error,
        inventory_ignore_patterns: vec!["^old".into()],
        ..Settings::default()
    };
    let hosts = "[p:children]\n1a-b\n[1a-b]\nh d={1:2}\nh d={3:4}";
    let site = Site::with(&[("d/hosts", hosts), ("d/old", "gone")], &["d"], &settings);
    assert_eq!(site.groups(), "all[h] ungrouped[] p[h] _a_b[h]");
    assert_eq!(site.vars("h"), "{'d': {1: 2, 3: 4}}");
    assert!(site.inventory.select("h:nope").is_err());
}

const FLEET: &str = "u\n[web]\nw1\nw2\nw3\n[db]\nd1\nw2\n[web.x]\nwx.e\n[p:children]\ndb\nweb\n[p]\npp\n[empty]\n[u]\nd1\n[v6]\nfe80::1";

#[test]
fn selects_by_pattern() {
    let site = Site::new(&[("h", FLEET)]);
    for (patterns, hosts, unmatched) in [
        (&["all", "*"][..], "u wx.e pp d1 fe80::1 w2 w1 w3", ""),
        (&["p"], "pp d1 w2 w1 w3", ""),
        (&["web:db", "web, db", "web db"], "w1 w2 w3 d1", ""),
        (&["db:&web", "web[1]"], "w2", ""),
        (&["!web"], "u wx.e pp d1 fe80::1", ""),
        (&["&web"], "w2 w1 w3", ""),
        (&["!web:db", "db[0]"], "d1", ""),
        (&["web:!w2:w2"], "w1 w3", ""),
        (&["web[-1]"], "w3", ""),
        (&["web[0:1]", "web[0-1]", "~w[12]", "~w[1:2]"], "w1 w2", ""),
        (&["web[1:]", "web[1:9]", "web: !w1"], "w2 w3", ""),
        (&["web[2:1]", "empty", "empty[0]", "e*", "web:&localhost"], "", ""),
        (&["w*[1:]"], "w2 w3 wx.e w1", ""),
        (&["w*"], "w1 w2 w3 wx.e", ""),
        (&["w?", "web:!empty"], "w1 w2 w3", ""),
        (&["~(web|db)"], "w1 w2 w3 d1 wx.e", ""),
        (&["u", "*[0]", "ungrouped"], "u", ""),
        (&["localhost", "127.0.0.1", "::1"], "localhost", ""),
        (&["fe80::1"], "fe80::1", ""),
        (&["web:!nope"], "w1 w2 w3", "nope"),
        (&["nope", "web:&nope"], "", "nope"),
        (&["~1,local*,w[12],web[:1],w1:22"], "", "~1 local* w[12] web[:1] w1:22"),
    ] {
        for pattern in patterns {
            let selection = site.inventory.select(pattern).unwrap();
            assert_eq!(
                [site.names(&selection.hosts), selection.unmatched.join(" ")],
                [hosts, unmatched],
                "{pattern}"
            );
        }
    }
    for pattern in ["web[5]", "web[-4]", "~(", "all:!", "", " , "] {
        assert!(site.inventory.select(pattern).is_err(), "{pattern}");
    }
}

#[test]
fn every_term_of_a_limit_must_match() {
    let site = Site::new(&[("h", FLEET), ("retry", "\u{feff}w3\r\n\r\nd1"), ("none", "\n")]);
    for (text, expected) in [
        ("w1,@retry", "w1 w3 d1"),
        ("web:!empty:localhost", "w1 w2 w3 localhost"),
        ("", "--limit: the pattern is empty; to run on every host, leave the option out"),
        ("w1,wbe", "--limit: no host or group matches `wbe`; did you mean `web`?"),
        ("all:!typo", "--limit: no host or group matches `typo`"),
        ("w1,empty", "--limit: `empty` has no hosts"),
        ("w1:&db", "--limit: `w1:&db` leaves no host"),
        ("@none,!w1", "--limit: ./none names no host"),
        ("@gone", "--limit: ./gone does not exist"),
    ] {
        let limited = site.inventory.limit(text, &site.fixture.environment);
        assert_eq!(
            limited.map_or_else(|error| site.fixture.describe(&error), |hosts| site.names(&hosts)),
            expected
        );
    }
}

#[test]
fn localhost_is_implicit_unless_it_is_listed() {
    let site =
        Site::new(&[("h", "a\n[all:vars]\nv=1\n[ungrouped:vars]\nu=1"), ("host_vars/localhost", "h: 1")]);
    let localhost = site.inventory.localhost();
    assert!(site.inventory.is_implicit(localhost));
    assert_eq!((site.inventory.len(), site.inventory.hosts().count()), (2, 1));
    assert_eq!(site.vars("::1"), "{'v': 1, 'ansible_connection': 'local', 'h': 1}");
    assert_eq!(site.inventory.group_names(localhost).to_string(), "[]");

    let site = Site::new(&[("h", "a\n127.0.0.1 x=1")]);
    assert_eq!((site.inventory.len(), site.vars("localhost").as_str()), (2, "{'x': 1}"));
}

#[test]
fn tasks_add_hosts_and_groups() {
    let mut site = Site::new(&[("h", "a\nz"), ("group_vars/g", "v: g"), ("group_vars/pp", "w: pp")]);
    let names = |name: &str| [name.to_owned()];
    assert!(site.inventory.add_host("n", &[], dict! { "x" => 1 }).unwrap());
    assert!(!site.inventory.add_host("n", &[], dict! { "x" => 1 }).unwrap());
    assert_eq!([site.groups(), site.vars("n")], ["all[n a z] ungrouped[a z n]", "{'x': 1}"]);
    for (host, group) in [("n", "g"), ("m", "g"), ("a", "k")] {
        assert!(site.inventory.add_host(host, &names(group), Dict::default()).unwrap());
    }
    let localhost = site.inventory.localhost();
    assert!(site.inventory.add_to_group(localhost, "gb", &names("pp")).unwrap());
    assert!(!site.inventory.add_to_group(localhost, "gb", &names("pp")).unwrap());
    assert_eq!(site.groups(), "all[n m z a] ungrouped[z] g[n m] k[a] gb[localhost] pp[localhost]");
    assert_eq!([site.vars("n"), site.vars("m")], ["{'v': 'g', 'x': 1}", "{'v': 'g'}"]);

    assert!(site.inventory.add_to_group(site.host("m"), "g", &names("pp")).unwrap());
    assert_eq!(site.vars("n"), "{'w': 'pp', 'v': 'g', 'x': 1}");
    assert!(site.inventory.add_to_group(localhost, "pp", &names("gb")).is_err());
}

#[test]
fn ranges_cannot_list_the_same_hosts_without_end() {
    let mut inventory = Site::new(&[("hosts", "h[1:3]")]).inventory;
    inventory.expanded += super::edit::MAX_LISTINGS - 6;
    let mut list =
        || inventory.add_entry(&"h[1:3]".into(), super::GroupId::ALL, &Arc::default(), &Arc::default());
    list().unwrap();
    assert!(list().unwrap_err().message().contains("more than 5000000 times"));
}

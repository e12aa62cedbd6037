use aplomb_protocol::{Data, Outcome, Remark, Request, Resource, ResourceKind, State, Status};

use super::*;
use crate::files::testing::{Scratch, message};
use crate::host::testing::Listener;

const TREE: &str =
    "umask 022; mkdir d d/e; printf 'k=1\\nx\\n' > a; echo b > d/a; ln -s d l; ln -s a m; ln -s z n";

/// Requests in one scratch folder, with a new `Host` for each.
struct Session {
    scratch: Scratch,
    pretence: Pretence,
    pretends: bool,
}

impl Session {
    fn new(pretends: bool) -> Session {
        Session { scratch: Scratch::after(TREE), pretence: Pretence::default(), pretends }
    }

    fn host<T>(&self, content: &str, work: impl FnOnce(&mut Host) -> T) -> T {
        let mut listener = Listener { content: content.into(), ..Listener::default() };
        work(&mut Host::in_session(&mut listener, self.pretence.clone()))
    }

    /// A task is a module's name and its words. `put TEXT` is a copy of that text.
    fn request<'t>(&self, task: &'t str) -> (Request, &'t str) {
        let (module, words) = task.split_once(' ').unwrap();
        let content = words.split(' ').next().unwrap();
        let request = match module {
            "put" => self.scratch.copy_request(content, words),
            _ => self.scratch.request(module, words),
        };
        (Request { check: self.pretends, pretend: self.pretends, ..request }, content)
    }

    fn execute(&self, request: &Request, content: &str) -> Outcome {
        self.host(content, |host| crate::find(&request.module).unwrap().execute(request, host))
    }

    fn run(&self, task: &str) -> Outcome {
        let (request, content) = self.request(task);
        self.execute(&request, content)
    }

    fn observe(&self, task: &str) -> Option<Outcome> {
        let request = self.request(task).0;
        self.host("", |host| crate::find(&request.module).unwrap().observe(&request, host))
    }

    fn masked(&self, text: String) -> String {
        text.replace(self.scratch.path("").to_str().unwrap().trim_end_matches('/'), "@")
    }

    /// Every path with its state.
    fn survey(&self, pretended: bool) -> String {
        let mut found: BTreeMap<PathBuf, State> = BTreeMap::new();
        self.host("", |host| {
            let mut paths = vec![self.scratch.path(".").components().collect::<PathBuf>()];
            while let Some(path) = paths.pop() {
                let resource = Resource::new(ResourceKind::File, path.to_str().unwrap());
                let state =
                    if pretended { host.pretended_snapshot(&resource) } else { host.snapshot(&resource) };
                if state.as_ref().unwrap()["type"] == "directory" {
                    let names = host.viewing(pretended, |host| host.list(&path)).unwrap();
                    paths.extend(names.iter().map(|name| path.join(name)));
                }
                found.insert(path, state.unwrap());
            }
        });
        self.masked(format!("{found:#?}"))
    }

    /// Each claim as `resource wants`, with `!` if it differs, and then the remarks. Digests are left out.
    fn claims(&self, outcome: &Outcome) -> String {
        let claims = outcome.claims.iter().map(|claim| {
            let wants = claim.wants.iter().map(|(name, value)| match name.as_str() {
                "content" | "text" | "password" => format!(" {name}"),
                _ => format!(" {name}={value}"),
            });
            format!("{}{}{}", if claim.differs { "!" } else { "" }, claim.resource, wants.collect::<String>())
        });
        let remarks = outcome.remarks.iter().map(|remark| format!("{remark:?}"));
        self.masked(claims.chain(remarks).collect::<Vec<_>>().join("; "))
    }
}

#[test]
fn claims() {
    let cases = [
        ("put b dest=@/l/./c mode=u=rw,go=r", "!file:@/d/c content mode=0644 type=file"),
        ("put b dest=@/m follow=yes mode=u+x", "!file:@/a content mode=u+x type=file"),
        ("put b dest=@/a force=no mode=0600", "file:@/a type=file"),
        ("copy src=@/d/a dest=@/p/q/ remote_src=yes", "!file:@/p/q/a content type=file"),
        (
            "copy src=@/d/ dest=@/d remote_src=yes",
            "file:@/d type=directory; file:@/d/a content type=file; file:@/d/e type=directory",
        ),
        ("copy src=@/d dest=@/p remote_src=yes force=no", "!file:@/p/d type=directory"),
        ("file path=@/p/q state=directory mode=u=rwX,go=", "!file:@/p/q mode=0700 type=directory"),
        ("file path=@/d recurse=yes mode=0755", "!file:@/d mode=0755"),
        ("file path=@/l/ state=directory", "file:@/d type=directory"),
        ("file path=@/z state=absent", "file:@/z type=absent"),
        ("file path=@/m state=touch mode=644", "file:@/a mode=0644 type=file; Action(\"touch\")"),
        ("file path=@/m state=link src=a mode=0600", "file:@/m target=a type=link; !file:@/a mode=0600"),
        ("file path=@/h state=hard src=@/a", "!file:@/h same_as=@/a type=file"),
        ("lineinfile path=@/m regexp=^#?k= line=k=1", "line:@/a#^#?k= lines=1 state=present text"),
        (
            "lineinfile path=@/a line=x mode=0600",
            "line:@/a#x lines=1 state=present text; !file:@/a mode=0600",
        ),
        ("lineinfile path=@/a line=x state=absent mode=0644", "!line:@/a#x state=absent; file:@/a mode=0644"),
        ("lineinfile path=@/p/#% line=x create=yes", "!line:@/p/%23%25#x lines=1 state=present text"),
        ("blockinfile path=@/a block=x marker=<{mark}>", "!line:@/a#<BEGIN> lines=3 state=present text"),
        ("replace path=@/a regexp=y replace=z after=k", "line:@/a#y after k state=present text"),
        ("group name=root gid=0", "group:root gid=0 state=present"),
        (
            "user name=aplomb-none groups=root append=yes password=*  expires=-1",
            "!user:aplomb-none expires=none groups.root=member password state=present",
        ),
        ("user name=aplomb-none state=absent uid=7", "user:aplomb-none state=absent"),
        ("command cmd=true", "NotCompared(\"a command has no state to compare\")"),
        ("command cmd=true creates=@/z", "CommandDue"),
        ("command cmd=true creates=@/a", ""),
        ("tempfile path=@", ""),
        ("stat path=@/a", ""),
    ];
    for (task, expected) in cases {
        let session = Session::new(true);
        let before = session.survey(false);
        let observed = session.observe(task);
        assert_eq!(session.pretence.version(), 0, "{task}");
        let outcome = session.run(task);
        assert_eq!(session.claims(&outcome), expected, "{task}: {}", message(&outcome));
        assert_eq!(outcome.changed, expected.contains('!'), "{task}");
        assert_eq!(observed.is_none(), outcome.wrote, "{task}");
        assert_eq!(session.survey(false), before, "{task}");
        for difference in &outcome.differences {
            assert!(
                outcome.claims.iter().any(|claim| claim.differs && claim.resource == difference.resource)
            );
        }
    }
}

#[test]
fn a_line_has_a_short_name_that_keeps_secrets() {
    let session = Session::new(true);
    let name = |line: &str, secret| {
        let request =
            Request { secret, ..session.request(&format!("lineinfile path=@/a#b create=yes line={line}")).0 };
        let resource = session.execute(&request, "").claims.remove(0).resource;
        assert_eq!(resource.path().as_deref(), session.scratch.path("a#b").to_str());
        resource.name.split_once('#').unwrap().1.to_owned()
    };
    let long = "é".repeat(500);
    assert_eq!(name(&long, false).chars().count(), 67);
    assert_ne!(name(&long, false), name(&format!("{long}x"), false));
    assert!(!name("hunter", true).contains("hunt"));
    assert_ne!(name("hunter", true), name("hunted", true));
}

#[test]
fn later_requests_see_earlier_ones() {
    let cases: [(&[&str], &str, Data); 7] = [
        (
            &["put one dest=@/c", "lineinfile path=@/c line=two", "slurp src=@/c armor=no"],
            "content",
            "one\ntwo\n".into(),
        ),
        (
            &["file path=@/p/q state=directory", "put b dest=@/p/q/c", "find paths=@/p recurse=yes"],
            "matched",
            1.into(),
        ),
        (
            &["file path=@/d state=absent", "file path=@/d state=directory", "find paths=@/l/"],
            "matched",
            0.into(),
        ),
        (
            &["put b dest=@/d/new", "command cmd=true creates=@/l/n*w"],
            "stdout",
            "skipped, since @/l/n*w exists".into(),
        ),
        (
            &["user name=aplomb-none", "file path=@/a owner=aplomb-none group=aplomb-none"],
            "owner",
            "aplomb-none".into(),
        ),
        (
            &["group name=aplomb-none", "user name=aplomb-nil groups=aplomb-none"],
            "groups",
            "aplomb-none".into(),
        ),
        (&["user name=aplomb-none home=@/h", "file path=@/h"], "owner", "aplomb-none".into()),
    ];
    for (tasks, field, expected) in cases {
        let session = Session::new(true);
        let last = tasks.iter().map(|task| session.run(task)).collect::<Vec<_>>().pop().unwrap();
        let found = session.masked(format!("{:?}", last.fields.get(field)));
        assert_eq!(found, format!("{:?}", Some(expected)), "{tasks:?}: {}", message(&last));
        assert!(!session.run(tasks[tasks.len() - 1]).changed, "{tasks:?}");
    }
}

#[test]
fn a_request_that_does_not_pretend_sees_the_real_host() {
    let session = Session::new(true);
    let made = session.run("tempfile path=@").fields["path"].as_str().unwrap().to_owned();
    let request = session.request(&format!("slurp src={made}")).0;
    assert_eq!(session.execute(&request, "").status, Status::Ok);
    assert_eq!(session.execute(&Request { pretend: false, ..request }, "").status, Status::Failed);
}

#[test]
fn what_a_due_command_may_bring_is_not_compared() {
    let cases = [
        ("lineinfile path=@/z line=x", Status::Skipped),
        ("put b dest=@/z/c", Status::Skipped),
        ("file path=@/z mode=0600", Status::Skipped),
        ("file path=@/a owner=aplomb-none", Status::Skipped),
        ("user name=aplomb-none group=aplomb-none", Status::Skipped),
        ("slurp src=@/z", Status::Skipped),
        ("lineinfile path=@/d line=x", Status::Failed),
    ];
    for (task, expected) in cases {
        let session = Session::new(true);
        assert_eq!(session.run(task).status, Status::Failed, "{task}");
        session.run("command cmd=true creates=@/z");
        let outcome = session.run(task);
        assert_eq!(outcome.status, expected, "{task}");
        assert_eq!(
            matches!(outcome.remarks[..], [Remark::NotCompared(_)]),
            expected == Status::Skipped,
            "{task}"
        );
    }
}

#[test]
fn large_content_is_compared_and_not_edited() {
    let session = Session::new(true);
    let request = session.request(&format!("put {} dest=@/big", "x".repeat(MAX_FILE_BYTES as usize + 1))).0;
    assert!(session.execute(&request, "never asked for").changed);
    let again = session.execute(&request, "");
    assert_eq!((again.status, again.changed), (Status::Ok, false));
    assert!(matches!(session.run("lineinfile path=@/big line=x").remarks[..], [Remark::NotCompared(_)]));
}

fn pass(from: &Session, sender: &mut Peer, to: &Session, receiver: &mut Peer) {
    from.host("", |host| sender.tell(host, |fact| to.host("", |host| receiver.hear(fact, host)))).unwrap();
}

#[test]
fn a_stranger_hears_only_what_it_could_read() {
    let (parent, child) = (Session::new(true), Session::new(true));
    let open = std::os::unix::fs::PermissionsExt::from_mode(0o755);
    std::fs::set_permissions(parent.scratch.path(""), open).unwrap();
    let cases = [
        ("put b dest=@/c mode=0644", "c", true),
        ("put b dest=@/f mode=0640", "f", false),
        ("put b dest=@/p/ mode=0644 directory_mode=0700", "p", false),
        ("lineinfile path=@/d/e/g create=yes line=x mode=0644", "d/e/g", false),
    ];
    parent.run("file path=@/d/e mode=0700");
    for (task, name, is_heard) in cases {
        parent.run(task);
        pass(&parent, &mut Peer::stranger(), &child, &mut Peer::trusted());
        let content = child.host("", |host| host.pretended_content(&parent.scratch.path(name)));
        assert_eq!(content.is_some(), is_heard, "{task}");
    }
}

#[test]
fn a_child_is_believed_only_in_what_it_could_change() {
    let child = Session::new(true);
    for task in
        ["file path=@/a mode=0666", "put b dest=@/c", "file path=@/d state=absent", "group name=aplomb-none"]
    {
        child.run(task);
    }
    for (mut peer, is_believed) in [(Peer::stranger(), false), (Peer::trusted(), true)] {
        let parent = Session::new(true);
        pass(&child, &mut Peer::trusted(), &parent, &mut peer);
        let names = ["a", "c", "d"].map(|name| child.scratch.path(name).to_str().unwrap().to_owned());
        let files = names.map(|name| Resource::new(ResourceKind::File, name));
        for resource in files.into_iter().chain([Resource::new(ResourceKind::Group, "aplomb-none")]) {
            let has_moved =
                parent.host("", |host| host.pretended_snapshot(&resource) != host.snapshot(&resource));
            assert_eq!(has_moved, is_believed, "{resource}");
        }
    }
}

/// Fills each `{a|b}` of a template with one of its choices, and each `PATH` with a path.
/// No link leads up, so no path leaves the scratch folder.
fn random_task(seed: &mut u64) -> String {
    const PATHS: &str = "{@/a|@/a|@/c|@/d|@/d/a|@/d/e|@/d/e/f|@/l|@/l/a|@/l/c|@/m|@/n|@/z|@/z/a|@/d/../c}";
    const TASKS: &[&str] = &[
        "put {one|k=2|x} dest=PATH {|mode=0600|mode=u+x} {||force=no|follow=yes}",
        "copy remote_src=yes src=PATH dest=PATH{||/} {|mode=preserve}",
        "file path=PATH state={absent|directory|directory|touch|file} {|mode=0750|mode=g+s}",
        "file path=PATH recurse=yes mode={u+rwX,g+w|0700}",
        "file path=PATH state=link src={a|d|z|e/../a|e} {force=yes|force=yes|} {|follow=no}",
        "file path=PATH state=hard src=PATH {|force=yes}",
        "lineinfile path=PATH line=k={1|3} {|regexp=^k=|state=absent} {|create=yes} {|mode=0640}",
        "blockinfile path=PATH block={u|v|} {|create=yes}",
        "replace path=PATH regexp={k|x} replace=y",
        "slurp src=PATH",
    ];
    let mut below = |limit: usize| {
        *seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (*seed >> 33) as usize % limit
    };
    let template = TASKS[below(TASKS.len())].replace("PATH", PATHS);
    let parts = template.split(['{', '}']).map(|part| part.split('|').collect::<Vec<_>>());
    parts.map(|choices| choices[below(choices.len())]).collect()
}

#[test]
fn pretending_gives_what_applying_does() {
    let mut seed = 1;
    for _ in 0..150 {
        let (real, pretended) = (Session::new(false), Session::new(true));
        let replica = Session::new(true);
        let (mut sender, mut receiver) = (Peer::trusted(), Peer::trusted());
        let (before, mut tasks) = (pretended.survey(false), Vec::new());
        for step in 0..12 {
            tasks.push(random_task(&mut seed));
            let [expected, found] = [&real, &pretended].map(|session| {
                let mut outcome = session.run(&tasks[step]);
                if outcome.status == Status::Failed {
                    return "failed".to_owned();
                }
                // The size of a folder is the file system's own affair.
                let size = outcome.fields.shift_remove("size");
                let size = size.filter(|_| outcome.fields.get("state") != Some(&"directory".into()));
                session.masked(format!("{:?} {size:?} {}", outcome.fields, session.claims(&outcome)))
            });
            assert_eq!(found, expected, "{tasks:#?}");
            if step % 4 == 3 {
                pass(&pretended, &mut sender, &replica, &mut receiver);
            }
        }
        let expected = real.survey(false);
        assert_eq!(pretended.survey(true), expected, "{tasks:#?}");
        assert_eq!(pretended.survey(false), before, "{tasks:#?}");
        assert_eq!(Session { pretence: replica.pretence, ..pretended }.survey(true), expected, "{tasks:#?}");
    }
}

#[test]
fn what_one_host_remembers_of_folders_changes_no_result() {
    let mut seed = 7;
    for pretends in [true, false].repeat(50) {
        let tasks =
            std::iter::repeat_with(|| random_task(&mut seed)).filter(|task| !task.starts_with("put "));
        let tasks: Vec<String> = tasks.take(16).collect();
        let (apart, together) = (Session::new(pretends), Session::new(pretends));
        together.host("", |host| {
            for task in &tasks {
                let (request, expected) = (together.request(task).0, apart.run(task));
                let found = crate::find(&request.module).unwrap().execute(&request, host);
                assert_eq!(found.status, expected.status, "{task} in {tasks:#?}");
                assert_eq!(together.claims(&found), apart.claims(&expected), "{task} in {tasks:#?}");
            }
        });
        assert_eq!(together.survey(pretends), apart.survey(pretends), "{tasks:#?}");
    }
}

//! Random changes to a converged host.

use libtest_mimic::Trial;

use super::lab;

pub fn tests() -> Vec<Trial> {
    host_tests![drift_names_exactly_what_changed_and_undo_brings_it_back]
}

const SEED: u64 = 0x5eed;
const ROUNDS: usize = 6;
const FILES: usize = 8;

/// The same size and times, and bytes that are no text.
const CONTENT: &str = "touch -r $f /tmp/time; printf \"\\\\$n\\\\0\\\\377\" | dd of=$f bs=1 seek=$n conv=notrunc; touch -r /tmp/time $f";
const OF_FILES: [&str; 5] = [CONTENT, "chmod 6$((n % 4))0 $f", "chown plain $f", "chgrp plain $f", "rm $f"];
const OF_OTHERS: [(&str, &[&str]); 4] = [
    ("file:/srv/link", &["ln -sfn f$n /srv/link", "rm /srv/link"]),
    ("unit:cron.service", &["systemctl stop cron", "systemctl disable cron"]),
    ("package:demo-versioned", &["dpkg --purge demo-versioned"]),
    ("user:ops", &["usermod -s /bin/dash ops", "userdel ops"]),
];
const SNAPSHOT: &str = "cd /srv; find . -mindepth 1 -printf '%p %m %u %g %l\\n' | sort; find f* -type f | sort | xargs -r sha256sum";

struct Dice(u64);

impl Dice {
    fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % limit
    }
}

fn drift_names_exactly_what_changed_and_undo_brings_it_back() {
    let files = format!(
        "{{copy: {{dest: '/srv/f{{{{ item }}}}', content: '{{{{ item * 40 }}}}', mode: '0644', owner: root, group: root}}, \
         with_sequence: count={FILES}}}"
    );
    let others = [
        "file: {path: /srv/link, src: /etc/motd, state: link}",
        "service: {name: cron, state: started, enabled: true}",
        "apt: {name: demo-versioned}",
        "user: {name: ops, shell: /bin/bash, group: users}",
    ];
    let lab = lab(1, &[&[files.as_str()], &others[..]].concat());
    let files = (1..=FILES).map(|number| (format!("file:/srv/f{number}"), &OF_FILES[..]));
    let targets: Vec<_> = files.chain(OF_OTHERS.map(|(name, changes)| (name.to_owned(), changes))).collect();
    let mut dice = Dice(SEED);
    for _ in 0..ROUNDS {
        // Rounds come faster than systemd lets a service start.
        lab.on("h1", "systemctl reset-failed");
        lab.ok("aplomb apply --overwrite");
        lab.agrees();
        let (mut script, mut expected) = (String::new(), Vec::new());
        for (resource, changes) in &targets {
            if dice.below(2) == 0 {
                let (path, number) = (resource.trim_start_matches("file:"), 1 + dice.below(7));
                script += &format!("f={path} n={number}; {}\n", changes[dice.below(changes.len())]);
                expected.push(format!("edited h1 {resource}"));
            }
        }
        lab.on("h1", &script);
        let changed = lab.on("h1", SNAPSHOT);
        lab.finds(&expected.iter().map(String::as_str).collect::<Vec<_>>());
        lab.ok("aplomb apply --overwrite");
        lab.agrees();
        lab.ok("aplomb undo");
        assert_eq!(lab.on("h1", SNAPSHOT), changed, "after:\n{script}");
    }
}

//! Corners of apt and dpkg in which a comparison with Ansible would not do.

use libtest_mimic::Trial;

use crate::support::Fleet;

pub fn tests() -> Vec<Trial> {
    host_tests![packages_sources_and_keys_count_as_they_do_for_apt]
}

/// `odd.deb` has a zero epoch, which dpkg drops, and spells a field as only a hand would.
const PREPARE: &str = r"cd /srv; mkdir -p odd/DEBIAN
printf 'Package: odd\nVersion: 0:1\nArchitecture: all\nMaintainer: x\nDescription: x\ndepends: dpkg,\n\tdemo-lib\n' >odd/DEBIAN/control
echo 'interest-noawait odd' >odd/DEBIAN/triggers; dpkg-deb --build odd
echo 'deb http://127.0.0.1/a stable main' >/etc/apt/sources.list.d/old+copy.list";

fn packages_sources_and_keys_count_as_they_do_for_apt() {
    let fleet = Fleet::up(1, &[]);
    fleet.on("h1", PREPARE);
    fleet.project.write("one.asc", include_str!("../../../../tests/host-cases/apt-sources/one.asc"));
    let tasks = [
        "apt: {deb: /srv/odd.deb}",
        "{apt: {deb: /srv/odd.deb}, register: it, failed_when: it is changed}",
        "shell: dpkg-trigger --no-await odd && dpkg --no-triggers -i /srv/debs/demo-extra_*",
        "command: grep triggers-pending /var/lib/dpkg/status",
        "{apt: {name: odd}, register: it, failed_when: it is changed}",
        "apt_repository: {repo: deb http://127.0.0.1/a stable main, update_cache: false}",
        "apt_repository: {repo: deb http://127.0.0.1/b stable main, update_cache: false, filename: b+}",
        "deb822_repository: {name: c (new), uris: http://127.0.0.1/c, suites: stable, components: main}",
        "apt_key: {data: \"{{ lookup('file', 'one.asc') }}\"}",
        // As after an upgrade to a release that does not read that keyring.
        "command: rm /usr/bin/apt-key",
        "{apt_key: {id: B486E5E9}, register: it, failed_when: \"'apt-key' not in it.msg\"}",
    ];
    let run = fleet.apply(&tasks, &[]).success();
    run.says("apt ignores /etc/apt/sources.list.d/b+.list")
        .says("apt ignores /etc/apt/sources.list.d/c-(new)");
    let asked = "apt-get update --print-uris | grep -o '127.0.0.1/./dists/stable/InRelease'";
    assert_eq!(fleet.on("h1", asked), "127.0.0.1/a/dists/stable/InRelease");
}

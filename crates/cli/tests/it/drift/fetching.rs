//! The modules that fetch, against a server on the host's own loopback.

use super::lab;
use crate::support::{Fleet, in_repository};

pub fn tests() -> Vec<libtest_mimic::Trial> {
    host_tests![
        downloads_are_compared_without_their_server,
        only_requests_that_read_can_be_probes,
        archives_and_apt_sources_are_compared_and_undone,
        records_spare_a_download,
        checkouts_and_python_packages_are_compared,
    ]
}

const ONE: &str = "2c8b08da5ce60398e1f19af0e5dccc744df274b826abe585eaba68c525434806";

fn serving(tasks: &[&str], script: &str) -> Fleet {
    let lab = lab(1, tasks);
    lab.on("h1", "mkdir /srv/www; cd /srv/www; echo one >one; echo two >two");
    let key = in_repository("tests/host-cases/apt-sources/one.asc");
    std::fs::copy(key, lab.bed().root("h1").join("srv/www/key.asc")).unwrap();
    lab.on("h1", &format!("cd /srv/www\n{script}"));
    lab.on(
        "h1",
        "systemd-run --quiet --unit web python3 -m http.server --bind 127.0.0.1 --directory /srv/www 80
         timeout 30 sh -c \"until ss -Hltn 'sport = 80' | grep -q .; do sleep 0.05; done\"",
    );
    lab
}

fn downloads_are_compared_without_their_server() {
    let pinned =
        format!("get_url: {{url: 'http://localhost/one', dest: /srv/pinned, checksum: 'sha256:{ONE}'}}");
    let loose = "get_url: {url: 'http://localhost/two', dest: /srv/loose, mode: '0600'}";
    let source = "deb822_repository: {name: demo, uris: 'http://localhost', suites: s, signed_by: 'http://localhost/key.asc'}";
    let lab = serving(&[&pinned, loose], "cp one /srv/pinned; install -m 600 two /srv/loose");
    lab.finds(&["unknown h1 file:/srv/loose"]);

    lab.write_play(&[&pinned, loose, source]);
    lab.ok("aplomb apply");
    lab.on("h1", "mv /srv/www /srv/away");
    lab.agrees();
    lab.write_play(&[&pinned, &loose.replace("two", "one"), source]);
    lab.finds(&["pending h1 file:/srv/loose"]);

    lab.write_play(&[&pinned, loose, source]);
    lab.on("h1", "echo edit | tee /srv/pinned /srv/loose /etc/apt/keyrings/demo.asc");
    lab.finds(&[
        "edited h1 file:/srv/pinned",
        "edited h1 file:/srv/loose",
        "edited h1 file:/etc/apt/keyrings/demo.asc",
    ]);
    lab.on("h1", "mv /srv/away /srv/www");
    lab.ok("aplomb apply --overwrite");
    lab.agrees();
    lab.ok("aplomb undo");
    assert_eq!(lab.on("h1", "cat /srv/pinned /srv/loose"), "edit\nedit");
}

fn only_requests_that_read_can_be_probes() {
    let lab = serving(
        &[
            "{name: Read, uri: {url: 'http://localhost/one'}}",
            "{name: Probe, uri: {url: 'http://localhost/two'}, check_mode: false}",
            "{name: Write, uri: {url: 'http://localhost/one', method: POST}, check_mode: false}",
            "{name: Done, uri: {url: 'http://localhost/one', method: POST, creates: /srv}}",
            "{name: Due, uri: {url: 'http://localhost/one', method: POST, removes: /srv}}",
        ],
        "",
    );
    lab.finds(&["unknown h1 Read", "unknown h1 Write", "pending h1 Due"]);
    assert_eq!(["GET /two", "/one"].map(|request| lab.logged("h1", "python3", request)), ["1", "0"]);
}

fn archives_and_apt_sources_are_compared_and_undone() {
    let lab = serving(
        &[
            "file: {path: /srv/app, state: directory}",
            "unarchive: {src: 'http://localhost/app.tgz', dest: /srv/app, remote_src: true}",
            "assemble: {src: /srv/app/parts, dest: /srv/whole}",
            "apt_key: {url: 'http://localhost/key.asc', id: B486E5E9}",
            "apt_repository: {repo: 'deb http://localhost/debs ./', filename: demo, update_cache: false}",
        ],
        "mkdir parts; cp one two parts; ln -s parts/one link; tar -czf app.tgz parts link",
    );
    let listing = "find /srv/app /srv/whole /etc/apt/trusted.gpg /etc/apt/sources.list.d/* /var/tmp/.aplomb* 2>/dev/null || true";
    lab.sh("aplomb drift").ends_with(2).says("/srv/whole");
    assert_eq!(lab.on("h1", listing), "");
    lab.ok("aplomb apply");
    lab.agrees();
    lab.ok("aplomb undo");
    assert_eq!(lab.on("h1", listing), "");

    lab.ok("aplomb apply");
    lab.on(
        "h1",
        "cd /srv; echo ONE >app/parts/one; chmod 600 app/parts/two; ln -sf two app/link; echo edit >>whole
         cd /etc/apt; : >trusted.gpg; sed -i 's/^/#/' sources.list.d/demo.list",
    );
    lab.finds(&[
        "edited h1 file:/srv/app/parts/one",
        "edited h1 file:/srv/app/parts/two",
        "edited h1 file:/srv/app/link",
        "edited h1 file:/srv/whole",
        "edited h1 line:/etc/apt/trusted.gpg",
        "edited h1 line:/etc/apt/sources.list.d/demo.list",
    ]);
    lab.ok("aplomb apply --overwrite");
    lab.agrees();
}

fn records_spare_a_download() {
    let archive = "unarchive: {src: 'http://localhost/app.tgz', dest: /opt, remote_src: true}";
    let key = "apt_key: {url: 'http://localhost/key.asc'}";
    let lab = serving(
        &[archive, key],
        "tar -czf app.tgz one two; tar -czf new.tgz one two key.asc; cp -p one /opt",
    );
    lab.sh("aplomb drift --record").ends_with(2);
    lab.finds(&["pending h1 file:/opt/two", "pending h1 line:/etc/apt/trusted.gpg"]);
    lab.ok("aplomb apply");
    lab.on("h1", "mv /srv/www /srv/away");
    lab.agrees();
    lab.on("h1", "mv /srv/away /srv/www");

    lab.write_play(&[&archive.replace("app.tgz", "new.tgz"), key]);
    lab.finds(&["pending h1 file:/opt/key.asc"]);
    lab.write_play(&[archive, key]);
    lab.on("h1", "echo edit >/opt/two; : >/etc/apt/trusted.gpg");
    lab.finds(&["edited h1 file:/opt/two", "edited h1 line:/etc/apt/trusted.gpg"]);
}

fn checkouts_and_python_packages_are_compared() {
    let lab = serving(
        &[
            "file: {path: /srv/app, state: directory, owner: plain}",
            "{git: {repo: /srv/www/repo, dest: /srv/app, version: main}, become: true, become_user: plain}",
            "pip: {name: demo>=1, extra_args: --no-index -f /srv/www, break_system_packages: true}",
        ],
        "apt-get -qq install git python3-pip >/dev/null
         git init -qb main repo; cp one repo; git -C repo add .
         for name in a b; do git -C repo -c user.name=test -c user.email=root@localhost commit -qm $name --allow-empty; done
         chown -R plain repo; info=demo-1.dist-info; mkdir $info; touch $info/RECORD
         printf 'Metadata-Version: 2.1\\nName: demo\\nVersion: 1\\n' >$info/METADATA
         printf 'Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n' >$info/WHEEL
         python3 -m zipfile -c demo-1-py3-none-any.whl $info",
    );
    lab.finds(&["pending h1 file:/srv/app", "pending h1 checkout:/srv/app", "pending h1 pip:/usr"]);
    lab.ok("aplomb apply");
    lab.on("h1", "mv /srv/www/repo /srv/www/away");
    lab.agrees();
    lab.on("h1", "echo edit >/srv/app/one; rm -r /usr/local/lib/python3*/dist-packages/demo-*");
    lab.finds(&["edited h1 checkout:/srv/app", "edited h1 pip:/usr"]);
    lab.on("h1", "runuser -u plain -- git -C /srv/app reset -q --hard HEAD~");
    lab.finds(&["edited h1 checkout:/srv/app", "edited h1 pip:/usr"]);
    lab.on("h1", "mv /srv/www/away /srv/www/repo");
    lab.ok("aplomb apply");
    lab.agrees();
    lab.sh("aplomb undo").says("checkout:/srv/app");

    lab.write_play(&[
        "{name: Newest, pip: {name: demo, state: latest, extra_args: --no-deps --no-index -f /srv/www}}",
    ]);
    let others = ["action h1 Newest", "orphan h1 checkout:/srv/app", "orphan h1 file:/srv/app"];
    lab.finds(&others);
    lab.on("h1", "cd /srv/www; cp demo-1-py3-none-any.whl demo-2-py3-none-any.whl");
    lab.finds(&[&others[..], &["update-available h1 pip:/usr"]].concat());
}

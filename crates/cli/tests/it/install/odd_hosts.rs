//! Hosts that lack what most have. `connection.rs` has login shells and the places of the cache.

use std::fs;

use libtest_mimic::Trial;

use crate::support::{Fleet, Run};

pub fn tests() -> Vec<Trial> {
    host_tests![
        busybox_alone_will_do,
        a_read_only_home_and_noexec_temporary_folders_will_do,
        a_missing_worker_can_be_supplied,
    ]
}

const PLAY: &str = r#"
- hosts: fleet
  tasks:
  - assert: {that: [ansible_hostname == 'h1', ansible_user_id == 'plain', ansible_memtotal_mb > 0]}
  - copy: {content: "copied\n", dest: /srv/site/copy, mode: "0640", owner: plain, group: plain}
  - template: {src: page.j2, dest: /srv/site/page, validate: grep -q h1 %s}
  - lineinfile: {path: /srv/site/lines, line: added}
  - command: {cmd: touch /srv/site/ran, creates: /srv/site/ran}
  - script: {cmd: mark.sh /srv/site/marked, creates: /srv/site/marked}
"#;

/// Applies, compares and takes back a play as `plain`, in `root`'s `/srv/site`.
fn do_the_main_job(fleet: &Fleet, root: &str) {
    let in_site = |script: &str| fleet.on("h1", &format!("cd {root}/srv/site; {script}"));
    let aplomb = |words: &[&str]| fleet.project.aplomb(&[words, &["-u", "plain"]].concat());
    fleet.on("h1", &format!("rm -rf {root}/srv/site; install -d -o plain {root}/srv/site"));
    in_site("echo first >lines; chown plain: lines");
    fleet.project.write("site.yml", PLAY);
    fleet.project.write("page.j2", "{{ ansible_hostname }}\n");
    fleet.project.write("mark.sh", "#!/bin/sh\necho marked >\"$1\"\n");

    aplomb(&["apply", "site.yml"]).success().says("changed=5");
    assert_eq!(in_site("cat copy page lines ran marked"), "copied\nh1\nfirst\nadded\nmarked");
    aplomb(&["drift", "site.yml"]).success();
    in_site("echo edited >page");
    aplomb(&["drift", "site.yml"]).ends_with(2).says("edited").says("/srv/site/page");
    in_site("echo h1 >page");
    aplomb(&["undo"]).success().says("Everything reversible was restored");
    assert_eq!(in_site("ls; cat lines"), "lines\nmarked\nran\nfirst");
}

fn busybox_alone_will_do() {
    let fleet = Fleet::up(1, &[]);
    // sshd stays outside. A login sees BusyBox, its libraries, and what the kernel gives.
    fleet.on(
        "h1",
        "mkdir /bare; cd /bare; dpkg -x /srv/debs/busybox_*.deb .; rm -rf usr etc
         cp --parents $(ldd bin/busybox | grep -o '/[^ ]*') .; chroot . /bin/busybox --install -s /bin
         mkdir -p dev etc proc srv home/plain; mkdir -m 1777 tmp; chown plain home/plain
         mount --rbind /dev dev; mount --rbind /proc proc
         usermod -s /bin/sh plain; cp /etc/passwd /etc/group etc; test ! -e bin/getent
         printf 'Match User plain\\nChrootDirectory /bare\\n' >>/etc/ssh/sshd_config; systemctl restart ssh",
    );
    do_the_main_job(&fleet, "/bare");
    fleet.on("h1", "test -x /bare/home/plain/.cache/aplomb/worker-*");
}

fn a_read_only_home_and_noexec_temporary_folders_will_do() {
    let fleet = Fleet::up(1, &[]);
    let restrict = |option: &str, folders: &str| {
        let mount = format!("mount --bind $it $it; mount -o remount,bind,{option} $it");
        fleet.on("h1", &format!("for it in {folders}; do {mount}; done"));
    };
    let forget = || fleet.on("h1", "rm -rf /home/plain/.cache /home/plain/.local /var/tmp/aplomb-*");
    restrict("noexec", "/tmp /var/tmp");
    do_the_main_job(&fleet, "");
    forget();
    restrict("ro", "/home");
    do_the_main_job(&fleet, "");
    forget();
    restrict("exec", "/tmp /var/tmp");
    do_the_main_job(&fleet, "");
}

/// The host only claims another architecture, so this machine's worker can stand in for the missing one.
fn a_missing_worker_can_be_supplied() {
    let fleet = Fleet::up(1, &[]);
    let ping = |workers: &str| Run::of(fleet.apply_command(&["ping:"], &[]).env("APLOMB_WORKERS", workers));
    ping("").success();
    fleet.on(
        "h1",
        r#"cat /root/.cache/aplomb/worker-* >/worker; gzip -1k /worker; rm -r /root/.cache; cd /usr/local/bin
           printf '#!/bin/sh\n[ $1 = -m ] && echo s390x || /bin/uname $1\n' >uname; chmod +x uname"#,
    );
    ping("").ends_with(4).says("no worker for Linux on s390x").says("APLOMB_WORKERS=DIR");

    let supply = |file: &str, folder: &str| {
        let name = file.replace("worker", "aplomb-worker-s390x");
        fleet
            .project
            .write(&format!("{folder}/{name}"), fs::read(fleet.bed().root("h1").join(file)).unwrap());
        ping(folder).success();
        fleet.on("h1", "cmp /worker /root/.cache/aplomb/worker-*-s390x; rm -r /root/.cache");
    };
    supply("worker", "plain");
    // As a release sends it. With BusyBox's gzip, which notes that it was the one to unpack.
    fleet.on(
        "h1",
        r#"dpkg -x /srv/debs/busybox_*.deb /opt; cd /usr/local/bin
           printf '#!/bin/sh\necho "$@" >>/gzip.log; exec /opt/bin/busybox gzip "$@"\n' >gzip; chmod +x gzip"#,
    );
    supply("worker.gz", "packed");
    fleet.on("h1", "grep -x -e -dc /gzip.log");
}

//! Key pairs and PAM rules.

use super::lab;

pub fn tests() -> Vec<libtest_mimic::Trial> {
    host_tests![keys_and_rules_are_compared_and_undone]
}

fn keys_and_rules_are_compared_and_undone() {
    let key = "openssh_keypair: {path: /srv/key, type: ed25519}";
    let rule =
        "pamd: {name: cron, type: session, control: required, module_path: pam_limits.so, state: absent}";
    let lab = lab(1, &[key, rule]);
    let original = lab.on("h1", "cat /etc/pam.d/cron");
    lab.finds(&[
        "pending h1 file:/srv/key",
        "pending h1 file:/srv/key.pub",
        "pending h1 line:/etc/pam.d/cron",
    ]);
    let shown = lab.ok("aplomb apply --diff -v");
    assert!(!shown.stdout.contains("PRIVATE KEY"), "{shown}");
    lab.agrees();
    lab.ok("aplomb undo");
    assert_eq!(lab.on("h1", "find /srv -name 'key*'; cat /etc/pam.d/cron"), original);

    lab.ok("aplomb apply");
    lab.write_play(&[&key.replace("}", ", force: true}"), rule]);
    lab.finds(&["action h1 openssh_keypair"]);
    lab.write_play(&[key, rule]);
    lab.on(
        "h1",
        "rm /srv/key*; ssh-keygen -qt ecdsa -N '' -f /srv/key; echo session required pam_limits.so >>/etc/pam.d/cron",
    );
    let edits = ["edited h1 file:/srv/key", "edited h1 file:/srv/key.pub", "edited h1 line:/etc/pam.d/cron"];
    assert!(!lab.finds_with("--diff", &edits).to_string().contains("PRIVATE KEY"));
    lab.sh("aplomb apply").says("--overwrite");
    assert_eq!(lab.on("h1", "ssh-keygen -yf /srv/key | cut -c-5"), "ecdsa");
}

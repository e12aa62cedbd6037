use std::fs;

use libtest_mimic::Trial;
use serde_json::{Value as Json, json};

use super::{Pve, SECRET};
use crate::support::{Run, in_repository, python_tool};

pub fn tests() -> Vec<Trial> {
    tests![
        hosts_and_groups_are_the_real_plugins,
        logins_may_be_vaulted_or_templated,
        a_short_inventory_says_so,
        a_fault_names_its_cause,
        the_servers_text_is_never_rendered,
        other_plugins_go_through_the_bridge,
    ]
}

const LIST: [&str; 4] = ["inventory", "--list", "-i", "lab.proxmox.yml"];

impl Pve {
    fn write_inventory(&self, options: &str) {
        self.project.write("lab.proxmox.yml", format!("plugin: community.proxmox.proxmox\n{options}\n"));
    }

    fn list(&self, options: &str) -> Run {
        self.write_inventory(&format!("validate_certs: false\n{options}"));
        self.aplomb(&LIST)
    }
}

/// Without the wrapping of untrusted text.
fn plain(value: &Json) -> Json {
    match value {
        Json::Array(items) => items.iter().map(plain).collect(),
        Json::Object(fields) => match fields.get("__ansible_unsafe") {
            Some(text) => text.clone(),
            None => fields.iter().map(|(name, value)| (name.clone(), plain(value))).collect(),
        },
        other => other.clone(),
    }
}

fn listed(run: Run) -> Json {
    let mut listed = plain(&serde_json::from_str(&run.success().stdout).unwrap());
    listed["_meta"] = json!({"hostvars": listed["_meta"]["hostvars"]});
    listed
}

fn hosts_and_groups_are_the_real_plugins() {
    let pve = Pve::start();
    pve.project.copy_from(&in_repository("tests/proxmox/inventories"));
    for name in ["plain", "facts", "prefixes", "constructed", "late-facts", "names", "nodes"] {
        let recorded = fs::read(pve.project.path(&format!("{name}.json"))).unwrap();
        let recorded: Json = serde_json::from_slice(&recorded).unwrap();
        let found = listed(pve.aplomb(&["inventory", "--list", "-i", &format!("{name}.proxmox.yml")]));
        for (host, variables) in recorded["_meta"]["hostvars"].as_object().unwrap() {
            assert_eq!(found["_meta"]["hostvars"][host], *variables, "{name}: {host}");
        }
        assert_eq!(found, recorded, "{name}");
    }
}

fn logins_may_be_vaulted_or_templated() {
    let pve = Pve::start();
    let guests = |variables: &[(&str, &str)]| {
        let mut command = pve.command(&LIST);
        command.env("REQUESTS_CA_BUNDLE", "pve.pem").envs(variables.iter().copied());
        listed(Run::of(&mut command))["proxmox_all_lxc"]["hosts"].as_array().unwrap().len()
    };
    pve.seal("secret", SECRET);
    let sealed = fs::read_to_string(pve.project.path("secret")).unwrap().replace('\n', "\n  ");
    pve.write_inventory(&format!("user: audit@pve\ntoken_id: reader\ntoken_secret: !vault |\n  {sealed}"));
    assert_eq!((guests(&[]), pve.other_than_get().len()), (3, 0));

    let file = format!(
        "\u{feff}plugin: community.general.proxmox\r\nurl: {}/\r\nuser: \"{{{{ 'audit' }}}}@pve\"\r\n\
         password: \"{{{{ lookup('ansible.builtin.env', 'WORD') }}}}\"",
        pve.url
    );
    pve.project.write("lab.proxmox.yml", file);
    assert_eq!(guests(&[("WORD", "pass word&=é-7c1d")]), 3);
    assert_eq!(pve.other_than_get(), ["POST /api2/json/access/ticket"]);
}

fn a_short_inventory_says_so() {
    let pve = Pve::start();
    let whole = pve.list("").success().says("lxc/300 (stranded) is left out: its node pve3 is offline");
    assert!(!whole.stderr.contains("may lack guests"), "{whole}");
    for (acl, why, containers) in [
        (json!([["/", "NodeAuditor", 1]]), "lacks VM.Audit on /vms", Json::Null),
        (json!([["/", "NodeAuditor", 1], ["/vms/102", "GuestAuditor", 0]]), "on /vms", json!(["cache"])),
        (
            json!([["/", "PVEAuditor", 1], ["/vms/100", "NoAccess", 1]]),
            "on /vms/100",
            json!(["dns-replica-1", "cache"]),
        ),
    ] {
        pve.change(|cluster| cluster["acl"] = acl);
        let run = pve.list("").says("this inventory may lack guests").says(why);
        assert_eq!(listed(run)["proxmox_all_lxc"]["hosts"], containers);
    }
    pve.project.write("play.yml", "- {hosts: cache, gather_facts: false, tasks: [debug: ]}");
    for command in ["apply", "drift"] {
        pve.aplomb(&[command, "play.yml", "-i", "lab.proxmox.yml", "-c", "local"]).says("may lack guests");
    }
    pve.project.write("aplomb.yml", "guards: [{name: g, hosts: cache, files: /etc/passwd, never: absent}]");
    pve.aplomb(&["guard", "-i", "lab.proxmox.yml", "-c", "local"]).success().says("may lack guests");
    pve.list("cache: true").ends_with(1).says("`cache` is no native option");
}

fn a_fault_names_its_cause() {
    let pve = Pve::start();
    for (options, cause) in [
        ("token_id: another", "gave 401 Authentication failed!"),
        ("url: pve", "the `url` must be like https://HOST:8006"),
        ("url: \"{{ lookup('env', 'UNSET') }}\"", "`url` is empty"),
        ("want_facts: perhaps", "`want_facts` takes true or false"),
        ("qemu_extended_statuses: true", "needs `want_facts`"),
        ("strict: true\ncompose: {a: absent}", "`a` in `compose`, for pve1: 'absent' is undefined"),
        ("strict: true\nfilters: [proxmox_tags]", "a filter, for qemu/203 (early)"),
        ("strict: true\nkeyed_groups: [{key: \"''\"}]", "`key` is empty for web"),
        ("keyed_groups: [{key: proxmox_vmid}]", "`key` must give text, a list or a mapping, not int"),
    ] {
        pve.list(options).ends_with(1).says(cause).says("lab.proxmox.yml:");
    }
    pve.write_inventory("");
    let mut distrusting = pve.command(&LIST);
    Run::of(pve.project.command("openssl").args(
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=other -keyout other.key -out other.pem"
            .split(' '),
    ))
    .success();
    distrusting.envs([
        ("SSL_CERT_FILE", "other.pem"),
        ("PROXMOX_USER", "a@pve"),
        ("PROXMOX_PASSWORD", "unsent"),
    ]);
    Run::of(&mut distrusting).ends_with(1).says("invalid peer certificate");

    let echo = format!("no snapshots for {SECRET}\u{1b}[2J");
    pve.change(|cluster| cluster["broken"] = json!({"/nodes/pve1/lxc/100/snapshot": [500, echo]}));
    let run = pve.list("want_facts: true").says("lxc/100 (dns-prod-1) lacks some facts");
    assert!(!run.stderr.contains('\u{1b}'), "{run}");
    assert_eq!(listed(run)["_meta"]["hostvars"]["dns-prod-1"]["proxmox_fact_gathering_failed"], true);
    pve.change(|cluster| cluster["acl"] = json!([]));
    pve.list("").ends_with(1).says("403 Permission check failed (/, Sys.Audit)").says("PVEAuditor");
}

fn the_servers_text_is_never_rendered() {
    let pve = Pve::start();
    pve.write_inventory(
        "validate_certs: false\nwant_facts: true\ncompose: {note: proxmox_description | trim}",
    );
    let message = "msg='<{{ note }}> <{{ proxmox_description | trim }}>'";
    let run = pve.aplomb(&[
        "run",
        "dns-prod-1",
        "-i",
        "lab.proxmox.yml",
        "-c",
        "local",
        "-m",
        "debug",
        "-a",
        message,
    ]);
    run.success().says("<{{ 7 * 7 }}> <{{ 7 * 7 }}>");
}

fn other_plugins_go_through_the_bridge() {
    let pve = Pve::start();
    pve.project.write("token", SECRET);
    pve.project.write(
        "filter_plugins/own.py",
        "class FilterModule:\n    def filters(self):\n        return {'backwards': lambda text: text[::-1]}\n",
    );
    let compose = "compose: {reversed: proxmox_name | backwards}";
    pve.list(compose).ends_with(1).says("the filter `backwards` in an inventory needs ansible-core");
    pve.write_inventory(&format!(
        "validate_certs: false\nuser: audit@pve\ntoken_id: reader\ntoken_secret: \"{{{{ lookup('file', 'token') }}}}\"\n{compose}"
    ));
    let run = Run::of(pve.command(&LIST).env("APLOMB_PYTHON", python_tool("python")));
    assert_eq!(listed(run)["_meta"]["hostvars"]["web"]["reversed"], "bew");
}

use std::fs;
use std::os::unix::fs::PermissionsExt;

use libtest_mimic::Trial;
use serde_json::{Value as Json, json};

use super::{Pve, SECRET};
use crate::support::Run;

pub fn tests() -> Vec<Trial> {
    tests![
        a_token_that_cannot_see_every_guest_is_never_green,
        guests_need_a_backup_job_and_the_token_must_only_read,
        guests_need_a_stack,
        the_login_comes_from_a_sealed_file_or_the_inventory,
    ]
}

const DRIFT: [&str; 3] = ["drift", "--format", "json"];
const HAND_MADE: &str = "proxmox: {name: lab, ca: pve.pem, no_stack: '*'}";

/// Those about Proxmox, as `KIND REASON ADDRESS`.
fn findings(run: &Run) -> Vec<String> {
    let report: Json = serde_json::from_str(&run.stdout).unwrap_or_else(|_| panic!("{run}"));
    let line =
        |finding: &Json| ["kind", "reason", "address"].map(|key| finding[key].as_str().unwrap()).join(" ");
    let all = report["findings"].as_array().unwrap().iter();
    all.filter(|finding| finding["reason"].as_str().unwrap().starts_with("proxmox-")).map(line).collect()
}

fn a_token_that_cannot_see_every_guest_is_never_green() {
    let pve = Pve::start();
    pve.project.write("aplomb.yml", HAND_MADE);
    pve.aplomb(&["drift"]).success();
    for (acl, why) in [
        (json!([]), "it lacks VM.Audit on /vms"),
        (json!([["/", "NodeAuditor", 1], ["/vms/100", "GuestAuditor", 1]]), "it lacks VM.Audit on /vms"),
        (json!([["/", "PVEAuditor", 0]]), "it lacks VM.Audit on /vms"),
        (json!([["/", "NodeAuditor", 1], ["/vms", "GuestAuditor", 0]]), "does not propagate"),
        (json!([["/", "PVEAuditor", 1], ["/vms/101", "NodeAuditor", 1]]), "on /vms/101"),
        (json!([["/", "PVEAuditor", 1], ["/vms/102", "NoAccess", 1]]), "on /vms/102"),
        (json!([["/", "PVEAuditor", 1], ["/vms/102", "Disjoint", 1]]), "on /vms/102"),
    ] {
        pve.change(|cluster| cluster["acl"] = acl);
        let run = pve.aplomb(&DRIFT).ends_with(3).says(why);
        assert_eq!(findings(&run)[0], "unknown proxmox-hidden Proxmox lab");
    }
    pve.change(|cluster| cluster["acl"] = json!([["/", "PVEAuditor", 1], ["/vms/101", "GuestAuditor", 0]]));
    pve.aplomb(&DRIFT).success();
    for path in [
        "/access/permissions",
        "/cluster/resources",
        "/cluster/backup",
        "/cluster/backup/nightly/included_volumes",
    ] {
        for status in [200, 302, 500] {
            pve.change(|cluster| cluster["broken"] = json!({path: [status, "broken"]}));
            assert_eq!(findings(&pve.aplomb(&DRIFT).ends_with(3)), ["unknown proxmox-unread Proxmox lab"]);
        }
    }
}

fn guests_need_a_backup_job_and_the_token_must_only_read() {
    let pve = Pve::start();
    pve.project.write(
        "aplomb.yml",
        "proxmox: {name: lab, ca: pve.pem, no_stack: '*', ignore: 200, no_backup: 'c*'}",
    );
    pve.change(|cluster| {
        cluster["jobs"] = json!({
            "0af3:1": {"guests": [100, 201]},
            "on": {"guests": [202, 203, 300], "settings": {"enabled": 1}},
            "off": {"guests": [101], "settings": {"enabled": 0}},
            "no-disk": {"guests": [101], "bare": [101]},
        });
        cluster["acl"] = json!([["/", "PVEAuditor", 1], ["/vms/100", "PVEVMUser", 0]]);
    });
    let run = pve.aplomb(&DRIFT).ends_with(2).says("VM.PowerMgmt on /vms/100");
    let expected =
        ["guard proxmox-may-write Proxmox lab", "guard proxmox-no-backup lxc/101 (dns-replica-1) on lab"];
    assert_eq!(findings(&run), expected);
    for format in ["text", "markdown", "junit"] {
        pve.aplomb(&["drift", "--format", format]).ends_with(2).says("lxc/101");
    }
}

fn guests_need_a_stack() {
    let pve = Pve::start();
    // The providers cannot be installed here. A local state is read without them, and the plan fails.
    pve.project.write("tofu", "#!/bin/sh\nexit 1\n");
    fs::set_permissions(pve.project.path("tofu"), fs::Permissions::from_mode(0o755)).unwrap();
    pve.project.write("guests/main.tf", "");
    let stacks = "stacks: [{name: guests, dir: guests, program: ./tofu}]";
    pve.project
        .write("aplomb.yml", format!("{stacks}\nproxmox: {{name: lab, ca: pve.pem, ignore: [off*, 203]}}"));
    let resource = |mode: &str, kind: &str, attributes: Json| json!({"mode": mode, "type": kind, "name": "it", "instances": [{"attributes": attributes}]});
    let resources = [
        resource(
            "managed",
            "proxmox_virtual_environment_container",
            json!({"vm_id": 100, "node_name": "pve1"}),
        ),
        resource("managed", "proxmox_virtual_environment_vm", json!({"vm_id": 200, "node_name": "Pve-2"})),
        resource("managed", "proxmox_lxc", json!({"vmid": 0, "id": "pve3/lxc/300", "target_node": "pve3"})),
        resource("managed", "proxmox_vm_qemu", json!({"vmid": 201})),
        // Another hypervisor's, a data source, and no guest.
        resource("managed", "proxmox_lxc", json!({"vmid": 101, "target_node": "twin"})),
        resource(
            "data",
            "proxmox_virtual_environment_container",
            json!({"vm_id": 102, "node_name": "Pve-2"}),
        ),
        resource("managed", "proxmox_virtual_environment_firewall_rules", json!({"vm_id": 102})),
    ];
    let state = json!({"version": 4, "serial": 1, "lineage": "l", "resources": resources});
    pve.project.write("guests/terraform.tfstate", state.to_string());
    let undeclared = [
        "unmanaged proxmox-no-stack lxc/101 (dns-replica-1) on lab",
        "unmanaged proxmox-no-stack lxc/102 (cache) on lab",
    ];
    assert_eq!(findings(&pve.aplomb(&DRIFT).ends_with(2)), undeclared);
    assert_eq!(findings(&pve.aplomb(&["drift", "--format", "json", "--stack", "guests"])), [""; 0]);

    // A ban that the token cannot read shows only in that a declared guest is missing.
    pve.change(|cluster| {
        cluster["acl"] =
            json!([["/", "PVEAuditor", 1], ["/access", "NoAccess", 1], ["/vms/100", "NoAccess", 1]]);
    });
    pve.aplomb(&DRIFT).says("it lacks VM.Audit on /vms/100");

    pve.change(|cluster| cluster["acl"] = json!([["/", "PVEAuditor", 1]]));
    pve.project.write("guests/terraform.tfstate", "{");
    assert_eq!(findings(&pve.aplomb(&DRIFT).ends_with(3)), ["unknown proxmox-unread Proxmox lab"]);
}

fn the_login_comes_from_a_sealed_file_or_the_inventory() {
    let pve = Pve::start();
    pve.seal("read.env", &format!("PROXMOX_VE_API_TOKEN=audit@pve!reader={SECRET}\n"));
    let inventory =
        "plugin: community.proxmox.proxmox\nvalidate_certs: false\nuser: audit@pve\ntoken_id: reader";
    pve.seal("lab.proxmox.yml", &format!("{inventory}\ntoken_secret: {SECRET}\n"));
    let sealed = format!("{{url: '{}', credentials: read.env, ca: pve.pem, no_stack: '*'}}", pve.url);
    pve.project
        .write("aplomb.yml", format!("proxmox: [{sealed}, {{inventory: lab.proxmox.yml, no_stack: '*'}}]"));
    Run::of(&mut pve.command(&["drift"])).success().says("2 Proxmox");

    pve.project.write("aplomb.yml", HAND_MADE);
    Run::of(&mut pve.command(&["drift"])).ends_with(3).says("PROXMOX_USER");
    assert_eq!(pve.other_than_get(), [""; 0]);
}

//! The audit log's chain, backups and restores.

use std::os::unix::fs::{MetadataExt, chown};

use aplomb_api::AuditEntry;
use serde_json::json;

use crate::reports::{report, send};
use crate::support::{Server, Storage, on_both};

#[test]
fn verify_finds_each_kind_of_tampering() {
    on_both(|server| {
        let storage = &server.storage;
        ["a", "b", "c"].into_iter().for_each(|name| server.add_tenant(name));
        let head = storage.succeed(&["audit", "verify"]).split_whitespace().last().unwrap().to_owned();
        assert!(head.starts_with("4:"), "{head}");
        storage.execute("CREATE TABLE kept AS SELECT * FROM audit");

        let entries: Vec<AuditEntry> =
            serde_json::from_value(server.get(&server.admin, "/api/v1/audit")).unwrap();
        let forged = AuditEntry { actor: "other".into(), ..entries[0].clone() }.hash_after(&entries[1].hash);
        let rewrite = format!(
            "UPDATE audit SET actor = 'other', hash = '{forged}' WHERE number = 4; UPDATE audit_head SET hash = '{forged}'"
        );
        for (tampering, cause) in [
            ("UPDATE audit SET actor = 'other' WHERE number = 2", "entry 2 was changed"),
            ("UPDATE audit SET tenant = NULL WHERE number = 3", "entry 3 was changed"),
            ("DELETE FROM audit WHERE number = 1", "entry 1 is missing"),
            ("DELETE FROM audit WHERE number = 4", "entries after 3 are missing"),
            ("DELETE FROM audit", "it is empty"),
            (&rewrite, "rewritten at or before entry 4"),
        ] {
            storage.execute(tampering);
            let (code, printed) = storage.run(&["audit", "verify", "--since", &head]);
            assert!(code == 2 && printed.contains(cause), "{tampering}: {printed}");
            storage.execute("DELETE FROM audit; INSERT INTO audit SELECT * FROM kept");
        }
    });
    assert_eq!(Storage::sqlite().run(&["audit", "verify"]).0, 1);
}

#[test]
fn a_backup_restores_into_either_database_and_a_damaged_one_into_neither() {
    on_both(|server| {
        server.add_tenant("web");
        server.post(&server.admin, "/api/v1/members", json!({"who": "group:é\"'", "role": "viewer"}));
        let (token, backup) = (server.token("web", "viewer"), server.storage.dump());
        for empty in [Storage::sqlite(), Storage::postgres()] {
            let restore = |text: &str| {
                std::fs::write(empty.scratch().join("backup"), text).unwrap();
                empty.run(&["restore", "backup"])
            };
            for (text, cause) in [
                (&*backup.replace("group:é", "group:e"), "is not as it was saved"),
                (&backup[..backup.rfind("{\"end\"").unwrap()], "its end is missing"),
                (&backup.replacen("\"schema\":", "\"schema\":9", 1), "from a newer release"),
                ("", "not a file that"),
            ] {
                let (code, printed) = restore(text);
                assert!(code == 1 && printed.contains(cause), "{printed}");
            }
            assert_eq!(restore(&backup.replace('\n', "\r\n")).0, 0);
            assert!(restore(&backup).1.contains("not empty"));
            let restored = Server::start(empty, &[]);
            assert_eq!(restored.get(&token, "/api/v1/tenants"), json!([{"name": "web"}]));
            assert_eq!(restored.get(&server.admin, "/api/v1/members")[0]["who"], "group:é\"'");
            restored.storage.succeed(&["audit", "verify"]);
        }
    });
}

#[test]
fn a_backup_replaces_no_other_file_and_a_restore_leaves_all_to_the_folders_owner() {
    let (server, empty) = (Server::start(Storage::sqlite(), &[]), Storage::sqlite());
    let (code, printed) =
        server.storage.run(&["backup", server.storage.data().join("aplomb.db").to_str().unwrap()]);
    assert!(code == 1 && printed.contains("is no backup"), "{printed}");

    std::fs::write(empty.scratch().join("backup"), server.storage.dump()).unwrap();
    std::fs::create_dir(empty.data()).unwrap();
    let user = rustix::process::geteuid();
    let owner = if user.is_root() { 65534 } else { user.as_raw() };
    chown(empty.data(), Some(owner), None).unwrap();
    empty.succeed(&["restore", "backup"]);
    empty.succeed(&["admin-token"]);
    for file in std::fs::read_dir(empty.data()).unwrap().flatten() {
        assert_eq!(file.metadata().unwrap().uid(), owner, "{file:?}");
    }
}

#[test]
fn a_backup_of_the_first_schema_is_restored_and_upgraded() {
    for storage in [Storage::sqlite(), Storage::postgres()] {
        storage
            .succeed(&["restore", concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/format-1-schema-1.backup")]);
        storage.succeed(&["admin-token"]);
        let server = Server::start(storage, &[]);
        let host = || server.get(&server.admin, "/api/v1/tenants/shop/hosts/web1")["standing"].take();
        assert_eq!(host()["projects"], json!(["site"]));
        send(&server, report(&[crate::reports::host("web1", &[])], json!({"project": "base"})));
        assert_eq!(host()["projects"], json!(["base", "site"]));
    }
}

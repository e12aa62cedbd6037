//! Of twin hosts or declared instances, one has its configuration in the repository and another has none.

mod by_name;
mod by_source;

use super::{Checked, Rule};
use crate::repository::Repository;

pub const RULE: Rule = Rule {
    id: "unconfigured-twin",
    summary: "One host or instance has files in the repository, and its twin has none",
    check,
};

fn check(repository: &Repository, checked: &mut Checked) {
    let reported = by_source::check(repository, checked);
    by_name::check(repository, &reported, checked);
}

#[test]
fn cases() {
    let common = "--- hosts.ini\n[dns]\ndns1\ndns2\n[lab]\nash\nelm\noak\n--- site.yml\n- hosts: all";
    let per_host = "- hosts: lab\n  tasks:\n  - copy: {src: 'conf/{{ inventory_hostname }}.yaml', dest: /a}\n    when: found.stat.exists\n--- files/conf/ash.yaml";
    let per_item = "  tasks:\n  - template: {src: '{{ item.name }}.j2', dest: /a}\n    loop: '{{ sites }}'\n--- templates/shop.j2\n--- group_vars/all.yml\n";
    crate::fixture::check(
        &RULE,
        common,
        &[
            ("", ""),
            (
                "--- files/dns1/AdGuardHome.yaml",
                "warning hosts.ini:3: `dns2` has no file in the repository, but its twin `dns1` has files/dns1/AdGuardHome.yaml",
            ),
            ("--- files/dns1/a.yaml\n--- files/adguard-dns2.yaml\n--- files/ash.conf", ""),
            ("--- docs/dns1.md\n--- files/dns10.conf", ""),
            ("--- host_vars/dns2.yml\nzones: [a]", "note hosts.ini:2: `dns1` has no host_vars*"),
            (
                per_host,
                "warning site.yml:4: `conf/{{ inventory_hostname }}.yaml` is there for ash, but not for elm, oak; *conf/elm.yaml*",
            ),
            (&format!("{per_host}\n--- files/conf/elm.yaml\n--- files/conf/oak.yaml"), ""),
            (&per_host.replace("found.stat.exists", "inventory_hostname == 'ash'"), ""),
            (
                &format!("{per_item}sites: [name: shop, name: blog]"),
                "warning site.yml:3: * is there for shop, but not for blog; *blog.j2*",
            ),
            (&format!("{per_item}sites: [name: shop]"), ""),
            (
                "--- group_vars/all.yml\nresolvers:\n  adguard-a: {port: 1}\n  adguard-b: {port: 2}\n--- files/adguard-a.yaml",
                "warning group_vars/all.yml:3: `adguard-b` has no file*",
            ),
        ],
    );
}

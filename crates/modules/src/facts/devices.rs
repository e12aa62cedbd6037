//! Block devices, from `/sys/block` and the links under `/dev/disk`.

use std::collections::BTreeMap;

use aplomb_protocol::{Data, Fields, fields};

use super::Folder;

/// The unit of every size in `/sys/block`, whatever the device's own.
const SECTOR: u64 = 512;

/// For each kind of link, each device's other names.
pub struct Links([(&'static str, BTreeMap<String, Vec<String>>); 5]);

impl Links {
    pub fn read(root: &Folder) -> Links {
        let by = |kind: &str| {
            let folder = root.folder(&format!("/dev/disk/by-{kind}"));
            grouped(folder.names().into_iter().filter_map(|name| Some((folder.link_name(&name)?, name))))
        };
        let block = root.folder("/sys/block");
        let stacked = block.names().into_iter().flat_map(|master| {
            let parts = block.folder(&format!("{master}/slaves")).names();
            parts.into_iter().map(move |part| (part, master.clone()))
        });
        Links([
            ("ids", by("id")),
            ("uuids", by("uuid")),
            ("labels", by("label")),
            ("paths", by("path")),
            ("masters", grouped(stacked)),
        ])
    }

    fn names(&self, kind: &str, device: &str) -> &[String] {
        let of_kind = self.0.iter().find(|(own, _)| *own == kind);
        of_kind.and_then(|(_, devices)| devices.get(device)).map_or(&[], Vec::as_slice)
    }

    pub fn uuid(&self, device: &str) -> Option<&String> {
        self.names("uuids", device).first()
    }

    fn of(&self, device: &str) -> Fields {
        self.0.iter().map(|(kind, _)| (kind.to_string(), self.names(kind, device).to_vec().into())).collect()
    }

    fn all(&self) -> Fields {
        let listed = |devices: &BTreeMap<String, Vec<String>>| {
            Data::Map(devices.iter().map(|(device, names)| (device.clone(), names.clone().into())).collect())
        };
        self.0.iter().map(|(kind, devices)| (kind.to_string(), listed(devices))).collect()
    }
}

fn grouped(pairs: impl Iterator<Item = (String, String)>) -> BTreeMap<String, Vec<String>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    pairs.for_each(|(device, name)| groups.entry(device).or_default().push(name));
    groups
}

pub fn facts(root: &Folder, links: &Links) -> Fields {
    let block = root.folder("/sys/block");
    let disks = Disks { block: &block, links };
    let devices = block.names().into_iter().map(|name| (name.clone(), Data::Map(disks.disk(&name))));
    fields! { "devices" => devices.collect::<Fields>(), "device_links" => links.all() }
}

struct Disks<'a> {
    block: &'a Folder,
    links: &'a Links,
}

impl Disks<'_> {
    fn disk(&self, name: &str) -> Fields {
        let folder = self.block.folder(name);
        let (device, queue) = (folder.folder("device"), folder.folder("queue"));
        let size = folder.number("size").unwrap_or(0);
        let sector_size = queue.value("logical_block_size");
        let own_sector = sector_size.as_ref().and_then(|size| size.parse().ok()).filter(|size| *size > 0);
        let schedulers = queue.value("scheduler").unwrap_or_default();
        // What has no size has no partitions, which spares a listing for each unused loop device.
        let entries = if size == 0 { Vec::new() } else { folder.names() };
        let partitions = entries.into_iter().filter(|entry| entry.starts_with(name));
        let partitions =
            partitions.map(|part| (part.clone(), Data::Map(self.partition(&part, &folder.folder(&part)))));
        let mut disk = fields! {
            // Ansible gives 1 for every device.
            "virtual" => 1,
            "links" => self.links.of(name),
            "vendor" => device.value("vendor"),
            "model" => device.value("model"),
            "sas_address" => device.value("sas_address"),
            "sas_device_handle" => device.value("sas_device_handle"),
            "removable" => folder.value("removable"),
            "support_discard" => queue.value("discard_granularity"),
            "partitions" => partitions.collect::<Fields>(),
            "rotational" => queue.value("rotational"),
            "scheduler_mode" => schedulers.split(['[', ']']).nth(1).unwrap_or_default(),
            "sectorsize" => sector_size.map_or(SECTOR.into(), Data::Str),
            "sectors" => size * SECTOR / own_sector.unwrap_or(SECTOR),
            "size" => human_size(size * SECTOR),
            "host" => "",
            "holders" => self.holders(name),
        };
        disk.extend(device.value("serial").map(|serial| ("serial".to_owned(), serial.into())));
        let wwn = self.links.names("ids", name).iter().find_map(|id| id.strip_prefix("wwn-"));
        disk.extend(wwn.map(|wwn| ("wwn".to_owned(), wwn.into())));
        disk
    }

    fn partition(&self, name: &str, folder: &Folder) -> Fields {
        let size = folder.number("size").unwrap_or(0);
        fields! {
            "links" => self.links.of(name),
            "start" => folder.value("start"),
            "sectorsize" => SECTOR,
            "sectors" => size,
            "size" => human_size(size * SECTOR),
            "uuid" => self.links.uuid(name),
            "holders" => self.holders(name),
        }
    }

    /// The devices that are built on this one, mapped ones by their given names.
    fn holders(&self, name: &str) -> Vec<String> {
        let given_name = |holder: &String| {
            self.block.value(&format!("{holder}/dm/name")).unwrap_or_else(|| holder.clone())
        };
        self.links.names("masters", name).iter().map(given_name).collect()
    }
}

fn human_size(bytes: u64) -> String {
    let power = bytes.max(1).ilog2() / 10;
    let unit = ["Bytes", "KB", "MB", "GB", "TB", "PB", "EB"][power as usize];
    format!("{:.2} {unit}", bytes as f64 / (1_u64 << (10 * power)) as f64)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::facts::folder::tree;

    #[test]
    fn a_disk_with_a_mapped_partition() {
        let (root, _top) = tree(&[
            ("/sys/block/sda/size", "2000409264\n"),
            ("/sys/block/sda/removable", "0\n"),
            ("/sys/block/sda/queue/logical_block_size", "4096\n"),
            ("/sys/block/sda/queue/rotational", "1\n"),
            ("/sys/block/sda/queue/scheduler", "a [b] c\n"),
            ("/sys/block/sda/queue/discard_granularity", "0\n"),
            ("/sys/block/sda/device/vendor", "ATA  \n"),
            ("/sys/block/sda/device/model", "Disk X \n"),
            ("/sys/block/sda/device/serial", "SER\n"),
            ("/sys/block/sda/sda1/start", "2048\n"),
            ("/sys/block/sda/sda1/size", "1000\n"),
            ("/sys/block/dm-0/size", "1\n"),
            ("/sys/block/dm-0/dm/name", "vg-lv\n"),
            ("/sys/block/dm-0/slaves/sda1", "-> ../../sda/sda1"),
            ("/dev/disk/by-id/wwn-0x5", "-> ../../sda"),
            ("/dev/disk/by-id/ata-X", "-> ../../sda"),
            ("/dev/disk/by-uuid/U-1", "-> ../../sda1"),
        ]);
        let found = crate::facts::json(facts(&root, &Links::read(&root)));
        let partition = json!({
            "links": {"ids": [], "uuids": ["U-1"], "labels": [], "paths": [], "masters": ["dm-0"]},
            "start": "2048", "sectorsize": 512, "sectors": 1000, "size": "500.00 KB", "uuid": "U-1", "holders": ["vg-lv"],
        });
        let disk = json!({
            "virtual": 1, "links": {"ids": ["ata-X", "wwn-0x5"], "uuids": [], "labels": [], "paths": [], "masters": []},
            "vendor": "ATA", "model": "Disk X", "sas_address": null, "sas_device_handle": null, "serial": "SER",
            "removable": "0", "support_discard": "0", "wwn": "0x5", "partitions": {"sda1": partition},
            "rotational": "1", "scheduler_mode": "b", "sectorsize": "4096", "sectors": 250051158,
            "size": "953.87 GB", "host": "", "holders": [],
        });
        assert_eq!(found["devices"]["sda"], disk);
        assert_eq!(found["devices"]["dm-0"]["size"], "512.00 Bytes");
        assert_eq!(found["device_links"]["masters"], json!({"sda1": ["dm-0"]}));
    }
}

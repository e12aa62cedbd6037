//! The subset `hardware`: memory and firmware here, and the rest from the files beside this one.

use aplomb_protocol::{Data, Fields, fields};

use super::{Folder, Survey, devices, lvm, mounts, processor};
use crate::Result;

/// Facts that have the name of their file.
const FIRMWARE_FILES: &str = "bios_date bios_vendor bios_version board_asset_tag board_name board_serial \
    board_vendor board_version chassis_asset_tag chassis_serial chassis_vendor chassis_version product_name \
    product_serial product_uuid product_version";

/// SMBIOS chassis types, by number.
const FORM_FACTORS: &str = "Unknown,Other,Unknown,Desktop,Low Profile Desktop,Pizza Box,Mini Tower,Tower,\
    Portable,Laptop,Notebook,Hand Held,Docking Station,All In One,Sub Notebook,Space-saving,Lunch Box,\
    Main Server Chassis,Expansion Chassis,Sub Chassis,Bus Expansion Chassis,Peripheral Chassis,RAID Chassis,\
    Rack Mount Chassis,Sealed-case PC,Multi-system,CompactPCI,AdvancedTCA,Blade,Blade Enclosure,Tablet,\
    Convertible,Detachable,IoT Gateway,Embedded PC,Mini PC,Stick PC";

pub fn facts(survey: &mut Survey) -> Result<Fields> {
    let root = &survey.root;
    let mut facts = processor::facts(&survey.cpuinfo);
    facts.extend(memory(&root.text("/proc/meminfo").unwrap_or_default()));
    facts.extend(firmware(&firmware_folder(root)));
    if let Some(seconds) =
        root.value("/proc/uptime").and_then(|line| line.split('.').next()?.parse::<i64>().ok())
    {
        facts.extend(fields! { "uptime_seconds" => seconds });
    }
    let links = devices::Links::read(root);
    facts.extend(devices::facts(root, &links));
    facts.extend(mounts::facts(survey, &links)?);
    facts.extend(lvm::facts(survey)?);
    Ok(facts)
}

pub fn firmware_folder(root: &Folder) -> Folder {
    root.folder("/sys/devices/virtual/dmi/id")
}

fn firmware(folder: &Folder) -> Fields {
    let or_unknown = |value: Option<String>| Data::Str(value.unwrap_or_else(|| "NA".to_owned()));
    let mut facts: Fields =
        FIRMWARE_FILES.split(' ').map(|name| (name.to_owned(), or_unknown(folder.value(name)))).collect();
    let form_factor = folder.number("chassis_type").map(|number| {
        FORM_FACTORS.split(',').nth(number).map_or_else(|| format!("unknown ({number})"), str::to_owned)
    });
    facts.extend(fields! {
        "system_vendor" => or_unknown(folder.value("sys_vendor")),
        "form_factor" => or_unknown(form_factor),
    });
    facts
}

fn memory(meminfo: &str) -> Fields {
    let megabytes = |name: &str| {
        let line = meminfo.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))?;
        Some(line.split_whitespace().next()?.parse::<i64>().ok()? / 1024)
    };
    let [total, free, swap_total, swap_free] =
        ["MemTotal", "MemFree", "SwapTotal", "SwapFree"].map(megabytes);
    let reclaimable: Option<i64> = [free, megabytes("Cached"), megabytes("Buffers")].into_iter().sum();
    let used = |total: Option<i64>, free: Option<i64>| Some(total? - free?);
    fields! {
        "memtotal_mb" => total,
        "memfree_mb" => free,
        "swaptotal_mb" => swap_total,
        "swapfree_mb" => swap_free,
        "memory_mb" => fields! {
            "real" => fields! { "total" => total, "used" => used(total, free), "free" => free },
            "nocache" => fields! { "free" => reclaimable, "used" => used(total, reclaimable) },
            "swap" => fields! {
                "total" => swap_total,
                "free" => swap_free,
                "used" => used(swap_total, swap_free),
                "cached" => megabytes("SwapCached"),
            },
        },
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::facts::folder::tree;

    #[test]
    fn memory_in_whole_megabytes() {
        let meminfo = "MemTotal:  10500 kB\nMemFree: 2047 kB\nBuffers: 1024 kB\nSwapCached: 1024 kB\n\
                       Cached: 3072 kB\nSwapTotal: 4096 kB\nSwapFree: 3072 kB\n";
        let expected = json!({"memtotal_mb": 10, "memfree_mb": 1, "swaptotal_mb": 4, "swapfree_mb": 3, "memory_mb": {
            "real": {"total": 10, "used": 9, "free": 1},
            "nocache": {"free": 5, "used": 5},
            "swap": {"total": 4, "free": 3, "used": 1, "cached": 1},
        }});
        assert_eq!(crate::facts::json(memory(meminfo)), expected);
    }

    #[test]
    fn firmware_fields() {
        let facts =
            firmware(&tree(&[("chassis_type", "23\n"), ("sys_vendor", "QEMU\n"), ("bios_date", " \n")]).0);
        let found =
            ["form_factor", "system_vendor", "bios_date", "product_uuid"].map(|name| facts[name].as_str());
        assert_eq!(found, ["Rack Mount Chassis", "QEMU", "NA", "NA"].map(Some));
    }
}

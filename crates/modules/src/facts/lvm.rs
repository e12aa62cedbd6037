//! Logical volumes. Only LVM's own programs know them, and those scan every disk.

use aplomb_protocol::{Data, Fields, fields};

use super::Survey;
use crate::Result;

pub fn facts(survey: &mut Survey) -> Result<Fields> {
    if !rustix::process::getuid().is_root() || survey.host.which("vgs").is_none() {
        return Ok(fields! { "lvm" => "N/A" });
    }
    if !survey.insists_on("devices", "ansible_lvm") {
        return Ok(Fields::new());
    }
    let mut report = |program, columns| {
        let arguments =
            ["--noheadings", "--nosuffix", "--units", "g", "--separator", ",", "--options", columns];
        survey.ask(program, &arguments).map(Option::unwrap_or_default)
    };
    let groups = report("vgs", "vg_name,vg_size,vg_free,lv_count,pv_count")?;
    let logical = report("lvs", "lv_name,lv_size,vg_name")?;
    let physical = report("pvs", "pv_name,pv_size,pv_free,vg_name")?;
    Ok(fields! { "lvm" => volumes(&groups, &logical, &physical) })
}

/// Each row under its first column, with these names for the others.
fn rows<'a>(report: &'a str, names: &'a [&str]) -> impl Iterator<Item = (String, Fields)> + 'a {
    report.lines().filter_map(|line| line.trim().split_once(',')).map(|(name, rest)| {
        (
            name.to_owned(),
            names.iter().zip(rest.split(',')).map(|(name, value)| (name.to_string(), value.into())).collect(),
        )
    })
}

fn volumes(groups: &str, logical: &str, physical: &str) -> Fields {
    let table =
        |report, names| rows(report, names).map(|(name, row)| (name, Data::Map(row))).collect::<Fields>();
    let groups = rows(groups, &["size_g", "free_g", "num_lvs", "num_pvs"]).map(|(name, mut group)| {
        let own = rows(logical, &["size_g", "vg"]).filter_map(|(volume, mut row)| {
            (row.shift_remove("vg")?.as_str() == Some(&name)).then(|| (volume, Data::Map(row)))
        });
        group.insert("lvs".to_owned(), Data::Map(own.collect()));
        (name, Data::Map(group))
    });
    fields! {
        "lvs" => table(logical, &["size_g", "vg"]),
        "vgs" => groups.collect::<Fields>(),
        "pvs" => table(physical, &["size_g", "free_g", "vg"]),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn reports() {
        let found = super::volumes(
            "  vg0,19.00,4.00,2,1\n",
            "  root,10.00,vg0\n  a,1.00,vg1\n",
            "  /dev/sda3,19.00,4.00,vg0\n",
        );
        let expected = serde_json::json!({
            "lvs": {"root": {"size_g": "10.00", "vg": "vg0"}, "a": {"size_g": "1.00", "vg": "vg1"}},
            "vgs": {"vg0": {"size_g": "19.00", "free_g": "4.00", "num_lvs": "2", "num_pvs": "1", "lvs": {"root": {"size_g": "10.00"}}}},
            "pvs": {"/dev/sda3": {"size_g": "19.00", "free_g": "4.00", "vg": "vg0"}},
        });
        assert_eq!(crate::facts::json(found), expected);
    }
}

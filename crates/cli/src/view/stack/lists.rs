//! Stacks, outputs and snapshots.

use std::path::{Path, PathBuf};

use aplomb_stacks::Instance;
use aplomb_stacks::state::{Output, Outputs, Restored, Snapshot};
use serde_json::{Value, json};
use unicode_width::UnicodeWidthStr;

use super::{Format, warn_of_new_key};
use crate::view::page::counted;
use crate::view::{Page, Tone, console, relative};

fn write_table<const N: usize>(page: &mut Page, rows: &[[String; N]]) {
    let widths: [usize; N] =
        std::array::from_fn(|at| rows.iter().map(|row| row[at].width()).max().unwrap_or(0));
    for row in rows {
        let cells =
            row.iter().zip(widths).map(|(cell, width)| cell.clone() + &" ".repeat(width + 2 - cell.width()));
        page.line(Tone::Plain, cells.collect::<String>().trim_end());
    }
}

pub fn print_stacks(format: Format, root: &Path, instances: &[&Instance]) {
    let folder = |it: &Instance| {
        aplomb_pytext::path::relative(&it.entry.dir.to_string_lossy(), &root.to_string_lossy())
    };
    let program = |it: &Instance| Some(it.program().ok()?.file_name()?.to_string_lossy().into_owned());
    let needs = |it: &Instance| it.entry.needs.iter().map(|need| need.on.to_string()).collect::<Vec<_>>();
    let of_instance = |it: &&Instance| {
        let (stack, instance) = (&it.entry.stack, &it.entry.instance);
        json!({"name": it.name(), "stack": stack, "instance": instance, "program": program(it), "dir": folder(it), "needs": needs(it)})
    };
    let row = |it: &&Instance| {
        let needs = Some(needs(it).join(", "))
            .filter(|names| !names.is_empty())
            .map(|names| format!("needs {names}"));
        [it.name().to_owned(), program(it).unwrap_or("missing".into()), folder(it), needs.unwrap_or_default()]
    };
    format.print(
        || json!({"stacks": instances.iter().map(of_instance).collect::<Value>()}),
        |page| write_table(page, &instances.iter().map(row).collect::<Vec<_>>()),
    );
}

/// A sensitive value that is withheld is null.
pub fn print_outputs(format: Format, instance: &Instance, outputs: &Outputs, is_bare: bool) {
    let entry = |(name, it): (&String, &Output)| {
        (name.clone(), json!({"value": it.value, "sensitive": it.sensitive}))
    };
    let json = || json!({"name": instance.name(), "outputs": outputs.iter().map(entry).collect::<Value>()});
    format.print(json, |page| {
        for (name, Output { value, sensitive }) in outputs {
            match value.as_str() {
                // A program gets the text as it is.
                Some(text) if is_bare && !console::has_screen() => {
                    return console::print(&format!("{text}\n"));
                }
                Some(text) if is_bare => page.block(0, Tone::Plain, text),
                _ if is_bare => page.line(Tone::Plain, value),
                _ if *sensitive && value.is_null() => {
                    page.line(Tone::Plain, format_args!("{name} = (sensitive)"))
                }
                _ => page.line(Tone::Plain, format_args!("{name} = {value}")),
            };
        }
    });
}

fn of_snapshot(it: &Snapshot, file: &Path) -> Value {
    json!({"file": file.to_string_lossy(), "time": it.time, "lineage": it.lineage, "serial": it.serial, "resources": it.resources})
}

pub fn print_snapshots(format: Format, instance: &Instance, snapshots: &[(Snapshot, PathBuf)]) {
    let all = || snapshots.iter().map(|(snapshot, file)| of_snapshot(snapshot, file)).collect::<Value>();
    let row = |(it, file): &(Snapshot, PathBuf)| {
        let name = file.file_name().unwrap_or_default().display().to_string();
        [
            name,
            format!("serial {}", it.serial),
            counted(it.resources, "resource"),
            format!("lineage {}", it.lineage),
        ]
    };
    format.print(
        || json!({"name": instance.name(), "snapshots": all()}),
        |page| {
            let count = counted(snapshots.len(), "snapshot");
            page.line(Tone::Heading, format_args!("{count} in {}", relative(&instance.snapshot_folder())));
            write_table(page, &snapshots.iter().map(row).collect::<Vec<_>>());
        },
    );
}

pub fn print_restored(format: Format, instance: &Instance, restored: &Restored) {
    let Restored { from, snapshot, is_changed, replaced, kept } = restored;
    kept.iter().for_each(warn_of_new_key);
    let (name, old) = (instance.name(), replaced.as_ref().map(|file| file.to_string_lossy()));
    let json = || json!({"name": name, "changed": is_changed, "snapshot": of_snapshot(snapshot, from), "replaced": old});
    format.print(json, |page| {
        let (what, count) =
            (if *is_changed { "now" } else { "already" }, counted(snapshot.resources, "resource"));
        let Snapshot { time, serial, .. } = snapshot;
        page.line(
            Tone::Plain,
            format_args!("The state of {name} is {what} that of {time}: serial {serial}, {count}."),
        );
        if let Some(file) = replaced {
            page.line(Tone::Plain, format_args!("What it replaced is in {}.", relative(file)));
        }
    });
}

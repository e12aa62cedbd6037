//! Findings about a Packer template.

use std::collections::HashSet;

use aplomb_fleet::{Finding, Kind};
use aplomb_template::Result;

use crate::inputs::Inputs;
use crate::packer::{Packer, Record};
use crate::process::Purpose;
use crate::state::{each_leaf, plain};
use crate::{Estate, Instance};

const MAX_NAMED: usize = 5;

pub fn judge(instance: &Instance, inputs: &Inputs) -> Result<(usize, Vec<Finding>)> {
    let invalid = Packer::new(instance, Purpose::Compare, inputs)?.validate().err();
    let invalid =
        invalid.map(|error| instance.finding(Kind::Unknown, "plan-failed", super::sentence(&error)));
    let due = match instance.build_record()? {
        None => Some(instance.finding(Kind::Pending, "never-built", "No build of it is on record.")),
        Some(record) => {
            let differing = record.differing(&instance.ingredients(inputs)?);
            let names = aplomb_pytext::abridge(&differing, MAX_NAMED, ", ");
            let detail = format!("Changed since its build of {}: {names}.", record.time);
            (!differing.is_empty()).then(|| instance.finding(Kind::Pending, "changed-since-build", detail))
        }
    };
    Ok((1, invalid.into_iter().chain(due).collect()))
}

/// The templates that no stack needs, and whose artifacts no state names.
pub fn unused(estate: &Estate, selected: &[&Instance]) -> Vec<Finding> {
    let needs = estate.instances.iter().flat_map(|instance| &instance.entry.needs);
    let needed: HashSet<&str> = needs.map(|need| need.on.as_str()).collect();
    let mut images = selected.to_vec();
    images
        .retain(|image| image.is_image() && image.entry.used_by.is_none() && !needed.contains(image.name()));
    if images.is_empty() {
        return Vec::new();
    }
    let mut named = HashSet::new();
    for state in estate.each(&estate.instances, Instance::state).into_iter().flatten().flatten() {
        for object in &state.objects {
            each_leaf(&object.attributes, &mut |leaf| named.extend(plain(leaf).as_deref().map(last_part)));
        }
    }
    let is_named = |record: Record| marks(&record).any(|mark| named.contains(&mark));
    images.retain(|image| !image.build_record().ok().flatten().is_some_and(is_named));
    let detail = "No stack needs it, and no state names an image of it.";
    images.iter().map(|image| image.finding(Kind::Orphan, "unused", detail)).collect()
}

/// An id can have a region in front, and a file a folder.
fn last_part(text: &str) -> String {
    text.rsplit(['/', ':']).next().unwrap_or_default().to_owned()
}

fn marks(record: &Record) -> impl Iterator<Item = String> {
    let artifacts = record.artifacts.iter();
    let texts = artifacts
        .flat_map(|artifact| artifact.id.split(',').chain(artifact.files.iter().map(String::as_str)));
    texts.map(last_part).filter(|mark| !mark.is_empty())
}

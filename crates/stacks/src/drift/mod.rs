//! The part of the verdict that no host gives.

mod image;
mod owners;
mod root;

use aplomb_fleet::{Assessment, Finding, Kind};
use aplomb_template::Error;

use crate::inputs::Lack;
use crate::{Estate, Instance};

/// Looks with the reading credentials, and reports what it cannot compare as a finding.
type Survey = fn(&Estate, &[&Instance]) -> Assessment;

/// They run side by side. Each is given the selected instances, of which there may be none.
const SURVEYS: &[Survey] = &[stacks, crate::backup::survey];

/// `with_proxmox`: no stack was named, so guests that none declares count too.
pub fn assess(estate: &Estate, selected: &[&Instance], with_proxmox: bool) -> Assessment {
    let surveys: Vec<Survey> =
        SURVEYS.iter().copied().chain(with_proxmox.then_some(crate::proxmox::survey as Survey)).collect();
    let mut whole = Assessment::default();
    for mut part in estate.each(&surveys, |survey| survey(estate, selected)) {
        for finding in &mut part.findings {
            let texts = finding.address.iter_mut().chain([&mut finding.detail]);
            texts.for_each(|text| *text = estate.shared.mask(text));
        }
        whole.merge(part);
    }
    whole
}

fn stacks(estate: &Estate, selected: &[&Instance]) -> Assessment {
    let mut whole = Assessment::default();
    for (instance, (compared, findings)) in selected.iter().zip(estate.each(selected, |it| judge(estate, it)))
    {
        whole.compared += compared;
        whole.findings.extend(findings);
        whole.stacks.push(instance.name().to_owned());
    }
    whole.findings.extend(owners::shared_objects(selected));
    whole.findings.extend(image::unused(estate, selected));
    whole
}

fn judge(estate: &Estate, instance: &Instance) -> (usize, Vec<Finding>) {
    let alone = |kind, reason, detail| (0, vec![instance.finding(kind, reason, detail)]);
    let judged = instance.source().map(|source| {
        let inputs = estate.inputs(instance, &|_| None)?;
        Ok(if source.is_packer { image::judge(instance, &inputs)? } else { root::judge(instance, &inputs)? })
    });
    match judged {
        Ok(Ok(judged)) => judged,
        Ok(Err(Lack::NotYet(why))) => alone(Kind::Unknown, "output-unknown", why),
        Ok(Err(Lack::Fault(error))) => alone(Kind::Unknown, "plan-failed", sentence(&error)),
        Err(error) => alone(Kind::SourceGone, "folder", sentence(&error)),
    }
}

/// An error as the detail of a finding.
pub fn sentence(error: &Error) -> String {
    let hint = error.hint().map(|hint| format!("\n{hint}"));
    format!("Not compared: {}{}", error.message(), hint.unwrap_or_default())
}

impl Instance {
    /// About the stack as a whole.
    pub fn finding(&self, kind: Kind, reason: &'static str, detail: impl Into<String>) -> Finding {
        Finding {
            stack: Some(self.name().to_owned()),
            source: self.place(),
            ..Finding::new(kind, reason, detail)
        }
    }

    pub fn finding_at(
        &self,
        address: &str,
        kind: Kind,
        reason: &'static str,
        detail: impl Into<String>,
    ) -> Finding {
        let finding = self.finding(kind, reason, detail);
        let source = self.source().ok().and_then(|source| source.place_of(address)).or(finding.source);
        Finding { address: Some(address.to_owned()), source, ..finding }
    }
}

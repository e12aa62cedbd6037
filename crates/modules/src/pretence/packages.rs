//! Changes to packages, made to the overlay. The files, units and accounts that a package brings stay unknown.

use super::Fact;
use crate::change::Effect;
use crate::change::package::{PackageAction, PackageChange, Step, Target};
use crate::host::packages::{Condition, Package};
use crate::{Host, Result};

impl PackageChange {
    pub(crate) fn pretend(&self, host: &mut Host) -> Result<Effect> {
        // It adds the dependencies. A refusal proves nothing, since apt sees neither the overlay nor fresh lists.
        let is_file = matches!(self.action, PackageAction::InstallFiles(_));
        let simulation = (!is_file).then(|| host.simulate(self).ok()).flatten().unwrap_or_default();
        for (steps, automatic) in [(&simulation.steps, true), (&self.steps, false)] {
            for Step { name, new, .. } in steps {
                let name = host.short_package_name(name)?;
                let version = match new {
                    Target::Version(version) => Some(version.clone()),
                    Target::Present => Some(String::new()),
                    Target::Absent => None,
                };
                let package = version.map(|version| Package {
                    name: name.clone(),
                    version,
                    condition: Condition::Installed,
                    automatic,
                });
                host.record(Fact::Package(name, package));
            }
        }
        if let Some(step) = self.steps.iter().find(|step| step.new != Target::Absent) {
            host.pretend_pending(format!("installing {}", step.name));
        }
        Ok(Effect { output: Some(simulation.output), ..Effect::default() })
    }
}

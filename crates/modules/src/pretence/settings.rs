//! Changes to settings, made to the overlay.

use super::Fact;
use crate::Host;
use crate::change::Effect;
use crate::change::setting::{Method, SettingChange};

impl SettingChange {
    pub(crate) fn pretend(&self, host: &mut Host) -> Effect {
        let resource = &self.before.resource;
        host.record(match &self.method {
            Method::Crontab { user, new, .. } => Fact::Crontab(user.clone(), new.clone()),
            _ => Fact::Setting(resource.name.clone(), self.after.clone()),
        });
        // These bring files of their own.
        if matches!(self.method, Method::Mount(_) | Method::Modprobe(_) | Method::Run(_)) {
            host.pretend_pending(format!("changing {resource}"));
        }
        Effect::default()
    }
}

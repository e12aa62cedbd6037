//! Runs that play on some of the selected hosts only.

use std::collections::HashSet;
use std::rc::Rc;

use aplomb_project::HostId;

use crate::run::Run;
use crate::{Observer, Options};

impl Run {
    /// Another run, in which only `hosts` carry out tasks. Unlike under `--limit`, the others still count among
    /// each play's hosts and keep the variables that this run learned of them, so templates that walk the fleet
    /// give what they give in a whole run.
    pub fn part(&self, options: Options, hosts: &[HostId], observer: Rc<dyn Observer>) -> Run {
        let mut part = self.again_with(options, observer);
        let playing: HashSet<HostId> = hosts.iter().copied().collect();
        let known = self.all_hosts().len();
        for other in (0..known).map(HostId).filter(|host| !playing.contains(host)) {
            part.host_mut(other).learned = self.host(other).learned.clone();
        }
        part.playing = Some(playing);
        part
    }

    pub(crate) fn plays_on(&self, host: HostId) -> bool {
        self.playing.as_ref().is_none_or(|playing| playing.contains(&host))
    }
}

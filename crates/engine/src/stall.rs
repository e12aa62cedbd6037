//! Notices when a few machines keep all the others waiting.

use std::time::Duration;

use aplomb_project::HostId;
use tokio::time::{Instant, sleep};

use crate::run::Run;

const LEAST_STALL: Duration = Duration::from_secs(3);
const LOOK_EVERY: Duration = Duration::from_millis(250);

impl Run {
    /// Returns once at most half of the machines have held the run up for a while, with their hosts.
    /// A long run gets longer, since whatever the caller does about it costs as much as the run has.
    pub async fn stalled_by(&self) -> Vec<HostId> {
        let began = Instant::now();
        let (mut seen, mut since) = (self.links.traffic(), began);
        loop {
            sleep(LOOK_EVERY).await;
            let now = self.links.traffic();
            if now != seen {
                (seen, since) = (now, Instant::now());
            } else if since.elapsed() >= LEAST_STALL.max((since - began) / 4)
                && seen.awaited.len() * 2 <= seen.machines
            {
                let inventory = self.inventory();
                let slow: Vec<_> = seen.awaited.iter().filter_map(|name| inventory.find(name)).collect();
                if !slow.is_empty() {
                    return slow;
                }
            }
        }
    }
}

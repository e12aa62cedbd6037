//! The dead-man switch: the controller's orders, and the process that waits for the deadline.

mod deed;
mod evict;
mod launch;

use std::io;
use std::path::Path;
use std::time::Duration;

use aplomb_ledger::{Ledger, Result, Switch};
use aplomb_modules::Host;
use aplomb_modules::host::Alone;
use aplomb_protocol::approval::Attempt;
use aplomb_protocol::ledger::Open;
use aplomb_protocol::switch::{Arming, Order, Record, Sight, Status};
pub use deed::{DEED, carry_out};
pub use launch::{DETACH, WATCH, detach};

/// How soon the watcher notices that it was disarmed.
const TICK: Duration = Duration::from_millis(250);

pub fn answer(ledger: &mut Ledger, order: &Order, host: &mut Host) -> Result<Sight> {
    let (folder, mut sight) = (ledger.folder().to_owned(), Sight::default());
    match order {
        Order::Look => sight.failed_units = host.failed_units().map_err(|failure| failure.message)?,
        Order::Arm(arming) => {
            ledger.permit(&Attempt::default())?;
            sight.frailty = arm(ledger, arming, host)?;
        }
        Order::Renew { run, extension } => Switch::seize(&folder)?.renew(run, *extension)?,
        Order::Disarm { run } => {
            Switch::seize(&folder)?.disarm(run)?;
            dismantle(&Switch::seize(&folder)?)?;
        }
        Order::Fire { record, lifeline } => {
            ledger.fire(record, lifeline, Status::Restored, host, &mut deed::perform)?;
            dismantle(&Switch::seize(&folder)?)?;
        }
    }
    Ok(Sight { record: ledger.rollout()?, ..sight })
}

/// Gives the reason why the switch will not survive a reboot.
fn arm(ledger: &Ledger, arming: &Arming, host: &mut Host) -> Result<Option<String>> {
    let (run, switch) = (ledger.writing_run()?, Switch::seize(ledger.folder())?);
    let before = switch.record()?;
    match &before {
        Some(Record { run: other, status, .. }) if *other != run.id && status.is_live() => {
            // Its watcher may not have outlasted a reboot. A second one only waits for the first.
            launch::detached(&switch, host)?;
            return Err(format!(
                "The switch of the interrupted run {other} is still armed on this host, and is about to take that run back."
            ));
        }
        Some(Record { run: same, status, .. })
            if *same == run.id && !matches!(status, Status::Armed | Status::Confirmed) =>
        {
            return Err(format!("This host has taken the run {same} back, so it cannot be armed again."));
        }
        Some(Record { status: Status::Armed, .. }) => switch.renew(&run.id, None)?,
        _ => switch.empty()?,
    }
    switch.arm(arming, run, host)?;
    launch::start(&switch, arming.may_install, host).inspect_err(|_| {
        // The first fault is the one to tell.
        let _ = switch.put_record(before.as_ref()).and_then(|()| dismantle(&switch));
    })
}

/// Removes a switch that has no more work.
fn dismantle(switch: &Switch) -> Result<()> {
    if switch.live()?.is_some() {
        return Ok(());
    }
    launch::remove_unit(switch)?;
    switch.empty()
}

pub fn watch(folder: &Path) -> io::Result<()> {
    // Under systemd it leads a session already.
    let _ = rustix::process::setsid();
    let watched = Switch::take_watch(folder).and_then(|_watching| {
        if let Some(record) = await_deadline(folder)? {
            fire(folder, &record)?;
        }
        dismantle(&Switch::seize(folder)?)
    });
    watched.map_err(io::Error::other)
}

/// Gives nothing once the switch is disarmed. From the deadline on, nobody can disarm it.
fn await_deadline(folder: &Path) -> Result<Option<Record>> {
    let mut known: Option<(String, u32)> = None;
    loop {
        let switch = Switch::seize(folder)?;
        let Some(record) = switch.live()? else { return Ok(None) };
        let deadline = match known.take().filter(|(run, _)| *run == record.run) {
            Some((_, deadline)) => deadline,
            None => switch.charge()?.deadline,
        };
        let left = switch.time_left(deadline)?;
        if left.is_zero() {
            let record = Record { status: Status::Firing, ..record };
            return switch.put_record(Some(&record)).map(|()| Some(record));
        }
        known = Some((record.run, deadline));
        drop(switch);
        std::thread::sleep(left.min(TICK));
    }
}

fn fire(folder: &Path, record: &Record) -> Result<()> {
    let charge = Switch::seize(folder)?.charge()?;
    evict::end_workers_of(&record.run, folder)?;
    let mut nobody = Alone;
    let mut host = Host::new(&mut nobody);
    let open = Open {
        folder: Some(folder.to_string_lossy().into_owned()),
        run: charge.run.clone(),
        write_within: Some(u32::MAX),
        ..Open::default()
    };
    let (mut ledger, _) = Ledger::open(&open, &mut host)?;
    let mut perform = |deed: &_, host: &mut Host| deed::perform_with_path(deed, charge.path.as_deref(), host);
    ledger.fire(record, &charge.lifeline()?, Status::Fired, &mut host, &mut perform)
}

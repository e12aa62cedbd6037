use aplomb_protocol::{Status, fields};

use crate::rig::{LOG_IN, Recorder, Rig, ping, request};

#[tokio::test]
async fn a_failure_stops_observing_but_not_running() {
    let (rig, mut recorder) = (Rig::new(), Recorder::default());
    let run = [ping("a"), ping("crash"), request("nothing", fields! {}), ping("b")];
    let ahead = [ping("c"), ping("d"), ping("crash"), ping("e")];
    let observed = rig.session(LOG_IN).exchange(&run, &ahead, &mut recorder).await.unwrap();
    let statuses: Vec<_> = recorder.outcomes.iter().map(|outcome| outcome.status).collect();
    assert_eq!(statuses, [Status::Ok, Status::Failed, Status::Failed, Status::Ok]);
    assert_eq!(Recorder { outcomes: observed, ..recorder }.values("ping"), ["c", "d"]);
}

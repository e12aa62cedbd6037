//! The board below the lines, on a terminal.

use aplomb_fleet::rollout::Phase;

use super::{Gate, State, seconds};
use crate::view::page::{counted, shortened};
use crate::view::tally::briefly;
use crate::view::{Tone, console, masked};

/// A board that is taller than the terminal cannot be erased.
const MAX_WAVES: usize = 4;
const MAX_GATES: usize = 6;

/// Waves that are over have their lines above it.
pub fn draw(state: &State, columns: usize) -> String {
    let open =
        state.rows.iter().enumerate().filter(|(_, row)| !matches!(row.phase, Phase::Landed | Phase::Undone));
    let is_retreating = state.rows.iter().any(|row| matches!(row.phase, Phase::Undoing | Phase::Undone));
    let open = open.filter(|(_, row)| !is_retreating || row.phase != Phase::Waiting);
    let waves = open.take(MAX_WAVES).map(|(number, row)| {
        let mut plain = crate::view::Page::default();
        row.write(&mut plain, number, state.rows.len());
        let doing = match row.phase {
            Phase::Waiting => String::new(),
            Phase::Soaking | Phase::Undoing => format!("  {}", seconds(row.since.elapsed())),
            _ => format!("  {}  {}", seconds(row.since.elapsed()), state.task),
        };
        (row.tone(), format!("{}{doing}", plain.as_str()))
    });
    let mut gates: Vec<_> = state.gates.iter().collect();
    gates.sort_by_key(|(_, gate)| gate.red.is_empty());
    let mut page = console::page();
    for (tone, line) in waves.chain(gates.into_iter().take(MAX_GATES).map(gate_line)) {
        // It leaves room for the cursor and for the echo of Ctrl-C.
        page.line(tone, shortened(&masked(&line), columns.saturating_sub("^C_".len())));
    }
    page.as_str().trim_end_matches('\n').to_owned()
}

fn gate_line((name, gate): (&String, &Gate)) -> (Tone, String) {
    match &gate.red[..] {
        [] => (Tone::Good, format!("gate      green      {name}, {}", counted(gate.green, "reading"))),
        [only] if only.is_empty() => (Tone::Bad, format!("gate      red        {name}")),
        hosts => (Tone::Bad, format!("gate      red        {name}, on {}", briefly(hosts))),
    }
}

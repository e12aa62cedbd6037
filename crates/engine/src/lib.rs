//! Runs plays and emits events.

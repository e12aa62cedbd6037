//! Rulebooks: events, conditions and actions.

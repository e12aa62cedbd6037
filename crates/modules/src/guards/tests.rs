//! Kinds on this machine, with servers on loopback.

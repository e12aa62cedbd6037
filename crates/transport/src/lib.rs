//! Local and SSH connections, and delivery of the worker.

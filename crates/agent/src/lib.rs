//! Pulls signed revisions, watches a host and repairs it.

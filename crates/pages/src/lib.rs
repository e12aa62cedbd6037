//! The dashboard and the drift report, as HTML.

//! The verdict as one page.

use aplomb_api::Origin;
use aplomb_fleet::Extent;
use aplomb_pages::{ReportFile, file_without_verdict};

use super::{Report, guards};
use crate::view::{Page, Tone, masked};

pub fn write(page: &mut Page, report: &Report, with_content: bool) {
    let mut head = aplomb_api::Report::new(report.project, Origin::Push, "drift", "");
    head.time = jiff::Timestamp::from_second(report.now).unwrap_or_default();
    let found = report.assessment.report(head, Extent::Everything, with_content);
    let (rows, _) = guards::rows(report.assessment, true);
    let guards =
        rows.iter().map(|row| [row.status.as_str().into(), row.guard.into(), row.hosts(), row.examined()]);
    let (headline, extent) = (report.headline(), report.extent());
    let file = ReportFile {
        report: &found,
        headline: &headline,
        extent: &masked(&extent),
        guards: guards.collect(),
    };
    page.block(0, Tone::Plain, &file.page());
}

pub fn write_failure(page: &mut Page, message: &str) {
    page.block(0, Tone::Plain, &file_without_verdict(message));
}

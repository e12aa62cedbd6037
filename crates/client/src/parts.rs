//! A report in pieces that the server takes.

use aplomb_api::{Report, fit_findings, json_length};

/// Well below the limit, so that one gets through a slow link in time.
const USUAL_BYTES: usize = 512 << 10;

pub fn split(mut report: Report) -> Vec<Report> {
    let subjects = std::mem::take(&mut report.subjects);
    let sequel = Report { summary: None, rollout: None, ..report.clone() };
    let (mut parts, mut bytes) = (Vec::new(), 0);
    for mut subject in subjects {
        fit_findings(&mut subject.findings);
        let length = json_length(&subject);
        if report.subjects.len() == Report::MOST_SUBJECTS || bytes > 0 && bytes + length > USUAL_BYTES {
            let next = Report { part: report.part + 1, ..sequel.clone() };
            parts.push(std::mem::replace(&mut report, next));
            bytes = 0;
        }
        bytes += length;
        report.subjects.push(subject);
    }
    parts.push(report);
    parts
}

#[cfg(test)]
mod tests {
    use aplomb_api::{Content, Finding, Origin, Side, Subject, SubjectKind, Verdict};

    use super::*;

    #[test]
    fn every_part_is_within_the_limits_and_no_host_or_verdict_is_lost() {
        for (hosts, findings, text, expected) in
            [(0, 0, 0, 1), (2500, 0, 0, 3), (1, 3000, 0, 1), (3, 30, 200_000, 3)]
        {
            let side = Some(Side::Text("x".repeat(text)));
            let content = Some(Box::new(Content { applied: None, live: side, wanted: None }));
            let mut found =
                vec![Finding { content, ..Finding::unknown("command", "é".repeat(text)) }; findings];
            found.push(Finding::new("edited", "content", Verdict::Drift, "It was edited."));
            let host = |at| Subject::new(SubjectKind::Host, &format!("h{at}"), true, found.clone());
            let head = Report::new(None, Origin::Push, "drift", "me");
            let parts = split(Report {
                subjects: (0..hosts).map(host).collect(),
                summary: Some("A.".into()),
                ..head
            });
            assert_eq!(parts.iter().map(|part| part.part).collect::<Vec<_>>(), Vec::from_iter(0..expected));
            assert_eq!(parts.iter().filter(|part| part.summary.is_some()).count(), 1);
            assert!(parts.iter().all(|part| json_length(part) < Report::MOST_BYTES));
            let subjects: Vec<_> = parts.iter().flat_map(|part| &part.subjects).collect();
            assert_eq!(subjects.len(), hosts);
            for subject in subjects {
                assert_eq!(subject.findings.len(), (findings + 1).min(Report::MOST_FINDINGS));
                assert_eq!(Verdict::of(&subject.findings), Verdict::Drift);
            }
        }
    }
}

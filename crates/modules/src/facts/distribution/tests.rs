use super::Distribution;
use crate::facts::folder::tree;

/// Each case is a paragraph: a title, lines of `path: content` with `|` between the file's lines, and
/// what Ansible makes of them.
const CASES: &str = include_str!("cases.txt");

fn summary(files: &[(&str, &str)]) -> String {
    let found = Distribution::read(&tree(files).0);
    let (path, variety) = found.source.map_or(("-", "-"), |source| (source.path, source.variety));
    let minor = found.minor_version.as_deref().unwrap_or("-");
    let parts: [&str; 8] = [
        &found.name,
        &found.family,
        &found.version,
        &found.major_version,
        minor,
        &found.release,
        path,
        variety,
    ];
    parts.join(" | ")
}

#[test]
fn release_files() {
    for line_end in ["\n", "\r\n"] {
        for case in CASES.split("\n\n") {
            let (given, expected) = case.trim_end().split_once("\n=> ").unwrap();
            let files = given.lines().skip(1).map(|line| line.split_once(':').unwrap());
            let files: Vec<_> =
                files.map(|(path, text)| (path, text.trim().replace('|', line_end))).collect();
            let files: Vec<_> = files.iter().map(|(path, text)| (*path, text.as_str())).collect();
            assert_eq!(summary(&files), expected, "{given}");
        }
    }
}

#[test]
fn os_release_may_be_in_usr_alone_and_quoted_either_way() {
    let files = [("/usr/lib/os-release", "# VERSION_ID=1\nNAME='Gentoo'\nID=gentoo\nVERSION_ID='2.17'")];
    assert_eq!(summary(&files), "Gentoo | Gentoo | 2.17 | 2 | - | NA | /etc/os-release | NA");
}

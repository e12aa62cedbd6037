//! What a version stands for in the remote repository.

use crate::change::checkout::Version;

#[derive(Clone, Debug, PartialEq)]
pub struct Goal {
    pub version: Version,
    /// Its id, or the start of it, where that is known without fetching.
    pub commit: Option<String>,
}

pub fn is_full_id(version: &str) -> bool {
    matches!(version.len(), 40 | 64) && could_be_id(version)
}

pub fn could_be_id(version: &str) -> bool {
    version.len() >= 4 && version.bytes().all(|byte| byte.is_ascii_hexdigit())
}

impl Goal {
    pub fn unlisted(version: &str) -> Goal {
        Goal {
            version: Version::Commit(version.to_owned()),
            commit: could_be_id(version).then(|| version.to_lowercase()),
        }
    }

    /// The references to ask `ls-remote` for.
    pub fn references(name: &str) -> [String; 3] {
        [format!("refs/heads/{name}"), format!("refs/tags/{name}^{{}}"), format!("refs/tags/{name}")]
    }

    /// `HEAD` is the branch that is checked out, or else the remote's default.
    pub fn of(version: &str, own_branch: Option<&str>, listing: &str) -> Goal {
        let lines = || listing.lines().filter_map(|line| line.split_once('\t'));
        let id = |wanted: &str| {
            lines().find(|(id, name)| *name == wanted && !id.starts_with("ref: ")).map(|(id, _)| id)
        };
        let goal = |version, id: &str| Goal { version, commit: Some(id.to_owned()) };
        let branch =
            |name: &str| id(&Goal::references(name)[0]).map(|id| goal(Version::Branch(name.to_owned()), id));
        let found = if version == "HEAD" {
            let default =
                lines().find_map(|(id, name)| id.strip_prefix("ref: refs/heads/").filter(|_| name == "HEAD"));
            let default = default.map_or(Version::Head, |name| Version::Branch(name.to_owned()));
            own_branch.and_then(branch).or(id("HEAD").map(|id| goal(default, id)))
        } else {
            let tag = Goal::references(version)[1..].iter().find_map(|name| id(name));
            branch(version).or(tag.map(|id| goal(Version::Tag(version.to_owned()), id)))
        };
        found.unwrap_or_else(|| Goal::unlisted(version))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn versions() {
        let listing = "ref: refs/heads/main\tHEAD\n11\tHEAD\n22\trefs/heads/side\n33\trefs/tags/v2\n44\trefs/tags/v2^{}\n55\trefs/heads/cafe";
        for (version, own_branch, expected) in [
            ("HEAD", None, r#"Branch("main") Some("11")"#),
            ("HEAD", Some("side"), r#"Branch("side") Some("22")"#),
            ("v2", Some("side"), r#"Tag("v2") Some("44")"#),
            ("cafe", None, r#"Branch("cafe") Some("55")"#),
            ("C04D7F8", None, r#"Commit("C04D7F8") Some("c04d7f8")"#),
            ("pull/7", None, r#"Commit("pull/7") None"#),
        ] {
            let goal = super::Goal::of(version, own_branch, listing);
            assert_eq!(format!("{:?} {:?}", goal.version, goal.commit), expected);
        }
    }
}

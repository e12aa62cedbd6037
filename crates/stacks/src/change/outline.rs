//! What a saved plan tells policies of a stack.

use aplomb_api::{Effect, ObjectChange, StackOutline};

use super::Proposal;
use crate::Instance;
use crate::tofu::{Action, Change};

pub(super) fn outline(instance: &Instance, proposal: &Proposal) -> StackOutline {
    let entry = &instance.entry;
    let groups = [Some(&*entry.stack), entry.instance.as_deref(), entry.environment.as_deref()];
    StackOutline {
        project: instance.shared.file.name.clone(),
        groups: groups.into_iter().flatten().map(String::from).collect(),
        changes: proposal.changes.iter().map(object_change).collect(),
    }
}

fn object_change(change: &Change) -> ObjectChange {
    ObjectChange {
        address: change.address.clone(),
        object_type: type_in(&change.address),
        effect: match change.action {
            Action::Destroy => Effect::Destroy,
            Action::Replace => Effect::Replace,
            Action::Update | Action::Move | Action::Forget => Effect::Update,
            Action::Create | Action::Import | Action::Build => Effect::Create,
        },
        attributes: change.attributes.iter().map(|attribute| attribute.name.clone()).collect(),
    }
}

/// The last part but one, without the keys, which may hold any text.
fn type_in(address: &str) -> String {
    let (mut bare, mut letters, mut is_quoted) = (String::new(), address.chars(), false);
    while let Some(letter) = letters.next() {
        match letter {
            '"' => is_quoted = !is_quoted,
            '\\' => drop(letters.next()),
            _ if is_quoted => {}
            _ => bare.push(letter),
        }
    }
    bare.rsplit('.').nth(1).unwrap_or(&bare).to_owned()
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_key_passes_for_the_type() {
        for (address, found) in [
            ("local_file.f", "local_file"),
            ("module.m[0].aws_vpc.main[3]", "aws_vpc"),
            (r#"module.m["a.b"].aws_iam_user.u["\"].local_file.f[\""]"#, "aws_iam_user"),
            ("image", "image"),
        ] {
            assert_eq!(super::type_in(address), found);
        }
    }
}

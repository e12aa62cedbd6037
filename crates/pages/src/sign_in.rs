//! The pages that stand in for the one that was asked for.

use maud::{Markup, html};

use crate::frame::{alone, sign_out};
use crate::links;
use crate::parts::prose;

pub struct SignIn<'a> {
    /// The page to go on to.
    pub next: &'a str,
    pub problem: Option<&'a str>,
    /// The address that leads to the identity provider.
    pub provider: Option<String>,
}

impl SignIn<'_> {
    pub fn page(&self) -> String {
        let content = html! {
            @if let Some(problem) = self.problem { (alert(problem)) }
            @if let Some(provider) = &self.provider {
                a.button.primary href=(provider) { "Sign in with your organisation" }
            }
            form method="post" action=(links::LOGIN) {
                input type="hidden" name="next" value=(self.next);
                label for="token" { @if self.provider.is_some() { "Or paste a token" } @else { "Token" } }
                input #token type="password" name="token" required autocomplete="current-password"
                    placeholder="aplomb_…" aria-describedby="where";
                button.primary[self.provider.is_none()] { "Sign in" }
            }
            p #where .faint {
                "The first admin’s token is the file " code { "admin-token" } " in the server’s data folder."
            }
        };
        alone("Sign in", content)
    }
}

/// The server's messages begin with a small letter and have no full stop.
fn alert(message: &str) -> Markup {
    let mut letters = message.chars();
    let starts_with_name = message.split(' ').next().is_some_and(|word| word.contains([':', '@']));
    let first = letters.next().map(|first| if starts_with_name { first } else { first.to_ascii_uppercase() });
    html! { p.note.bad role="alert" { (prose(&String::from_iter(first.into_iter().chain(letters).chain(['.'])))) } }
}

pub fn problem(status: u16, message: &str) -> String {
    let title = match status {
        403 => "Not allowed",
        404 => "Not found",
        500.. => "The server has a problem",
        _ => "That did not work",
    };
    let content = html! {
        (alert(message))
        div.row { a.button href="/" { "Go to the fleet" } a.button.quiet href=(links::LOGIN) { "Sign in again" } }
    };
    alone(title, content)
}

pub fn no_role(person: &str) -> String {
    let content = html! {
        p { "You are signed in as " b { (person) } ". An admin can give you a role:" }
        pre { "aplomb-server member add ADDRESS --tenant NAME --role viewer" }
        div.row { a.button href="/" { "Look again" } (sign_out()) }
    };
    alone("You have no role yet", content)
}

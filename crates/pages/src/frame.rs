//! What surrounds a page.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use crate::assets::{EDITION, ICON, STYLE};

pub(crate) fn document(title: &str, head: Markup, body: Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · Aplomb" }
                (head)
            }
            body { (body) }
        }
    };
    page.into_string()
}

pub(crate) fn served_assets() -> Markup {
    html! {
        link rel="stylesheet" href={ (STYLE.path) "?" (EDITION) };
        link rel="icon" href=(ICON.path);
    }
}

pub(crate) fn brand() -> Markup {
    html! { span.row aria-hidden="true" { (PreEscaped(ICON.text)) } "Aplomb" }
}

/// One card, for someone who may not be signed in.
pub(crate) fn alone(title: &str, content: Markup) -> String {
    let body = html! {
        header.top { a.brand href="/" { (brand()) } }
        main { section.card.alone { h1 { (title) } (content) } }
    };
    document(title, served_assets(), body)
}

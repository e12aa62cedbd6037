//! The one style sheet, script and icon.

pub struct Asset {
    pub path: &'static str,
    pub media_type: &'static str,
    pub text: &'static str,
}

pub const STYLE: Asset = Asset {
    path: "/assets/style.css",
    media_type: "text/css; charset=utf-8",
    text: concat!(include_str!("assets/base.css"), include_str!("assets/views.css")),
};
pub const SCRIPT: Asset = Asset {
    path: "/assets/live.js",
    media_type: "text/javascript; charset=utf-8",
    text: include_str!("assets/live.js"),
};
pub const ICON: Asset =
    Asset { path: "/assets/icon.svg", media_type: "image/svg+xml", text: include_str!("assets/icon.svg") };

/// Changes with the assets, so that a browser never lays out a new page with an old style.
pub(crate) const EDITION: u32 = fold(fold(0, STYLE.text), SCRIPT.text);

const fn fold(mut sum: u32, text: &str) -> u32 {
    let mut rest = text.as_bytes();
    while let [byte, later @ ..] = rest {
        (sum, rest) = (sum.wrapping_mul(31).wrapping_add(*byte as u32), later);
    }
    sum
}

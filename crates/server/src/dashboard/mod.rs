//! The dashboard's routes. They fetch; `aplomb_pages` draws.

mod serving;

pub use serving::{HTML, as_page, not_found};

use crate::routes::Route;

pub fn routes() -> Vec<Route> {
    serving::assets()
}

//! Python's operators. Each raises when it meets an undefined value, and none sets marks.

mod arithmetic;
mod compare;
mod format;
mod index;
mod percent;
mod spec;

pub use arithmetic::{add, divide, floor_divide, multiply, negate, power, remainder, subtract};
pub use compare::{compare, contains, equals, partial_compare, sort_by_key};
pub use format::format;
pub use index::{index, slice};
pub use percent::percent;
pub use spec::format_value;

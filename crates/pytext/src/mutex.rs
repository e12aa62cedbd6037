//! Locks that outlast a panic.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// For data that is consistent wherever a thread that holds it may unwind.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

//! Keeps the process small while it rests.

use std::ffi::c_void;
use std::ops::Range;

/// The mappings of code and constants. Most of the program is for other commands, and the kernel maps a file in
/// pieces of up to 2 MiB.
pub struct Code(Vec<Range<usize>>);

impl Code {
    pub fn find() -> Code {
        let maps = std::fs::read_to_string("/proc/self/smaps").unwrap_or_default();
        let (mut ranges, mut mapped) = (Vec::new(), None);
        for line in maps.lines() {
            match line.split_whitespace().collect::<Vec<_>>()[..] {
                [range, rights, _, _, inode, ..] if range.contains('-') => {
                    mapped = parse(range).filter(|_| matches!(rights, "r--p" | "r-xp") && inode != "0");
                }
                // Pages that the loader has written to would not come back.
                ["Anonymous:", "0", _] => ranges.extend(mapped.take()),
                _ => {}
            }
        }
        Code(ranges)
    }

    /// Gives back free heap, and unmaps the code. What is needed again comes back from the page cache.
    #[inline(always)]
    pub fn shed(&self) {
        // SAFETY: the first call releases only free memory. The mappings are read-only and have no page of their
        // own, so every address in them reads the same afterwards.
        unsafe {
            #[cfg(target_env = "gnu")]
            libc::malloc_trim(0);
            for range in &self.0 {
                libc::madvise(range.start as *mut c_void, range.end - range.start, libc::MADV_DONTNEED);
            }
        }
    }
}

fn parse(range: &str) -> Option<Range<usize>> {
    let (start, end) = range.split_once('-')?;
    Some(usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?)
}

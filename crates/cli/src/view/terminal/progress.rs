//! The line that says what the run is doing now.

use std::time::Duration;

use aplomb_template::Text;
use unicode_width::UnicodeWidthStr;

use crate::view::page::shortened;
use crate::view::{Page, Tone, hosts};

pub struct Progress<'a> {
    pub elapsed: Duration,
    /// Empty for a single task.
    pub play: &'a str,
    pub task: &'a str,
    pub done: usize,
    pub started: usize,
    /// Empty until the wait is worth a word.
    pub awaited: &'a [Text],
}

impl Progress<'_> {
    /// A line that wraps cannot be erased, so it leaves room for the cursor and for the echo of Ctrl-C.
    pub fn write(&self, page: &mut Page, columns: usize) {
        let seconds = self.elapsed.as_secs();
        let clock = format!("{}:{:02} ", seconds / 60, seconds % 60);
        let count =
            if self.started > 1 { format!("  {}/{}", self.done, self.started) } else { String::new() };
        let Some(room) = columns.checked_sub("^C_".len() + clock.len() + count.len()) else { return };

        const WAITING: &str = "  waiting for ";
        let wait_room = room.saturating_sub(self.task.width()).max(room / 2).checked_sub(WAITING.len());
        let wait =
            wait_room.filter(|_| !self.awaited.is_empty()).map(|room| hosts::within(self.awaited, room));
        let wait = wait.map(|hosts| format!("{WAITING}{hosts}")).unwrap_or_default();
        let room = room.saturating_sub(wait.width());
        let task = shortened(self.task, room);
        let play_room = room.saturating_sub(task.width() + " > ".len());
        page.put(Tone::Faint, clock);
        if !self.play.is_empty() && play_room >= self.play.width().min(10) {
            page.put(Tone::Faint, format_args!("{} > ", shortened(self.play, play_room)));
        }
        page.put(Tone::Heading, task).put(Tone::Aside, count).put(Tone::Faint, wait);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn line(columns: usize) -> String {
        let awaited = ["web7", "web8", "web9", "データ"].map(Text::from);
        let (play, task) = ("Web servers", "nginx : Write the site's file");
        let mut page = Page::default();
        Progress { elapsed: Duration::from_secs(67), play, task, done: 36, started: 40, awaited: &awaited }
            .write(&mut page, columns);
        page.as_str().to_owned()
    }

    #[test]
    fn the_play_gives_way_first() {
        assert_eq!(
            line(100),
            "1:07 Web servers > nginx : Write the site's file  36/40  waiting for web[7-9], データ"
        );
        assert_eq!(line(80), "1:07 nginx : Write the site's file  36/40  waiting for web[7-9], データ");
    }

    #[test]
    fn it_never_wraps() {
        (1..120).for_each(|columns| assert!(line(columns).width() < columns, "{columns}: {}", line(columns)));
    }
}

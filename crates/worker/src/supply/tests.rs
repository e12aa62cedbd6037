use std::collections::VecDeque;

use aplomb_protocol::{SourceFile, TreeEntry, TreeItem, fields};

use super::*;

/// A controller that counts round trips.
#[derive(Default)]
struct Shelf {
    contents: HashMap<Digest, Vec<u8>>,
    due: VecDeque<Span>,
    /// The number of spans in each want.
    wants: Vec<usize>,
}

impl Shelf {
    fn add(&mut self, content: Vec<u8>) -> Blob {
        let blob = Blob { digest: Digest::of(&content), sha1: [0; 20], size: content.len() as u64 };
        self.contents.insert(blob.digest, content);
        blob
    }

    fn copy(&mut self, dest: &Path, content: impl Into<Vec<u8>>) -> Request {
        let file = SourceFile { name: Some("name".into()), blob: self.add(content.into()), mode: None };
        Request { args: fields! { "dest" => dest }, payload: Payload::File(file), ..Request::default() }
    }

    fn tree(&mut self, dest: &Path, contents: impl Iterator<Item = Vec<u8>>) -> Request {
        let entries = contents.enumerate().map(|(index, content)| TreeEntry {
            path: index.to_string(),
            item: TreeItem::File { blob: self.add(content), mode: 0o644 },
        });
        Request {
            args: fields! { "dest" => dest },
            payload: Payload::Tree(entries.collect()),
            ..Request::default()
        }
    }

    /// Receives each file that is not in place, as modules would, and gives the errors.
    fn apply(&mut self, requests: &[Request]) -> Vec<String> {
        let (mut supply, mut errors) = (Supply::default(), Vec::new());
        for (index, request) in requests.iter().enumerate().filter(|(_, request)| !request.check) {
            for (_, blob) in files(&request.payload).filter(|(path, blob)| !is_in_place(request, *path, blob))
            {
                let mut sink = Vec::new();
                match supply.receive(blob, requests, index, self, &mut sink) {
                    Ok(()) => assert!(sink == self.contents[&blob.digest]),
                    Err(error) => errors.push(error.to_string()),
                }
            }
            assert!(supply.held.values().map(|held| held.cost).sum::<u64>() <= HELD_BYTES);
        }
        errors
    }
}

impl Source for Shelf {
    fn want(&mut self, spans: Vec<Span>) -> io::Result<()> {
        self.wants.push(spans.len());
        self.due = spans.into();
        Ok(())
    }

    fn piece(&mut self, into: &mut Vec<u8>) -> io::Result<Piece> {
        let span = &mut self.due[0];
        let content = self.contents.get(&span.digest);
        if let Some(content) = content.filter(|_| span.length > 0) {
            into.extend(&content[span.offset as usize..][..std::mem::take(&mut span.length) as usize]);
            return Ok(Piece::Chunk);
        }
        self.due.pop_front();
        Ok(Piece::End(content.map(drop).ok_or("gone".into())))
    }

    fn keep_alive(&mut self) {}
}

fn numbered(count: usize, size: usize) -> impl Iterator<Item = Vec<u8>> {
    (0..count).map(move |index| [&index.to_le_bytes()[..], &vec![0; size - 8]].concat())
}

#[test]
fn one_round_trip_brings_what_differs() {
    let (folder, mut shelf) = (tempfile::tempdir().unwrap(), Shelf::default());
    let at = |name: &str| folder.path().join(name);
    for (name, content) in [("same", "same"), ("edited", "EDITED"), ("name", "in a folder"), ("1", "kept")] {
        std::fs::write(at(name), content).unwrap();
    }
    let requests = [
        shelf.copy(&at("new"), "new"),
        shelf.copy(&at("same"), "same"),
        shelf.copy(&at("edited"), "edited"),
        shelf.copy(folder.path(), "in a folder"),
        Request { check: true, ..shelf.copy(&at("checked"), "checked") },
        shelf.copy(&at("twin"), "new"),
        shelf.copy(&at("empty"), ""),
        shelf.tree(folder.path(), ["added", "kept"].into_iter().map(Vec::from)),
    ];
    assert_eq!(shelf.apply(&requests), [""; 0]);
    assert_eq!(shelf.wants, [4]);
}

#[test]
fn round_trips_grow_with_bytes_and_not_with_files() {
    let nowhere = tempfile::tempdir().unwrap();
    let cases = [(50_000, 8, vec![50_000]), (40, 1 << 20, vec![15, 15, 10]), (2, 33 << 20, vec![1; 4])];
    for (count, size, wants) in cases {
        let mut shelf = Shelf::default();
        let tree = shelf.tree(nowhere.path(), numbered(count, size));
        assert_eq!(shelf.apply(&[tree]), [""; 0]);
        assert_eq!(shelf.wants, wants);
    }
}

#[test]
fn bad_content_fails_only_its_own_request() {
    let nowhere = tempfile::tempdir().unwrap();
    for size in [8, SMALL_BYTES as usize + 1] {
        let mut shelf = Shelf::default();
        let contents: Vec<_> = numbered(4, size).collect();
        let requests: Vec<_> =
            contents.iter().map(|content| shelf.copy(nowhere.path(), content.clone())).collect();
        shelf.contents.remove(&Digest::of(&contents[1]));
        shelf.contents.insert(Digest::of(&contents[2]), vec![1; size]);
        let expected = ["the controller cannot read the source: gone", "the source changed during the run"];
        assert_eq!(shelf.apply(&requests), expected);
    }
}

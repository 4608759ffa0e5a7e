use std::fs::File;
use std::sync::Mutex;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use super::*;

fn shell() -> Object {
    Object::read(&File::open("/bin/sh").unwrap(), Path::new("/nonexistent")).unwrap()
}

/// The file is named by one letter, which is also its inode.
fn record(object: u32, letter: char, device: u32) -> object_record {
    let (mut record, _) = object_record::split_from(&[0; size_of::<object_record>()]).unwrap();
    record.object = object;
    record.names[0] = letter as u8;
    record.identity.inode = letter.into();
    record.identity.device = device;
    record
}

/// Also gives the letters of the files that were read, and of those that were asked for again.
fn files(
    budget: usize,
    patience: Duration,
    read: impl Fn(&object_record) -> Reading + Send + Sync + 'static,
) -> (MappedFiles, Receiver<char>, Receiver<char>) {
    let letter = |file: &file_identity| file.inode as u8 as char;
    let ((on_read, reads), (on_forget, forgotten)) = (mpsc::channel(), mpsc::channel());
    let read = move |record: &object_record| {
        let _ = on_read.send(letter(&record.identity));
        read(record)
    };
    let forget = move |file: &file_identity| on_forget.send(letter(file)).unwrap();
    let reader = FileReader::new(Arc::new(read), patience);
    let files = MappedFiles::with(reader, Box::new(forget), budget);
    (files, reads, forgotten)
}

fn letters(of: &Receiver<char>) -> String {
    of.try_iter().collect()
}

fn held(files: &MappedFiles) -> String {
    let is_held = |it: &&MappedFile| matches!(it.symbols, Symbols::Held(_));
    let held = files.files.iter().filter(is_held);
    held.map(MappedFile::name).collect()
}

#[test]
fn the_least_used_symbols_make_room_and_come_back_when_needed() {
    let (mut files, reads, _) = files(2 * shell().bytes_held(), PATIENCE, |_| Ok(shell()));
    files.add(&record(3, 'a', 0));
    files.add(&record(4, 'b', 0));
    files.look_up(3, 0);
    files.add(&record(5, 'c', 0));
    assert_eq!(held(&files), "ac");
    files.look_up(4, 0);
    assert_eq!([held(&files), letters(&reads)], ["bc", "abcb"]);
    assert!(files.warnings().is_empty());

    for object in (3..6).cycle().take(100) {
        files.look_up(object, 0);
    }
    assert!(letters(&reads).len() < 3 * MOST_READS as usize);
    assert!(files.warnings()[0].contains("no room"));
}

#[test]
fn a_file_that_was_not_found_is_asked_for_again_but_not_for_ever() {
    let read = |it: &object_record| (it.object == 4).then(shell).ok_or(Gap::Gone);
    let (mut files, _, forgotten) = files(BUDGET_BYTES, PATIENCE, read);
    files.add(&record(3, 'a', 0));
    files.add(&record(4, 'a', 0));
    assert_eq!([held(&files), letters(&forgotten)], ["a", "a"]);
    (5..200).for_each(|object| files.add(&record(object, 'b', 0)));
    assert_eq!(letters(&forgotten).len() as u32, MOST_ATTEMPTS - 1);

    assert!(files.warnings().is_empty());
    files.look_up(5, 0);
    assert!(files.warnings()[0].contains("1 file\n  b: deleted"));
}

#[test]
fn a_stalled_file_system_is_passed_over_until_it_answers() {
    let (release, stall) = mpsc::channel::<()>();
    let stall = Mutex::new(stall);
    let (mut files, reads, forgotten) = files(BUDGET_BYTES, Duration::ZERO, move |_| {
        let _ = stall.lock().unwrap().recv();
        Ok(shell())
    });
    for (object, letter, device) in [(3, 'a', 1), (4, 'b', 1), (5, 'c', 2)] {
        files.add(&record(object, letter, device));
        assert_eq!(files.look_up(object, 0), Some((letter.into(), None)));
    }
    assert!(files.warnings()[0].contains("a, b, c: their file system took too long"));

    drop(release);
    for _ in 0..6000 {
        files.take_late_answers();
        if held(&files) == "ac" {
            break;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    assert_eq!(held(&files), "ac");
    assert_eq!(letters(&reads).len(), 2);
    let forgotten = letters(&forgotten);
    assert!("abc".chars().all(|it| forgotten.contains(it)));
}

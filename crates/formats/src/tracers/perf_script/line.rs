//! One line of `perf script`. `-F` drops and adds fields, but their order is fixed:
//! `comm pid/tid [cpu] time: period event: trace ip symbol+offset (file)`.

use crate::tracers::frames::Printed;
use crate::tracers::words::{Word, decimal, hexadecimal, indent, time_stamp, words};

/// ` %16x`
const ADDRESS_WIDTH: usize = 17;
/// `%10lu`. A task's id is narrower.
const PERIOD_WIDTH: usize = 10;
/// `%5d`
const ID_WIDTH: usize = 5;

pub enum Line<'a> {
    Blank,
    Comment,
    /// From `--show-mmap-events` and its like, with the number of samples that it says were lost.
    Record(u64),
    /// A frame of a call chain.
    Frame(Printed<'a>),
    /// Under a frame, from `-F +srcline`.
    Source(Option<(&'a str, u32)>, bool),
    /// Any other text. With few fields, only the frames under it show that it starts a sample.
    Header(Header<'a>),
}

#[derive(Default)]
pub struct Header<'a> {
    /// Empty if it is not printed.
    pub task: &'a str,
    pub time: Option<u64>,
    pub period: Option<u64>,
    pub event: Option<&'a str>,
    /// Where the sample was taken, if it has no call chain.
    pub place: Option<Printed<'a>>,
}

pub fn parse(line: &str) -> Line<'_> {
    let Some(first) = words(line).next() else {
        return Line::Blank;
    };
    let frame = hexadecimal(first.text).map(|it| Printed::parse(Some(it), first.after));
    if let Some(frame) = frame.filter(|_| line[..indent(line)].contains('\t')) {
        return Line::Frame(frame);
    }
    if let Some((_, record)) = line.split_once("PERF_RECORD_") {
        let lost = record.strip_prefix("LOST lost ").and_then(decimal);
        return Line::Record(lost.unwrap_or(0));
    }
    let header = header(line);
    // Mail and terminals turn the tab into spaces. A task may be called `dd`, though.
    let has_more = || words(first.after).any(|it| is_address(&it));
    let is_padded = indent(line) > 0 && first.width != ADDRESS_WIDTH;
    match frame {
        _ if header.time.is_some() => Line::Header(header),
        _ if first.text.starts_with('#') => Line::Comment,
        Some(frame) if is_padded && header.event.is_none() && !has_more() => Line::Frame(frame),
        _ => source(line).unwrap_or(Line::Header(header)),
    }
}

fn is_address(word: &Word) -> bool {
    word.width >= ADDRESS_WIDTH && hexadecimal(word.text).is_some()
}

fn is_event(word: &Word) -> bool {
    word.text.ends_with(':') && word.text.contains(|c: char| c.is_ascii_alphabetic())
}

fn header(line: &str) -> Header<'_> {
    let mut header = Header::default();
    let (mut rest, mut after_task) = (line, "");
    if let Some(stamp) = words(line).find(|it| time_stamp(it.text).is_some()) {
        (header.time, rest, after_task) = (time_stamp(stamp.text), stamp.after, stamp.onwards);
        let period = words(rest).next().filter(|it| !is_address(it));
        if let Some(word) = period.filter(|it| decimal(it.text).is_some()) {
            (header.period, rest) = (decimal(word.text), word.after);
        }
        if let Some(word) = words(rest).next().filter(is_event) {
            (header.event, rest) = (word.text.strip_suffix(':'), word.after);
        }
    } else {
        for word in words(line) {
            let period = decimal(word.text).filter(|_| word.width >= PERIOD_WIDTH);
            if after_task.is_empty() && (period.is_some() || is_event(&word) || is_address(&word)) {
                after_task = word.onwards;
            }
            if is_address(&word) {
                break;
            } else if is_event(&word) {
                (header.event, rest) = (word.text.strip_suffix(':'), word.after);
                break;
            }
            header.period = period;
        }
    }
    header.place = place(rest, &header);
    let is_padded = line.trim_ascii_start().contains("  ") || header.time.is_none();
    header.task = task(&line[..line.len() - after_task.len()], is_padded);
    header
}

/// What comes before `pid/tid` or `[cpu]`. Only padding tells an id from the end of `worker 3`.
fn task(start: &str, is_padded: bool) -> &str {
    let is_id = |text: &str| text == "-1" || decimal(text).is_some();
    let ends_task = |word: &Word| {
        let cpu = word
            .text
            .strip_prefix('[')
            .and_then(|it| it.strip_suffix(']'));
        let is_wide =
            word.width >= ID_WIDTH + usize::from(word.onwards.len() + word.width < start.len());
        let is_last = || words(word.after).all(|it| !is_id(it.text));
        cpu.is_some_and(|it| it.len() >= 3 && is_id(it))
            || (word.text.split_once('/')).is_some_and(|(pid, tid)| is_id(pid) && is_id(tid))
            || (is_id(word.text) && (is_wide || (!is_padded && is_last())))
    };
    // A name has at most 15 bytes.
    let end = words(start).take(9).find(ends_task);
    start[..start.len() - end.map_or(0, |it| it.onwards.len())].trim_ascii()
}

/// `rest` follows the event. A data address may come before the code's, and a branch's target
/// after it. A tracepoint's text may hold anything.
fn place<'a>(rest: &'a str, header: &Header) -> Option<Printed<'a>> {
    let rest = rest.split_once(" => ").map_or(rest, |(from, _)| from);
    let length = rest.trim_ascii_start().len();
    let is_first = |word: &Word| word.onwards.len() == length;
    let is_candidate =
        |it: &Word| is_address(it) || (is_first(it) && hexadecimal(it.text).is_some());
    let word = words(rest).filter(is_candidate).last()?;
    let place = Printed::parse(hexadecimal(word.text), word.after);
    let is_sure = place.has_offset || word.after.ends_with(')');
    let fits = match is_address(&word) {
        true => place.is_symbol() && (is_sure || is_first(&word) || header.event.is_none()),
        false => is_sure && header.time.is_some(),
    };
    fits.then_some(place)
}

/// `  file.c:12`, or `  object[address]` where perf found no line.
fn source(line: &str) -> Option<Line<'_>> {
    let text = line.strip_prefix("  ")?.trim_ascii_start();
    let before_mark = text.strip_suffix(" (inlined)");
    let text = before_mark.unwrap_or(text);
    if text.contains(' ') {
        return None;
    }
    let place = text.rsplit_once(':');
    let place = place.and_then(|(file, number)| Some((file, number.parse().ok()?)));
    let is_source = place.is_some() || text.ends_with(']') || text.contains('+');
    let place = place.filter(|&(file, line)| file != "??" && line > 0);
    is_source.then_some(Line::Source(place, before_mark.is_some()))
}

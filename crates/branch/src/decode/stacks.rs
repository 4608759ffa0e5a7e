//! Branch stacks, as LBR and AMD's CPUs give them: each sample is a short trace of its own.

use std::io::Seek;

use kflame_perfdata::records::{Branch, Reader, Sample, in_time_order, kind};

use super::walk::Walker;
use super::{Counts, Sink};
use crate::flow::{Event, Exit, Gap, Kind, Space, Task};
use crate::recording::{Error, Recording};

pub(super) fn replay(recording: &Recording, sink: &mut dyn Sink) -> Result<Counts, Error> {
    (&recording.file).rewind()?;
    let mut reader = Reader::open(&recording.file)?;
    let mut walker = Walker::new(recording);
    let (mut samples, mut entries, mut empty, mut is_wanted) = (0, 0, 0, true);
    in_time_order(&mut reader, |header, record| {
        let parse = || Sample::parse(&record, &header.events);
        let sample = (record.kind == kind::SAMPLE && is_wanted).then(parse);
        let Some(sample) = sample.flatten().filter(|it| it.branches().next().is_some()) else {
            return Ok(());
        };
        let mut branches: Vec<Branch> = sample.branches().collect();
        let recorded = branches.len() as u64;
        branches.retain(|it| it.from != 0 || it.to != 0);
        branches.reverse();
        samples += 1;
        entries += recorded;
        empty += recorded - branches.len() as u64;

        let Sample { pid, tid, cpu, .. } = sample;
        let (space, _) = (recording.history).space(pid, sample.time.unwrap_or(u64::MAX));
        walker.events.push(Event::Task(Task { pid, tid, cpu }));
        walker.set_space(space);
        walker.events.extend(sample.time.map(Event::Time));
        walker.gap(Gap::NotRecorded);
        let event = &header.events.attributes()[sample.event];
        if event.has_branch_call_stacks() {
            add_calls(recording, space, &branches, &mut walker.events);
        } else {
            // Some CPUs give the newest entry twice.
            if let [.., before, newest] = branches[..]
                && before == newest
                && !can_repeat(&mut walker, newest, event.has_every_branch())
            {
                branches.pop();
            }
            for Branch { from, to } in branches {
                // With only some kinds recorded, what ran between two of them is not known.
                if !event.has_every_branch() && walker.at.is_some() {
                    walker.gap(Gap::NotRecorded);
                }
                walker.branch(from, to);
            }
        }
        sink.progress(samples as f64 / recording.index.branch_stacks as f64);
        is_wanted = sink.take(&walker.events).is_continue();
        walker.events.clear();
        Ok(())
    })?;
    Ok(vec![
        ("samples", samples),
        ("branch entries", entries),
        ("empty entries", empty),
    ])
}

/// Whether the program can have taken this branch twice with no recorded one between.
fn can_repeat(walker: &mut Walker, branch: Branch, has_every_branch: bool) -> bool {
    !has_every_branch || walker.runs_straight(branch.to, branch.from)
}

/// In call-stack mode the entries are the calls under way, so no code is needed to tell that.
fn add_calls(recording: &Recording, space: Space, calls: &[Branch], events: &mut Vec<Event>) {
    events.extend(calls.first().map(|call| Event::Enter { to: call.from }));
    let mut callee = None;
    for &Branch { from, to } in calls {
        // The function that was called may have jumped to the one that makes the next call.
        events.extend(callee.replace(to).map(|entry| Event::Branch {
            exit: Exit {
                kind: Kind::Jump,
                from: entry,
                next: entry,
            },
            to: from,
        }));
        let length = recording.instruction(space, from).map_or(0, |it| it.length);
        let exit = Exit {
            kind: Kind::Call,
            from,
            next: from.wrapping_add(length.into()),
        };
        events.push(Event::Branch { exit, to });
    }
}

//! Joins the slices of all rings into one flow.

use std::ops::ControlFlow;

use rustc_hash::FxHashMap;

use super::lane::Item;
use super::script::{Place, Slice};
use crate::decode::Sink;
use crate::flow::{Event, Gap, Space, Task};

pub struct Stitcher {
    is_timed: bool,
    /// Where each task's last slice ended, and in which space it began.
    places: FxHashMap<(u32, Option<u32>), (Place, Space)>,
    seam: Vec<Event>,
}

impl Stitcher {
    pub fn new(is_timed: bool) -> Self {
        Self {
            is_timed,
            places: FxHashMap::default(),
            seam: Vec::new(),
        }
    }

    pub fn give(&mut self, item: Item, sink: &mut dyn Sink) -> ControlFlow<()> {
        match item {
            Item::Missed(task, gap) => match self.places.get_mut(&task.key()) {
                Some((place @ (Place::At(_) | Place::Outside), space)) => {
                    *place = Place::Lost(gap);
                    sink.take(&[Event::Task(task), Event::Space(*space), Event::Gap(gap)])
                }
                _ => ControlFlow::Continue(()),
            },
            Item::Slice(_, slice, []) if !matches!(slice.start, Place::At(_)) => {
                ControlFlow::Continue(())
            }
            Item::Slice(task, slice, events) => {
                self.sew(task, slice);
                sink.take(&self.seam)?;
                sink.take(events)
            }
        }
    }

    fn sew(&mut self, task: Task, slice: &Slice) {
        let before = self.places.insert(task.key(), (slice.end, slice.space));
        let before = before.map(|it| it.0);
        self.seam.clear();
        (self.seam).extend([Event::Task(task), Event::Space(slice.space)]);
        (self.seam).extend(self.is_timed.then_some(Event::Time(slice.time)));
        if before == Some(slice.start) {
            return;
        }
        if let Some(Place::At(_)) = before {
            self.seam.push(Event::Gap(match slice.start {
                Place::Lost(gap) => gap,
                _ => Gap::NotRecorded,
            }));
        }
        if let Place::At(to) = slice.start {
            self.seam.push(Event::Enter { to });
        }
    }
}

//! Joins the fragments of all rings into one flow.

use std::ops::ControlFlow;

use rustc_hash::FxHashMap;

use super::fragments::{Fragment, Place};
use super::queue::Item;
use crate::decode::Sink;
use crate::flow::{Event, Gap, Space, Task};

pub struct Joiner {
    is_timed: bool,
    /// Where each task's last fragment ended, and in which space it began.
    places: FxHashMap<(u32, Option<u32>), (Place, Space)>,
    bridge: Vec<Event>,
}

impl Joiner {
    pub fn new(is_timed: bool) -> Self {
        Self {
            is_timed,
            places: FxHashMap::default(),
            bridge: Vec::new(),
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
            Item::Fragment(_, fragment, []) if !matches!(fragment.start, Place::At(_)) => {
                ControlFlow::Continue(())
            }
            Item::Fragment(task, fragment, events) => {
                self.bridge(task, fragment);
                sink.take(&self.bridge)?;
                sink.take(events)
            }
        }
    }

    fn bridge(&mut self, task: Task, fragment: &Fragment) {
        let before = self
            .places
            .insert(task.key(), (fragment.end, fragment.space));
        let before = before.map(|it| it.0);
        self.bridge.clear();
        (self.bridge).extend([Event::Task(task), Event::Space(fragment.space)]);
        (self.bridge).extend(self.is_timed.then_some(Event::Time(fragment.time)));
        if before == Some(fragment.start) {
            return;
        }
        if let Some(Place::At(_)) = before {
            self.bridge.push(Event::Gap(match fragment.start {
                Place::Lost(gap) => gap,
                _ => Gap::NotRecorded,
            }));
        }
        if let Place::At(to) = fragment.start {
            self.bridge.push(Event::Enter { to });
        }
    }
}

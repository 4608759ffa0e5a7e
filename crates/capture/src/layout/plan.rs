//! Turns moves into what the programs do: offsets from a base, and windows to fetch.

use std::ops::Range;

use super::lesson::WORD;
use super::measure::Move;
use crate::bpf::types::{limit, peek, turn, turn_op};

const WORD_BYTES: i32 = WORD as i32;
/// Copying more than this to reach a word costs more than another helper call.
const WORTHWHILE_BYTES: usize = 11 * WORD as usize;

/// Where a walk has got to. Offsets count from the anchor, or from the last pointer followed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Place {
    slot: i32,
    earlier_slot: i32,
    window: Range<i32>,
    use_windows: bool,
}

/// What the programs do for one move: a turn, or a check of the word at `peek`, or both in that order.
pub(super) struct Step {
    pub turn: Option<turn>,
    pub peek: Option<peek>,
    pub after: Place,
}

impl Place {
    pub fn at_anchor(use_windows: bool) -> Self {
        Self {
            use_windows,
            ..Self::default()
        }
    }

    /// `ahead` are the moves that are sure to follow.
    pub fn step<'a>(&self, way: &Move, ahead: impl Iterator<Item = &'a Move>) -> Step {
        let turn = |op: turn_op, link| turn {
            op: op.0 as u16,
            slot: biased(self.slot),
            link,
            ..Default::default()
        };
        let (turn, mut after) = match *way {
            Move::End(position) => {
                let end = turn {
                    slot: biased(self.slot - position),
                    ..turn(turn_op::TURN_END, peek::default())
                };
                return Step {
                    turn: Some(end),
                    peek: None,
                    after: self.clone(),
                };
            }
            Move::Fixed(distance) => {
                let slot = self.slot + distance;
                (
                    None,
                    Self {
                        slot,
                        ..self.clone()
                    },
                )
            }
            Move::Register => (
                Some(turn(turn_op::TURN_REGISTER, peek::default())),
                self.after_jump(WORD_BYTES),
            ),
            Move::Link {
                ref links,
                distance,
                switches_stack,
            } => {
                let (op, mut from) = match (links[0].before_jump, switches_stack) {
                    (true, _) => (
                        turn_op::TURN_EARLIER_LINK,
                        self.after_jump(self.earlier_slot),
                    ),
                    (false, true) => (turn_op::TURN_SWITCH, self.clone()),
                    (false, false) => (turn_op::TURN_LINK, self.clone()),
                };
                let link = from.peek(from.slot + links[0].offset, &[]);
                (Some(turn(op, link)), self.after_jump(distance))
            }
        };
        let later = match self.use_windows {
            true => offsets_read(after.slot, ahead),
            false => Vec::new(),
        };
        let peek = Some(after.peek(after.slot, &later));
        Step { turn, peek, after }
    }

    /// Reads the word at this place again.
    pub fn last_word(&self) -> peek {
        self.clone().peek(self.slot, &[])
    }

    /// Whether the window reaches past the top of the interrupt stack that `ahead` goes on to leave.
    pub fn overruns<'a>(&self, ahead: impl Iterator<Item = &'a Move>) -> bool {
        let mut slot = self.slot;
        for way in ahead {
            match way {
                Move::Fixed(distance) => slot += distance,
                Move::Link { switches_stack, .. } => {
                    return *switches_stack && self.window.end > slot + 2 * WORD_BYTES;
                }
                _ => break,
            }
        }
        false
    }

    fn after_jump(&self, slot: i32) -> Self {
        Self {
            slot,
            earlier_slot: self.slot,
            window: 0..0,
            use_windows: self.use_windows,
        }
    }

    /// Unless the window holds the word, fetches one that takes in as many of `later` as pays.
    fn peek(&mut self, offset: i32, later: &[i32]) -> peek {
        if !self.use_windows {
            return peek {
                offset: biased(offset),
                ..Default::default()
            };
        }
        let mut window_bytes = 0;
        if !self.window.contains(&offset) {
            let mut window = offset..offset + WORD_BYTES;
            for &next in later {
                let wider = window.start.min(next)..window.end.max(next + WORD_BYTES);
                if wider.len()
                    > (window.len() + WORTHWHILE_BYTES).min(limit::MAX_WINDOW_BYTES.0 as _)
                {
                    break;
                }
                window = wider;
            }
            window_bytes = window.len() as u8;
            self.window = window;
        }
        peek {
            offset: biased(self.window.start),
            offset_in_window: (offset - self.window.start) as u8,
            window_bytes,
        }
    }
}

/// What the moves read before the base changes.
fn offsets_read<'a>(mut slot: i32, moves: impl Iterator<Item = &'a Move>) -> Vec<i32> {
    let mut offsets = Vec::new();
    for way in moves.take(limit::MAX_WINDOW_BYTES.0 as usize / WORD as usize) {
        if let Move::Fixed(distance) = way {
            slot += distance;
            offsets.push(slot);
            continue;
        }
        if let Move::Link { links, .. } = way
            && !links[0].before_jump
        {
            offsets.push(slot + links[0].offset);
        }
        break;
    }
    offsets
}

fn biased(offset: i32) -> u16 {
    (offset + limit::OFFSET_BIAS.0 as i32) as u16
}

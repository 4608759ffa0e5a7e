//! Bytes from the terminal, as keys and clicks.
//!
//! crossterm's reader is not used, because it spins on a terminal that has hung up, and takes an
//! arrow key whose bytes arrive one by one, as on a serial line, for Esc and two letters.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Input {
    Char(char),
    /// With a lowercase letter.
    Control(char),
    Up,
    Down,
    Left,
    Right,
    PageUp,
    PageDown,
    Home,
    End,
    Enter,
    Tab,
    Backspace,
    Escape,
    /// A column and a row, from 0.
    Click(u16, u16),
    RightClick,
    WheelUp,
    WheelDown,
}

const ESCAPE: u8 = 0x1b;

#[derive(Default)]
pub struct Decoder {
    pending: Vec<u8>,
}

impl Decoder {
    pub fn feed(&mut self, bytes: &[u8]) -> Vec<Input> {
        let mut inputs = Vec::new();
        for &byte in bytes {
            // These start afresh, so that Ctrl-C gets through whatever came before it.
            let ends_escape = self.pending == [ESCAPE] && !matches!(byte, b'[' | b'O');
            let breaks_character = byte.is_ascii() && !self.pending.starts_with(&[ESCAPE]);
            if byte < b' ' || ends_escape || breaks_character {
                inputs.extend(self.give_up());
            }
            self.pending.push(byte);
            if is_whole(&self.pending) {
                inputs.extend(decode(&self.pending));
                self.pending.clear();
            }
        }
        inputs
    }

    pub fn is_midway(&self) -> bool {
        !self.pending.is_empty()
    }

    /// No more of the sequence is coming.
    pub fn give_up(&mut self) -> Option<Input> {
        (std::mem::take(&mut self.pending) == [ESCAPE]).then_some(Input::Escape)
    }
}

fn is_whole(bytes: &[u8]) -> bool {
    match bytes {
        [ESCAPE] | [ESCAPE, _] => false,
        // The function keys of the Linux console.
        [ESCAPE, b'[', b'['] => false,
        [ESCAPE, b'[', b'M', report @ ..] => report.len() == 3,
        [ESCAPE, .., last] => *last >= b'@' || bytes.len() > 32,
        _ => !str::from_utf8(bytes).is_err_and(|error| error.error_len().is_none()),
    }
}

fn decode(bytes: &[u8]) -> Option<Input> {
    Some(match bytes {
        b"\r" | b"\n" => Input::Enter,
        b"\t" => Input::Tab,
        b"\x7f" | b"\x08" => Input::Backspace,
        [letter @ 1..=26] => Input::Control(char::from(b'a' + letter - 1)),
        [ESCAPE, b'[', b'[', _] => return None,
        [ESCAPE, b'[', b'M', button, column, row] => {
            let [button, column, row] = [button, column, row].map(|it| u16::from(it - b' '));
            return mouse(button, column, row);
        }
        [ESCAPE, b'[', b'<', report @ .., b'M'] => {
            let mut numbers = str::from_utf8(report).ok()?.split(';');
            let mut number = || numbers.next()?.parse().ok();
            return mouse(number()?, number()?, number()?);
        }
        [ESCAPE, .., b'A'] => Input::Up,
        [ESCAPE, .., b'B'] => Input::Down,
        [ESCAPE, .., b'C'] => Input::Right,
        [ESCAPE, .., b'D'] => Input::Left,
        [ESCAPE, .., b'H'] | b"\x1b[1~" | b"\x1b[7~" => Input::Home,
        [ESCAPE, .., b'F'] | b"\x1b[4~" | b"\x1b[8~" => Input::End,
        b"\x1b[5~" => Input::PageUp,
        b"\x1b[6~" => Input::PageDown,
        _ => {
            let first = str::from_utf8(bytes).ok()?.chars().next();
            Input::Char(first.filter(|it| !it.is_control())?)
        }
    })
}

fn mouse(button: u16, column: u16, row: u16) -> Option<Input> {
    const MODIFIERS: u16 = 0b1_1100;
    match button & !MODIFIERS {
        0 => Some(Input::Click(column.checked_sub(1)?, row.checked_sub(1)?)),
        2 => Some(Input::RightClick),
        64 => Some(Input::WheelUp),
        65 => Some(Input::WheelDown),
        _ => None,
    }
}

use ratatui::layout::Rect;
use ratatui::style::Color;

use super::*;
use crate::terminal::input::Input::*;
use crate::terminal::painter::Painter;

#[test]
fn sequences_may_arrive_byte_by_byte() {
    let bytes = "\x1b[A\x1bOBé\x1b[1;5C\x1b[<0;300;7M\x1b[<0;300;7m\x1b[M`!!\x1b[[A\x1b[6~\x1bq";
    let mut decoder = Decoder::default();
    let inputs: Vec<_> = bytes.bytes().flat_map(|it| decoder.feed(&[it])).collect();
    let expected = [
        Up,
        Down,
        Char('é'),
        Right,
        Click(299, 6),
        WheelUp,
        PageDown,
        Escape,
        Char('q'),
    ];
    assert_eq!(inputs, expected);
}

#[test]
fn only_changes_are_painted_and_sixteen_colours_use_their_old_codes() {
    let mut picture = Buffer::empty(Rect::new(0, 0, 4, 1));
    picture.set_string(0, 0, "a", Style::new().fg(Color::White).bg(Color::Cyan));
    let mut painter = Painter::new(Palette::Sixteen);
    let bytes = String::from_utf8(painter.paint(picture.clone()).unwrap()).unwrap();
    assert!(bytes.contains("\x1b[97;46ma"), "{bytes:?}");
    assert_eq!(painter.paint(picture).unwrap(), b"");
}

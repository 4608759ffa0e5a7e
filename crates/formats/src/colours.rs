//! The hue of a frame tells whose code it is. The shade depends on its name alone, so a function
//! keeps its colour from one redraw, and one run, to the next.

use inferno::flamegraph::color::Color;
use kflame_profile::{Frame, FrameKind};

/// For what is not code.
pub(crate) const GREY: Color = Color::new(205, 205, 210);

pub(crate) fn of_frame(frame: &Frame) -> Color {
    let (dark, light): ([u8; 3], [u8; 3]) = match frame.kind {
        FrameKind::Kernel if frame.module.is_some() => ([105, 170, 235], [165, 210, 250]),
        FrameKind::Kernel => ([240, 140, 70], [252, 205, 115]),
        FrameKind::Bpf => ([185, 140, 230], [215, 185, 245]),
        FrameKind::User => ([105, 195, 120], [175, 225, 150]),
        FrameKind::Label => return GREY,
    };
    let shade = u32::from(shade(&frame.name));
    let mix = |i: usize| dark[i] + (u32::from(light[i] - dark[i]) * shade / 255) as u8;
    Color::new(mix(0), mix(1), mix(2))
}

/// A byte of FNV-1a, which unlike the hashers of `std` is the same in every build.
fn shade(name: &str) -> u8 {
    let hash = name.bytes().fold(0x811c_9dc5_u32, |hash, byte| {
        (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193)
    });
    (hash ^ (hash >> 16)) as u8
}

//! The hue of a frame tells whose code it is. The shade depends on its name alone, so a function
//! keeps its colour from one redraw, one view and one run to the next.

use crate::{Change, Frame, FrameKind, Profile};

/// Red, green and blue. Every colour here is light enough for black text.
pub type Rgb = [u8; 3];

/// Whose code a frame is, as pictures tell it apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    Driver,
    Kernel,
    Bpf,
    User,
    /// Not code: a value that splits the profile, or a mark.
    Nobody,
}

impl Profile {
    pub fn owner(&self, frame: &Frame) -> Owner {
        match frame.kind {
            FrameKind::Kernel if self.is_driver(frame) => Owner::Driver,
            FrameKind::Kernel => Owner::Kernel,
            FrameKind::Bpf => Owner::Bpf,
            FrameKind::User => Owner::User,
            FrameKind::Label => Owner::Nobody,
        }
    }

    fn is_driver(&self, frame: &Frame) -> bool {
        if self.driver.is_empty() {
            return frame.module.is_some();
        }
        // The parts and clones that a compiler makes of a function, and its namesakes.
        let function = frame.name.split(['.', '#']).next().unwrap_or_default();
        let names = [&*frame.name, function]
            .into_iter()
            .chain(frame.module.as_deref());
        names.into_iter().any(|name| self.driver.contains(name))
    }
}

impl Owner {
    pub fn colour(self, name: &str) -> Rgb {
        let (dark, light) = match self {
            Self::Driver => ([105, 170, 235], [165, 210, 250]),
            Self::Kernel => ([240, 140, 70], [252, 205, 115]),
            Self::Bpf => ([185, 140, 230], [215, 185, 245]),
            Self::User => ([105, 195, 120], [175, 225, 150]),
            Self::Nobody => return [205, 205, 210],
        };
        mix(dark, light, f64::from(shade(name)) / 255.0)
    }
}

impl Change {
    /// Red for more, blue for less, and near white for the same.
    pub fn colour(&self) -> Rgb {
        let strongest = if self.difference() > 0.0 {
            [250, 90, 80]
        } else {
            [80, 140, 250]
        };
        mix([232, 232, 232], strongest, self.strength().abs().powf(0.75))
    }
}

fn mix(from: Rgb, to: Rgb, share: f64) -> Rgb {
    [0, 1, 2].map(|i| (f64::from(from[i]) + (f64::from(to[i]) - f64::from(from[i])) * share) as u8)
}

/// A byte of FNV-1a, which unlike the hashers of `std` is the same in every build.
fn shade(name: &str) -> u8 {
    let hash = name.bytes().fold(0x811c_9dc5_u32, |hash, byte| {
        (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193)
    });
    (hash ^ (hash >> 16)) as u8
}

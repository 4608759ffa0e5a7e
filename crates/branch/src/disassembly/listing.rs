//! A whole function, instruction by instruction.

use super::Isa;

pub struct Listed<'a> {
    pub offset: usize,
    pub bytes: &'a [u8],
    pub text: String,
    /// Where a branch goes, if the code says.
    pub target: Option<u64>,
}

impl Isa {
    /// Every byte is in one item. Those that are no instruction are given as data.
    pub fn list(self, code: &[u8], start: u64) -> Vec<Listed<'_>> {
        let (mut all, mut offset) = (Vec::new(), 0);
        let mut constants = Constants::default();
        while offset < code.len() {
            let (rest, address) = (&code[offset..], start.wrapping_add(offset as u64));
            let mut target = None;
            let literal = rest
                .first_chunk()
                .filter(|_| constants.literal == Some(address));
            let (length, text) = match (literal, self.decode(rest, address)) {
                (Some(&bytes), _) => {
                    target = Some(u64::from_le_bytes(bytes));
                    (8, format!(".quad {:#x}", u64::from_le_bytes(bytes)))
                }
                (_, Some(instruction)) => {
                    let word = rest.first_chunk().map_or(0, |&it| u32::from_le_bytes(it));
                    let by_register =
                        (self == Self::Arm64).then(|| constants.follow(word, address));
                    target = instruction.target.or(by_register.flatten());
                    let text = self.text(rest, address);
                    (
                        instruction.length.into(),
                        text.unwrap_or_else(|| format!(".inst {word:#010x}")),
                    )
                }
                _ => (1, format!(".byte {:#04x}", rest[0])),
            };
            all.push(Listed {
                offset,
                bytes: &rest[..length],
                text,
                target,
            });
            offset += length;
        }
        all
    }
}

/// arm64 code calls afar by building the address in a register, or by loading it from nearby.
#[derive(Default)]
struct Constants {
    /// The register that the instructions just before have set, and its value.
    built: Option<(u32, u64)>,
    literal: Option<u64>,
}

impl Constants {
    /// Gives the target if this is a branch through a register whose value is known.
    fn follow(&mut self, word: u32, address: u64) -> Option<u64> {
        const MOVN: u32 = 0x125;
        const MOVZ: u32 = 0x1a5;
        const MOVK: u32 = 0x1e5;
        const LOAD_LITERAL: u32 = 0x58;
        let before = self.built.take();
        let value_of = |register: u32| before.filter(|it| it.0 == register & 31).map(|it| it.1);
        let shift = 16 * (word >> 21 & 3);
        let part = u64::from(word >> 5 & 0xffff) << shift;
        let value = match word >> 23 {
            MOVN => Some(!part),
            MOVZ => Some(part),
            MOVK => value_of(word).map(|it| it & !(0xffff << shift) | part),
            _ => None,
        };
        self.built = value.map(|it| (word & 31, it));
        if word >> 24 == LOAD_LITERAL {
            let words = ((word << 8) as i32) >> 13;
            self.literal = Some(address.wrapping_add_signed(4 * i64::from(words)));
        }
        let is_br_or_blr = word & 0xffdf_fc1f == 0xd61f_0000;
        value_of(word >> 5).filter(|_| is_br_or_blr)
    }
}

//! Numbers, names and strings, appended to a line. `std::fmt` would cost more than the tracing.

use crate::constants::Set;

const HEX_DIGITS: &[u8; 16] = b"0123456789abcdef";

pub(super) trait Out {
    fn bytes(&mut self) -> &mut Vec<u8>;

    #[inline]
    fn text(&mut self, text: &str) -> &mut Self {
        self.bytes().extend_from_slice(text.as_bytes());
        self
    }

    fn number(&mut self, value: impl itoa::Integer) -> &mut Self {
        self.text(itoa::Buffer::new().format(value))
    }

    /// With `0x`, unless it is 0.
    fn hex(&mut self, value: u64) -> &mut Self {
        if value == 0 {
            return self.text("0");
        }
        let places = (0..=value.ilog2() / 4).rev();
        let digits = places.map(|place| HEX_DIGITS[(value >> (4 * place) & 15) as usize]);
        self.text("0x").bytes().extend(digits);
        self
    }

    fn octal(&mut self, value: u64) -> &mut Self {
        let places = (0..=((value | 1).ilog2() / 3).max(1)).rev();
        let digits = places.map(|place| b'0' + (value >> (3 * place) & 7) as u8);
        self.text("0").bytes().extend(digits);
        self
    }

    fn pointer(&mut self, address: u64) -> &mut Self {
        match address {
            0 => self.text("NULL"),
            _ => self.hex(address),
        }
    }

    /// The names that `value` has in `set`, and in figures whatever has none.
    fn named(&mut self, set: &Set, value: u64) -> &mut Self {
        let (mut named_bits, mut separator) = (0, "");
        for constant in &set.constants {
            if value & constant.mask == constant.value && constant.mask & named_bits == 0 {
                self.text(separator).text(constant.name);
                (named_bits, separator) = (named_bits | constant.mask, "|");
            }
        }
        match value & !named_bits {
            0 if !separator.is_empty() => self,
            rest @ ..1024 if set.is_enum => self.number(rest),
            rest => self.text(separator).hex(rest),
        }
    }

    /// As a C string, in printable ASCII.
    fn quoted(&mut self, bytes: &[u8], cut: bool) -> &mut Self {
        let out = self.text("\"").bytes();
        for (index, &byte) in bytes.iter().enumerate() {
            match byte {
                b'"' | b'\\' => out.extend_from_slice(&[b'\\', byte]),
                b' '..=b'~' => out.push(byte),
                b'\t'..=b'\r' => out.extend_from_slice(&[b'\\', b"tnvfr"[usize::from(byte - 9)]]),
                _ => {
                    let [high, middle, low] = [6, 3, 0].map(|shift| b'0' + (byte >> shift & 7));
                    let digit_follows = matches!(bytes.get(index + 1), Some(b'0'..=b'7'));
                    match byte {
                        ..8 if !digit_follows => out.extend_from_slice(&[b'\\', low]),
                        ..64 if !digit_follows => out.extend_from_slice(&[b'\\', middle, low]),
                        _ => out.extend_from_slice(&[b'\\', high, middle, low]),
                    }
                }
            }
        }
        self.text(if cut { "\"..." } else { "\"" })
    }

    /// As a JSON string. A byte that is not UTF-8 becomes the text `\xNN`.
    fn json(&mut self, bytes: &[u8]) -> &mut Self {
        let digits = |byte: u8| [byte >> 4, byte & 15].map(|it| HEX_DIGITS[usize::from(it)]);
        self.text("\"");
        for chunk in bytes.utf8_chunks() {
            for letter in chunk.valid().chars() {
                match letter {
                    '"' | '\\' => self.bytes().extend([b'\\', letter as u8]),
                    ' '..='~' => self.bytes().push(letter as u8),
                    ..'\u{a0}' => self.text("\\u00").bytes().extend(digits(letter as u8)),
                    _ => _ = self.text(letter.encode_utf8(&mut [0; 4])),
                }
            }
            for &byte in chunk.invalid() {
                self.text("\\\\x").bytes().extend(digits(byte));
            }
        }
        self.text("\"")
    }
}

impl Out for Vec<u8> {
    #[inline]
    fn bytes(&mut self) -> &mut Vec<u8> {
        self
    }
}

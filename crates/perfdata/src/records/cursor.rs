//! Reads fields in the recording machine's byte order. Past the end, each gives `None`.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ByteOrder {
    Little,
    Big,
}

impl ByteOrder {
    pub(crate) fn of_magic(start: &[u8]) -> Option<Self> {
        match start.first_chunk()? {
            b"PERFILE2" => Some(Self::Little),
            b"2ELIFREP" => Some(Self::Big),
            _ => None,
        }
    }

    #[inline]
    pub fn u64(self, bytes: [u8; 8]) -> u64 {
        match self {
            Self::Little => u64::from_le_bytes(bytes),
            Self::Big => u64::from_be_bytes(bytes),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Cursor<'a> {
    pub rest: &'a [u8],
    pub order: ByteOrder,
}

impl<'a> Cursor<'a> {
    pub fn new(rest: &'a [u8], order: ByteOrder) -> Self {
        Self { rest, order }
    }

    #[inline]
    pub fn bytes(&mut self, count: u64) -> Option<&'a [u8]> {
        self.rest.split_off(..usize::try_from(count).ok()?)
    }

    /// Moves past `count` bytes, and gives a cursor over them.
    #[inline]
    pub fn part(&mut self, count: u64) -> Option<Self> {
        Some(Self::new(self.bytes(count)?, self.order))
    }

    #[inline]
    fn little_endian<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (&(mut bytes), rest) = self.rest.split_first_chunk()?;
        self.rest = rest;
        if self.order == ByteOrder::Big {
            bytes.reverse();
        }
        Some(bytes)
    }

    #[inline]
    pub fn u16(&mut self) -> Option<u16> {
        self.little_endian().map(u16::from_le_bytes)
    }

    #[inline]
    pub fn u32(&mut self) -> Option<u32> {
        self.little_endian().map(u32::from_le_bytes)
    }

    #[inline]
    pub fn u64(&mut self) -> Option<u64> {
        self.little_endian().map(u64::from_le_bytes)
    }

    /// All that is left, as 64-bit words.
    pub fn words(self) -> impl Iterator<Item = u64> + use<'a> {
        let words = self.rest.as_chunks().0.iter();
        words.map(move |&word| self.order.u64(word))
    }

    /// What is left, up to the first NUL.
    pub(crate) fn until_nul(self) -> &'a [u8] {
        self.rest
            .split(|&byte| byte == 0)
            .next()
            .unwrap_or_default()
    }

    pub fn text(self) -> String {
        String::from_utf8_lossy(self.until_nul()).into_owned()
    }

    /// A string that follows its padded length, as features hold them.
    pub(crate) fn counted_text(&mut self) -> Option<String> {
        let length = self.u32()?;
        Some(self.part(length.into())?.text())
    }
}

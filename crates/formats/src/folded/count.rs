//! The number at the end of a folded line. It is decimal, so it never passes through a float.

use std::fmt;

use kflame_profile::Unit;

const MILLION: u128 = Unit::MILLION as u128;
const DECIMALS: i64 = 6;

/// In millionths.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Count(u128);

/// Its text says what is wrong with the line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadCount {
    #[error("is not a stack followed by a count")]
    Missing,
    #[error("has a negative count")]
    Negative,
    #[error("has a count too large for 64 bits")]
    TooLarge,
    #[error("has a count below a millionth")]
    TooSmall,
    #[error("has a comma in its count (write 1234 or 1.5)")]
    HasComma,
}

impl Count {
    pub fn of(value: u64, unit: Unit) -> Self {
        match unit {
            Unit::Millionths => Self(value.into()),
            _ => Self(u128::from(value) * MILLION),
        }
    }

    /// Reads `12`, `0.25` or `1.5e3`, to the nearest millionth.
    pub fn parse(word: &[u8]) -> Result<Self, BadCount> {
        if !matches!(word.first(), Some(b'0'..=b'9' | b'.' | b'+' | b'-')) {
            return Err(BadCount::Missing);
        }
        let word = str::from_utf8(word).map_err(|_| BadCount::Missing)?;
        if let Ok(whole) = word.parse() {
            return Ok(Self::of(whole, Unit::Count));
        }
        let unsigned = word.strip_prefix(['+', '-']).unwrap_or(word);
        let (number, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let exponent: i32 = exponent.parse().map_err(|_| BadCount::Missing)?;
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let digits = || whole.bytes().chain(fraction.bytes());
        if digits().next().is_none() || digits().any(|it| !it.is_ascii_digit() && it != b',') {
            return Err(BadCount::Missing);
        } else if number.contains(',') {
            return Err(BadCount::HasComma);
        } else if digits().all(|it| it == b'0') {
            return Ok(Self(0));
        } else if word.starts_with('-') {
            return Err(BadCount::Negative);
        }

        // One more digit than is kept, to round by.
        let wanted = whole.len() as i64 + i64::from(exponent) + DECIMALS + 1;
        let tenths = (digits().chain(std::iter::repeat(b'0')))
            .take(usize::try_from(wanted).unwrap_or(0))
            .try_fold(0_u128, |sum, digit| {
                sum.checked_mul(10)?.checked_add((digit - b'0').into())
            });
        match tenths.map(|tenths| Self(tenths.saturating_add(5) / 10)) {
            Some(Self(0)) => Err(BadCount::TooSmall),
            Some(count) if count.fits(Unit::Count) => Ok(count),
            _ => Err(BadCount::TooLarge),
        }
    }

    pub fn add(&mut self, other: Self) {
        self.0 = self.0.saturating_add(other.0);
    }

    pub fn times(self, scale: f64) -> Self {
        match scale {
            1.0 => self,
            _ => Self((self.0 as f64 * scale).round() as u128),
        }
    }

    pub fn is_whole(self) -> bool {
        self.0.is_multiple_of(MILLION)
    }

    pub fn rounded(self) -> u128 {
        self.0.saturating_add(MILLION / 2) / MILLION
    }

    pub fn fits(self, unit: Unit) -> bool {
        self <= Self::of(u64::MAX, unit)
    }

    /// Rounds and saturates.
    pub fn value(self, unit: Unit) -> u64 {
        let value = match unit {
            Unit::Millionths => self.0,
            _ => self.rounded(),
        };
        value.try_into().unwrap_or(u64::MAX)
    }
}

impl fmt::Display for Count {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let whole = self.0 / MILLION;
        match self.0 % MILLION {
            0 => write!(f, "{whole}"),
            part => write!(f, "{whole}.{}", format!("{part:06}").trim_end_matches('0')),
        }
    }
}

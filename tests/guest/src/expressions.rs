//! Random integer expressions over the driver's `edges` command, with their values by C's rules.
//! Shares no code with kflame, which it judges.

/// The rounds after which `edges` repeats itself.
pub const ROUNDS: usize = 25;

#[derive(Clone, Copy)]
struct Type {
    bits: u32,
    signed: bool,
}

const fn signed(bits: u32) -> Type {
    Type { bits, signed: true }
}

const fn unsigned(bits: u32) -> Type {
    Type {
        bits,
        signed: false,
    }
}

const INT: Type = signed(32);

/// In the order in which `kft_run_edges` fills them. The first eight are also cast to.
const FIELDS: [Type; 11] = [
    unsigned(8),
    signed(8),
    unsigned(16),
    signed(16),
    unsigned(32),
    signed(32),
    unsigned(64),
    signed(64),
    unsigned(3),
    signed(5),
    unsigned(17),
];

const BINARY: [&str; 18] = [
    "+", "-", "*", "/", "%", "&", "|", "^", "<<", ">>", "==", "!=", "<", "<=", ">", ">=", "&&",
    "||",
];

impl Type {
    fn letter(self) -> char {
        if self.signed { 's' } else { 'u' }
    }

    fn wrap(self, value: i128) -> i128 {
        let spare = 128 - self.bits;
        if self.signed {
            (value << spare) >> spare
        } else {
            value & ((1 << self.bits) - 1)
        }
    }

    fn edge(self, which: usize) -> i128 {
        let top = 1 << (self.bits - 1);
        self.wrap([0, 1, top - 1, top, -1][which % 5])
    }

    fn promoted(self) -> Self {
        if self.bits < INT.bits { INT } else { self }
    }

    /// The usual arithmetic conversions.
    fn common(self, other: Self) -> Self {
        let rank = |kind: &Self| (kind.bits, !kind.signed);
        std::cmp::max_by_key(self.promoted(), other.promoted(), rank)
    }
}

pub struct Expression {
    pub text: String,
    /// One for each round.
    pub values: [i128; ROUNDS],
    kind: Type,
}

impl Expression {
    fn new(text: String, kind: Type, value: impl Fn(usize) -> i128) -> Self {
        let values = std::array::from_fn(|round| kind.wrap(value(round)));
        Self { text, values, kind }
    }

    fn field(index: usize) -> Self {
        let kind = FIELDS[index];
        let text = format!("sample->{}_{}", kind.letter(), kind.bits);
        Self::new(text, kind, |round| kind.edge(round + index * (round / 5)))
    }

    fn int(value: i128) -> Self {
        Self::new(value.to_string(), INT, |_| value)
    }

    fn cast(self, kind: Type) -> Self {
        let text = format!("({}{}){}", kind.letter(), kind.bits, self.text);
        Self::new(text, kind, |round| self.values[round])
    }

    fn unary(self, operator: char) -> Self {
        let text = format!("({operator}{})", self.text);
        match operator {
            '-' => Self::new(text, self.kind.promoted(), |round| -self.values[round]),
            '~' => Self::new(text, self.kind.promoted(), |round| !self.values[round]),
            _ => Self::new(text, INT, |round| (self.values[round] == 0).into()),
        }
    }

    fn binary(self, operator: &str, right: Self) -> Self {
        let common = match operator {
            "<<" | ">>" => self.kind.promoted(),
            _ => self.kind.common(right.kind),
        };
        let kind = match operator {
            "==" | "!=" | "<" | "<=" | ">" | ">=" | "&&" | "||" => INT,
            _ => common,
        };
        let text = format!("({} {operator} {})", self.text, right.text);
        Self::new(text, kind, |round| {
            let [a, b] = [&self, &right].map(|side| common.wrap(side.values[round]));
            match operator {
                "+" => a + b,
                "-" => a - b,
                "*" => a.wrapping_mul(b),
                "/" => a / b,
                "%" => a % b,
                "&" => a & b,
                "|" => a | b,
                "^" => a ^ b,
                "<<" => a << b,
                ">>" => a >> b,
                "==" => (a == b).into(),
                "!=" => (a != b).into(),
                "<" => (a < b).into(),
                "<=" => (a <= b).into(),
                ">" => (a > b).into(),
                ">=" => (a >= b).into(),
                "&&" => (a != 0 && b != 0).into(),
                _ => (a != 0 || b != 0).into(),
            }
        })
    }
}

/// A seeded source of expressions. Signed overflow wraps, as in the kernel; nothing else that C
/// leaves undefined occurs.
pub struct Generator(pub u64);

impl Generator {
    /// An expression with operators nested `depth` deep.
    pub fn expression(&mut self, depth: u32) -> Expression {
        if depth == 0 {
            return Expression::field(self.below(FIELDS.len()));
        }
        let left = self.expression(depth - 1);
        match self.below(8) {
            0 => left.cast(FIELDS[self.below(8)]),
            1 => left.unary(['-', '~', '!'][self.below(3)]),
            _ => {
                let operator = BINARY[self.below(BINARY.len())];
                let right = match (operator, self.expression(depth - 1)) {
                    ("/" | "%", right) => right.binary("|", Expression::int(1)),
                    ("<<" | ">>", right) => right.binary("&", Expression::int(31)),
                    _ if self.below(4) == 0 => Expression::int(self.below(128) as i128),
                    (_, right) => right,
                };
                left.binary(operator, right)
            }
        }
    }

    fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1);
        (self.0 >> 33) as usize % limit
    }
}

//! Arithmetic, comparisons and casts, with C's conversions.

use super::{
    Checked, Checker,
    access::scaled,
    operand::{Location, Operand},
    ty::{Integer, Ty},
};
use crate::{
    Error,
    ir::{BinaryOp, Cond, Int, Test},
    syntax::{Binary, Kind, Node, TypeName, Unary},
};

/// An operand with the node that errors about it point to.
pub(super) type Side<'n> = (&'n Node, Operand);

impl Checker<'_> {
    pub(super) fn unary(&mut self, operator: Unary, of: &Node) -> Checked {
        if operator == Unary::Not {
            return self.condition(of, false).map(Operand::truth);
        }
        if operator == Unary::AddressOf
            && let Some(address) = self.symbol_address(of)
        {
            return address;
        }
        let operand = self.check(of)?;
        let (value, integer) = match operator {
            Unary::Dereference => return self.target(of, operand),
            Unary::AddressOf => return self.address_of(of, operand),
            _ => self.integer(of, operand)?,
        };
        let integer = integer.promoted();
        let value = match (operator, value) {
            (Unary::Negate, Int::Const(value)) => Int::Const(value.wrapping_neg()),
            (Unary::Negate, value) => Int::Negate(value.into()),
            (Unary::Complement, Int::Const(value)) => Int::Const(!value),
            (Unary::Complement, value) => Int::Complement(value.into()),
            (_, value) => value,
        };
        Ok(Operand::integer(integer, integer.wrap(value)))
    }

    pub(super) fn cast(&mut self, to: &TypeName, of: &Node) -> Checked {
        let ty = self.named_type(to)?;
        if matches!(ty, Ty::Bool) {
            return self.condition(of, true).map(Operand::truth);
        }
        let Some(stored) = ty.scalar() else {
            let error = Error::at(&to.span, format!("cannot cast to `{ty}`"));
            return Err(error.hint("only casts to integers and pointers are possible"));
        };
        let operand = self.check(of)?;
        let (value, from) = self.scalar(of, operand)?;
        Ok(Operand::value(ty, stored.convert(value, from)))
    }

    pub(super) fn binary(&mut self, operator: Binary, left: &Node, right: &Node) -> Checked {
        if let Binary::And | Binary::Or = operator {
            let join = if operator == Binary::And {
                Cond::And
            } else {
                Cond::Or
            };
            let (left, right) = (self.condition(left, true)?, self.condition(right, true)?);
            return Ok(Operand::truth(join(left.into(), right.into())));
        }
        // A name may be a constant of the other side's type, so that side goes first.
        let is_right_first = match (&left.kind, &right.kind) {
            (Kind::Name(_) | Kind::Text(_), Kind::Builtin(_) | Kind::Member { .. }) => true,
            (Kind::Name(left), Kind::Name(right)) => {
                !self.is_declared(left) && self.is_declared(right)
            }
            _ => false,
        };
        let (first, second) = match is_right_first {
            true => {
                let second = self.check(right)?;
                (self.beside(left, &second.ty)?, second)
            }
            false => {
                let first = self.check(left)?;
                let second = self.beside(right, &first.ty)?;
                (first, second)
            }
        };
        self.combine(operator, (left, first), (right, second))
    }

    fn combine(&self, operator: Binary, left: Side, right: Side) -> Checked {
        use {BinaryOp as Op, Test as Is};
        let compare = |unsigned, signed, left, right| {
            self.compare(unsigned, signed, left, right)
                .map(Operand::truth)
        };
        let is_address = |side: &Side| side.1.ty.element().is_some();
        let is_literal = |side: &Side| matches!(side.1.at, Location::Literal(_));
        let (unsigned, signed) = match operator {
            Binary::Matches | Binary::NotMatches => {
                return self.glob(left, right, operator == Binary::NotMatches);
            }
            Binary::Equal | Binary::NotEqual if is_literal(&left) || is_literal(&right) => {
                let (text, literal) = if is_literal(&right) {
                    (left, right)
                } else {
                    (right, left)
                };
                return self.equal_text(text, literal, operator == Binary::NotEqual);
            }
            Binary::Equal => return compare(Is::Eq, Is::Eq, left, right),
            Binary::NotEqual => return compare(Is::Ne, Is::Ne, left, right),
            Binary::Less => return compare(Is::Lt, Is::SignedLt, left, right),
            Binary::LessOrEqual => return compare(Is::Le, Is::SignedLe, left, right),
            Binary::Greater => return compare(Is::Gt, Is::SignedGt, left, right),
            Binary::GreaterOrEqual => return compare(Is::Ge, Is::SignedGe, left, right),
            Binary::Subtract if is_address(&left) && is_address(&right) => {
                return self.distance(left, right);
            }
            Binary::Subtract if is_address(&left) => return self.step(Op::Sub, left, right),
            Binary::Add if is_address(&left) => return self.step(Op::Add, left, right),
            Binary::Add if is_address(&right) => return self.step(Op::Add, right, left),
            Binary::Add => (Op::Add, Op::Add),
            Binary::Subtract => (Op::Sub, Op::Sub),
            Binary::Multiply => (Op::Mul, Op::Mul),
            Binary::Divide => (Op::Div, Op::SignedDiv),
            Binary::Remainder => (Op::Rem, Op::SignedRem),
            Binary::BitAnd | Binary::And => (Op::And, Op::And),
            Binary::BitOr | Binary::Or => (Op::Or, Op::Or),
            Binary::BitXor => (Op::Xor, Op::Xor),
            Binary::ShiftLeft => (Op::Shl, Op::Shl),
            Binary::ShiftRight => (Op::Shr, Op::SignedShr),
        };
        self.arithmetic(unsigned, signed, left, right)
    }

    fn arithmetic(&self, unsigned: BinaryOp, signed: BinaryOp, left: Side, right: Side) -> Checked {
        let (a, a_type) = self.integer(left.0, left.1)?;
        let (b, b_type) = self.integer(right.0, right.1)?;
        let shifts = matches!(unsigned, BinaryOp::Shl | BinaryOp::Shr);
        let ty = if shifts {
            a_type.promoted()
        } else {
            a_type.common(b_type)
        };
        let bits = ty.width.bits();
        match (unsigned, &b) {
            (BinaryOp::Div | BinaryOp::Rem, Int::Const(0)) => {
                return Err(Error::at(&right.0.span, "division by zero"));
            }
            (_, &Int::Const(count)) if shifts && count >= bits.into() => {
                let cause = format!("a {bits}-bit value cannot be shifted by {}", count as i64);
                let hint = (bits == 32).then(|| "`1UL` and `(u64)x` have 64 bits".into());
                return Err(Error::at(&right.0.span, cause).hints(hint));
            }
            _ => {}
        }
        let b = if shifts { b } else { ty.convert(b, b_type) };
        let value = Int::binary(
            if ty.signed { signed } else { unsigned },
            ty.convert(a, a_type),
            b,
        );
        let stays_in_range = matches!(
            unsigned,
            BinaryOp::And | BinaryOp::Or | BinaryOp::Xor | BinaryOp::Shr
        );
        Ok(Operand::integer(
            ty,
            if stays_in_range {
                value
            } else {
                ty.wrap(value)
            },
        ))
    }

    fn compare(
        &self,
        unsigned: Test,
        signed: Test,
        left: Side,
        right: Side,
    ) -> Result<Cond, Error> {
        self.refuse_two_strings(&left, &right)?;
        let left_type = left.1.ty.clone();
        let (a, a_type) = self.scalar(left.0, left.1)?;
        let (b, b_type) = self.scalar(right.0, right.1)?;
        // C allows this, but `$retval < 0` on a function that returns a pointer would quietly count nothing.
        if unsigned == Test::Lt && !a_type.signed && self.text(right.0) == "0" {
            let text = self.text(left.0);
            let hint = match left_type {
                Ty::Pointer(_) => format!("`(unsigned long){text} >= -4095` finds error pointers"),
                _ => format!(
                    "a cast makes it signed: `(s{}){text} < 0`",
                    a_type.width.bits()
                ),
            };
            return Err(self
                .misfit(left.0, &left_type, "is never below 0")
                .hint(hint));
        }
        let ty = a_type.common(b_type);
        let operator = if ty.signed { signed } else { unsigned };
        Ok(Cond::Compare(
            operator,
            ty.convert(a, a_type),
            ty.convert(b, b_type),
        ))
    }

    /// A pointer plus or minus a number of elements.
    fn step(&self, operator: BinaryOp, (node, pointer): Side, count: Side) -> Checked {
        let stride = self.stride(node, &pointer.ty)?;
        let ty = pointer.ty.element().map_or(Ty::Void, Ty::clone).pointer();
        let (address, _) = self.scalar(node, pointer)?;
        let (count, _) = self.integer(count.0, count.1)?;
        Ok(Operand::value(
            ty,
            Int::binary(operator, address, scaled(count, stride)),
        ))
    }

    /// The number of elements between two pointers.
    fn distance(&self, left: Side, right: Side) -> Checked {
        let stride = self.stride(left.0, &left.1.ty)?;
        if stride == 0 || stride != self.stride(right.0, &right.1.ty)? {
            let complaint = format!("cannot be subtracted from a `{}`", left.1.ty);
            return Err(self.misfit(right.0, &right.1.ty, &complaint));
        }
        let (a, b) = (
            self.scalar(left.0, left.1)?.0,
            self.scalar(right.0, right.1)?.0,
        );
        let bytes = Int::binary(BinaryOp::Sub, a, b);
        let elements = match stride {
            1 => bytes,
            _ => Int::binary(BinaryOp::SignedDiv, bytes, Int::Const(stride)),
        };
        Ok(Operand::integer(Integer::LONG, elements))
    }
}

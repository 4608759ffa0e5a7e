//! Which memory a tracer must copy for a call to be printed.

use crate::Abi;
use crate::signature::{Kind, Signature};

pub(crate) const PATH_BYTES: usize = 4095;
pub(crate) const ARGUMENT_BYTES: usize = 256;
pub(crate) const BUFFER_BYTES: usize = 32;
const ADDRESS_BYTES: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// Exactly `bytes`.
    Fixed,
    /// Up to a NUL. One byte more than `bytes` is copied, to tell whether it was cut.
    String,
    /// An array of such strings that ends with a null pointer.
    Strings,
    /// As many bytes as the next argument says.
    Sized,
    /// As many bytes as the next argument points to.
    SizedByPointer,
    /// As many bytes as the call returned, and at most as many as the next argument says.
    SizedByResult,
    /// As many iovecs as the next argument says, and their buffers.
    Vector,
    /// A msghdr, its address, its iovecs and their buffers.
    Message,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MemoryCopy {
    pub argument: usize,
    pub shape: Shape,
    /// The most to copy of one string or buffer.
    pub bytes: usize,
    /// After the call has succeeded, and not before it.
    pub at_exit: bool,
}

impl Signature {
    pub fn copies(&self, abi: Abi) -> impl Iterator<Item = MemoryCopy> {
        let parameters = self.parameters.iter().enumerate();
        parameters.filter_map(move |(argument, parameter)| {
            let (shape, bytes, at_exit) = match parameter.kind {
                Kind::Path => (Shape::String, PATH_BYTES, false),
                Kind::PathOut => (Shape::SizedByResult, PATH_BYTES, true),
                Kind::Strings => (Shape::Strings, ARGUMENT_BYTES, false),
                Kind::Buffer | Kind::OptionValue => (Shape::Sized, BUFFER_BYTES, false),
                Kind::BufferOut => (Shape::SizedByResult, BUFFER_BYTES, true),
                Kind::Vector => (Shape::Vector, BUFFER_BYTES, false),
                Kind::VectorOut => (Shape::Vector, BUFFER_BYTES, true),
                Kind::Header => (Shape::Message, BUFFER_BYTES, false),
                Kind::HeaderOut => (Shape::Message, BUFFER_BYTES, true),
                Kind::Address => (Shape::Sized, ADDRESS_BYTES, false),
                Kind::AddressOut => (Shape::SizedByPointer, ADDRESS_BYTES, true),
                Kind::Length => (Shape::Fixed, 4, false),
                Kind::Pair => (Shape::Fixed, 8, true),
                Kind::Status => (Shape::Fixed, 4, true),
                Kind::Stat => (Shape::Fixed, 56, true),
                Kind::Timespec => (Shape::Fixed, 2 * abi.word(), false),
                Kind::OpenHow => (Shape::Fixed, 24, false),
                Kind::CloneArgs => (Shape::Fixed, 56, false),
                _ => return None,
            };
            Some(MemoryCopy {
                argument,
                shape,
                bytes,
                at_exit,
            })
        })
    }
}

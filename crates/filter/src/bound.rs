//! A query that fits one site, and its code for each kind of probe.

use std::sync::Arc;

use kflame_kernel::Registers;

use crate::{
    Error, Insn, Layout, emit,
    ir::{Cond, Int, Options, Output, Source, Text, Width},
};

pub const MAX_OPERANDS: usize = 5;
/// The arguments that [`Probe::Saved`] holds before the result.
const BEFORE_RESULT: u16 = 6;
/// With those after the result.
const SAVED_ARGUMENTS: u16 = 12;
/// The checker puts argument words at 8 times their number in the context, and the result here.
pub(crate) const RESULT_WORD: u16 = 255;

/// What the code's context pointer points to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Probe {
    Fentry,
    Fexit,
    /// `struct pt_regs`, at entry or, if no argument is read, at return.
    Kprobe,
    /// `u64 arguments[6]; u64 result; u64 more_arguments[6];`
    Saved,
    RawTracepoint,
    /// `struct pt_regs` at the entry of `__traceiter_NAME`, whose first argument is its own.
    TracepointIterator,
    TraceEvent,
}

/// What a query reads from its context.
#[derive(Clone, Debug, Default)]
pub(crate) struct Uses {
    pub arguments: bool,
    pub record: bool,
    pub result: bool,
    /// The words that the verifier does not let fentry and fexit programs load directly.
    pub withheld: Vec<u16>,
}

#[derive(Clone, Debug, Default)]
pub struct Bound {
    pub(crate) filter: Option<Cond>,
    pub(crate) outputs: Vec<Output>,
    pub(crate) operands: Vec<Int>,
    pub(crate) layout: Layout,
    pub(crate) uses: Uses,
    /// Nobody named the values, so one that a probe cannot reach is merely unreadable.
    pub(crate) default_values: bool,
    /// The words that all the arguments take, after which fexit has the result.
    pub(crate) argument_words: u16,
    pub(crate) registers: Option<Arc<Registers>>,
    pub(crate) options: Options,
}

impl Bound {
    /// Whether `$retval` is used, so that everything is evaluated when the function returns.
    pub fn at_return(&self) -> bool {
        self.uses.result
    }

    pub fn reads_arguments(&self) -> bool {
        self.uses.arguments
    }

    /// Whether a tracepoint's record is read, so that it must be attached as a perf trace event.
    pub fn reads_record(&self) -> bool {
        self.uses.record
    }

    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// Code that takes the context in r1, and falls off its end with the context in r6 and
    /// `failed reads << 1 | matched` in r0.
    pub fn filter(&self, probe: Probe) -> Result<Option<Vec<Insn>>, Error> {
        let Some(mut filter) = self.filter.clone() else {
            return Ok(None);
        };
        self.placer(probe, false)?.condition(&mut filter)?;
        Ok(Some(emit::filter(&filter, &self.options(probe))?))
    }

    /// Code that takes the context in r1, fills the buffer in r2, and falls off its end with the
    /// number of failed reads in r0.
    pub fn values(&self, probe: Probe) -> Result<Option<Vec<Insn>>, Error> {
        if self.outputs.is_empty() {
            return Ok(None);
        }
        let placer = self.placer(probe, self.default_values)?;
        let mut outputs = self.outputs.clone();
        for output in &mut outputs {
            match &mut output.source {
                Source::Int(int) | Source::Bytes { address: int, .. } => placer.int(int)?,
                Source::Text { text, .. } => placer.text(text)?,
            }
        }
        Ok(Some(emit::values(
            &outputs,
            self.layout.bytes(),
            &self.options(probe),
        )?))
    }

    /// As [`Self::values`], for a buffer of [`MAX_OPERANDS`] words, and then a word with a byte for
    /// each that is not 0 if it could not be read.
    pub fn operands(&self, probe: Probe) -> Result<Option<Vec<Insn>>, Error> {
        if self.operands.is_empty() {
            return Ok(None);
        }
        let (placer, mut outputs) = (self.placer(probe, false)?, Vec::new());
        for (index, mut word) in self.operands.iter().cloned().enumerate() {
            placer.int(&mut word)?;
            outputs.push(Output {
                source: Source::Int(word),
                offset: 8 * index,
                mark: 8 * MAX_OPERANDS + index,
            });
        }
        let bytes = 8 * (MAX_OPERANDS + 1);
        Ok(Some(emit::values(&outputs, bytes, &self.options(probe))?))
    }

    fn options(&self, probe: Probe) -> Options {
        let typed_context = matches!(probe, Probe::Fentry | Probe::Fexit);
        Options {
            typed_context,
            ..self.options
        }
    }

    fn placer(&self, probe: Probe, lenient: bool) -> Result<Placer<'_>, Error> {
        let Uses {
            arguments,
            record,
            result,
            ..
        } = self.uses;
        let lacks = match probe {
            Probe::TraceEvent if arguments => "a perf trace event has no arguments, only a record",
            _ if record && probe != Probe::TraceEvent => "only a perf trace event has a record",
            Probe::Fentry if result => "`$retval` is not known at a function's entry",
            Probe::Kprobe if result && arguments => {
                "the arguments are gone when a function returns"
            }
            _ => {
                return Ok(Placer {
                    bound: self,
                    probe,
                    lenient,
                });
            }
        };
        Err(Error::new(lacks))
    }
}

/// Moves each argument from where the checker put it to where one kind of probe has it.
struct Placer<'a> {
    bound: &'a Bound,
    probe: Probe,
    lenient: bool,
}

impl Placer<'_> {
    fn word(&self, word: u16) -> Result<Int, Error> {
        let at = |offset| Int::Context {
            offset,
            width: Width::U64,
        };
        let is_result = word == RESULT_WORD;
        Ok(match self.probe {
            Probe::Fentry | Probe::Fexit => {
                let offset = 8 * if is_result {
                    self.bound.argument_words
                } else {
                    word
                };
                match self.bound.uses.withheld.contains(&word) {
                    true => Int::load(Int::ContextAddress.plus(offset.into()), Width::U64),
                    false => at(offset),
                }
            }
            Probe::Kprobe | Probe::TracepointIterator => {
                let word = word + u16::from(self.probe == Probe::TracepointIterator);
                let unknown =
                    || Error::new("the kernel's BTF does not say where registers are saved");
                let registers = self.bound.registers.as_ref().ok_or_else(unknown)?;
                match registers.arguments.get(usize::from(word)) {
                    _ if is_result => at(registers.result as u16),
                    Some(&offset) => at(offset as u16),
                    None => {
                        let above = u64::from(word) - registers.arguments.len() as u64;
                        let offset = u64::from(registers.stack_arguments) + 8 * above;
                        Int::load(at(registers.stack_pointer as u16).plus(offset), Width::U64)
                    }
                }
            }
            Probe::Saved if is_result => at(8 * BEFORE_RESULT),
            Probe::Saved if word >= SAVED_ARGUMENTS && self.lenient => {
                Int::load(Int::Const(0), Width::U64)
            }
            Probe::Saved if word >= SAVED_ARGUMENTS => {
                return Err(Error::new(
                    "only the first twelve arguments are kept until the return",
                ));
            }
            Probe::Saved if word >= BEFORE_RESULT => at(8 * (word + 1)),
            Probe::Saved | Probe::RawTracepoint | Probe::TraceEvent => at(8 * word),
        })
    }

    fn int(&self, int: &mut Int) -> Result<(), Error> {
        match int {
            Int::Context { offset, .. } if !self.bound.uses.record => {
                *int = self.word(*offset / 8)?
            }
            Int::Load { address: inner, .. }
            | Int::Member { base: inner, .. }
            | Int::Extract { value: inner, .. }
            | Int::Swap { value: inner, .. }
            | Int::Negate(inner)
            | Int::Complement(inner) => self.int(inner)?,
            Int::Binary(_, left, right) => self.int(left).and_then(|()| self.int(right))?,
            Int::Bool(condition) => self.condition(condition)?,
            Int::Select {
                condition,
                then,
                otherwise,
            } => {
                self.condition(condition)?;
                self.int(then).and_then(|()| self.int(otherwise))?;
            }
            Int::Context { .. } | Int::Const(_) | Int::ContextAddress | Int::PerCpu { .. } => {}
            Int::Pid | Int::Tid | Int::Cpu | Int::Task => {}
        }
        Ok(())
    }

    fn condition(&self, condition: &mut Cond) -> Result<(), Error> {
        match condition {
            Cond::Const(_) => Ok(()),
            Cond::Compare(_, left, right) => self.int(left).and_then(|()| self.int(right)),
            Cond::Match { text, .. } => self.text(text),
            Cond::Not(inner) => self.condition(inner),
            Cond::And(left, right) | Cond::Or(left, right) => {
                self.condition(left).and_then(|()| self.condition(right))
            }
        }
    }

    fn text(&self, text: &mut Text) -> Result<(), Error> {
        match text {
            Text::Memory { address, .. } => self.int(address),
            Text::Context { .. } | Text::Comm => Ok(()),
        }
    }
}

//! `vprintf`. Like the driver, it hands each conversion to the host's C library.

use std::ffi::CString;

use super::memory::{Access, Memory};
use super::thread::Thread;
use crate::error::{Error, ErrorKind, Result};
use crate::types::Space;

/// The longest string, width or precision.
const MAX_LENGTH: usize = 1 << 20;

/// A thread's view of memory, and its next argument.
struct Reader<'m, 'a> {
    memory: &'m mut Memory<'a>,
    thread: usize,
    next: u64,
    count: u32,
}

enum Value {
    Int(i32),
    Long(i64),
    Double(f64),
    Text(CString),
}

/// Formats one value. `spec` is one conversion that fits it, without a `*`.
fn convert(spec: &str, value: &Value) -> Vec<u8> {
    let spec = CString::new(spec).unwrap_or_default();
    let mut out = vec![0u8; 64];
    loop {
        let (to, room, spec) = (out.as_mut_ptr().cast(), out.len(), spec.as_ptr());
        // SAFETY: the buffer has `room` bytes, and the one conversion takes the value's type.
        let length = unsafe {
            match value {
                Value::Int(x) => libc::snprintf(to, room, spec, *x),
                Value::Long(x) => libc::snprintf(to, room, spec, *x),
                Value::Double(x) => libc::snprintf(to, room, spec, *x),
                Value::Text(x) => libc::snprintf(to, room, spec, x.as_ptr()),
            }
        };
        let length = length.max(0) as usize;
        if length < room {
            out.truncate(length);
            return out;
        }
        out.resize(length + 1, 0);
    }
}

/// Splits off the bytes at the front that are among `set`.
fn take<'a>(text: &mut &'a [u8], set: &[u8]) -> &'a str {
    let (taken, rest) = text.split_at(text.iter().take_while(|byte| set.contains(byte)).count());
    *text = rest;
    str::from_utf8(taken).unwrap_or_default()
}

impl Reader<'_, '_> {
    /// The pointer in a call's `.param` variable.
    fn pointer(&mut self, slot: u64) -> Result<u64> {
        self.memory.read_number(Access::new(self.thread, Space::Local, slot, 8))
    }

    fn number(&mut self, address: u64, bytes: usize) -> Result<u64> {
        self.memory.read_number(Access::new(self.thread, Space::Generic, address, bytes))
    }

    /// A string, up to its NUL or to `most` bytes.
    fn string(&mut self, address: u64, most: usize) -> Result<Vec<u8>> {
        let mut text = Vec::new();
        while text.len() < most {
            match self.number(address.wrapping_add(text.len() as u64), 1)? {
                0 => break,
                _ if text.len() == MAX_LENGTH => {
                    return Err(Error::illegal(format!(
                        "a string is longer than {MAX_LENGTH} bytes"
                    )));
                }
                byte => text.push(byte as u8),
            }
        }
        Ok(text)
    }

    fn argument(&mut self, bytes: usize) -> Result<u64> {
        let address = self.next.checked_next_multiple_of(bytes as u64).unwrap_or(0);
        (self.next, self.count) = (address.wrapping_add(bytes as u64), self.count + 1);
        self.number(address, bytes)
    }

    /// A width or a precision.
    fn size(&mut self, format: &mut &[u8]) -> Result<i64> {
        let size = match (take(format, b"*"), take(format, b"0123456789")) {
            ("", "") => Some(0),
            ("*", "") => Some((self.argument(4)? as i32).into()),
            ("", digits) => digits.parse::<i64>().ok(),
            _ => None,
        };
        size.filter(|size| size.unsigned_abs() <= MAX_LENGTH as u64).ok_or_else(|| {
            Error::illegal(format!("a width or precision is not up to {MAX_LENGTH}"))
        })
    }

    /// Formats the conversion whose `%` has been read.
    fn conversion(&mut self, format: &mut &[u8]) -> Result<Vec<u8>> {
        let mut spec = format!("%{}", take(format, b"-+ #0"));
        let width = self.size(format)?;
        if width != 0 {
            spec += &width.to_string();
        }
        let precision = if take(format, b".").is_empty() { -1 } else { self.size(format)? };
        if precision >= 0 {
            spec += &format!(".{precision}");
        }
        let length = take(format, b"hlzjt");
        let letter = char::from(format.split_off_first().copied().unwrap_or(b' '));
        let value = match (length, letter) {
            ("", '%') => return Ok(vec![b'%']),
            ("" | "h" | "hh", 'd' | 'i' | 'o' | 'u' | 'x' | 'X') | ("", 'c') => {
                spec += length;
                Value::Int(self.argument(4)? as i32)
            }
            ("l" | "ll" | "z" | "j" | "t", 'd' | 'i' | 'o' | 'u' | 'x' | 'X') => {
                spec += "ll";
                Value::Long(self.argument(8)? as i64)
            }
            ("", 'p') => Value::Long(self.argument(8)? as i64),
            ("" | "l", 'e' | 'E' | 'f' | 'F' | 'g' | 'G' | 'a' | 'A') => {
                Value::Double(f64::from_bits(self.argument(8)?))
            }
            ("", 's') => {
                let text = match self.argument(8)? {
                    0 => b"(null)".to_vec(),
                    address => self.string(address, precision.try_into().unwrap_or(usize::MAX))?,
                };
                Value::Text(CString::new(text).unwrap_or_default())
            }
            _ => return Err(Error::unsupported(format_args!("`%{length}{letter}` in printf"))),
        };
        spec.push(letter);
        Ok(convert(&spec, &value))
    }
}

impl<'m> Thread<'_, 'm> {
    fn reader(&mut self) -> Reader<'_, 'm> {
        Reader { thread: self.warp.thread(self.lane), memory: self.memory, next: 0, count: 0 }
    }

    /// Calls `vprintf`. The parameters are places in local memory.
    pub fn print(&mut self, format: u64, arguments: u64, result: Option<u64>) -> Result<()> {
        let mut reader = self.reader();
        reader.next = reader.pointer(arguments)?;
        let format = reader.pointer(format)?;
        let format = reader.string(format, usize::MAX)?;
        let (mut rest, mut text) = (&format[..], Vec::new());
        while let Some(&byte) = rest.split_off_first() {
            match byte {
                b'%' => text.extend(reader.conversion(&mut rest)?),
                _ => text.push(byte),
            }
        }
        crate::output::print(&text);
        let Some(slot) = result else { return Ok(()) };
        let result = Access::new(reader.thread, Space::Local, slot, 4);
        reader.memory.write(result, &reader.count.to_le_bytes())
    }

    /// Calls `__assertfail`, which always fails. `message` is a place in local memory.
    pub fn fail_assertion(&mut self, message: u64) -> Result<()> {
        let mut reader = self.reader();
        let text =
            reader.pointer(message).and_then(|address| reader.string(address, MAX_LENGTH))?;
        let message = format!("assertion failed: {}", String::from_utf8_lossy(&text));
        Err(Error::new(ErrorKind::Trap, message))
    }
}

//! What a compilation reads of the process besides the program, as a part of a cache's key.
//!
//! That is the environment variables of Ferrocute and of CuTe DSL, which include the target, and
//! the registered adapters.

use std::ffi::{CStr, c_char};

use parking_lot::Mutex;
use pyo3::prelude::*;

const PREFIXES: [&[u8]; 2] = [b"FERROCUTE_", b"CUTE_DSL_"];
const TARGETS: [&[u8]; 2] = [b"FERROCUTE_ARCH=", b"CUTE_DSL_ARCH="];
/// How many different settings keep their numbers.
const REMEMBERED: usize = 64;

unsafe extern "C" {
    static environ: *const *const c_char;
}

#[derive(Clone, Copy)]
pub(super) struct Settings {
    /// Different for different settings.
    pub number: u64,
    /// Whether a variable names the target.
    pub has_target: bool,
}

struct Known {
    /// The addresses of the environment's entries when it was last read, and the null after them.
    /// `setenv` never changes an entry in place or frees it.
    addresses: Vec<usize>,
    current: Settings,
    numbers: Vec<(Vec<Vec<u8>>, u64)>,
    next_number: u64,
}

static KNOWN: Mutex<Known> = Mutex::new(Known {
    addresses: Vec::new(),
    current: Settings { number: 0, has_target: false },
    numbers: Vec::new(),
    next_number: 0,
});

impl Settings {
    /// The settings as they are now. Holding the interpreter keeps Python from changing them.
    #[inline]
    pub fn current(_: Python<'_>) -> Self {
        let mut known = KNOWN.lock();
        // SAFETY: `environ` is null or an array that ends in a null. The known addresses end in
        // their only null, so the comparison stops at the end of the shorter.
        let is_unchanged = unsafe {
            let (entries, addresses) = (environ, &known.addresses);
            let is_same =
                |(index, &address): (usize, &usize)| (*entries.add(index)).addr() == address;
            !entries.is_null() && !addresses.is_empty() && addresses.iter().enumerate().all(is_same)
        };
        if !is_unchanged {
            known.read();
        }
        known.current
    }
}

impl Known {
    #[cold]
    fn read(&mut self) {
        let mut variables = Vec::new();
        self.addresses.clear();
        // SAFETY: `environ` is null or an array of C strings that ends in a null.
        unsafe {
            let mut entry = environ;
            while !entry.is_null() && !(*entry).is_null() {
                self.addresses.push((*entry).addr());
                let text = CStr::from_ptr(*entry).to_bytes();
                if PREFIXES.iter().any(|prefix| text.starts_with(prefix)) {
                    variables.push(text.to_vec());
                }
                entry = entry.add(1);
            }
        }
        self.addresses.push(0);
        variables.sort();
        let names = |text: &Vec<u8>| TARGETS.iter().any(|it| text.starts_with(it) && text != it);
        let has_target = variables.iter().any(names);
        let found = self.numbers.iter().find(|(known, _)| *known == variables).map(|it| it.1);
        let number = found.unwrap_or_else(|| {
            if self.numbers.len() == REMEMBERED {
                self.numbers.remove(0);
            }
            self.next_number += 1;
            self.numbers.push((variables, self.next_number));
            self.next_number
        });
        self.current = Settings { number, has_target };
    }
}

/// A number that differs for different settings.
#[pyfunction]
pub(super) fn settings_number(py: Python<'_>) -> u64 {
    Settings::current(py).number
}

/// Forgets all that was found out or compiled with the earlier adapters.
#[pyfunction]
pub(super) fn note_new_adapter() {
    super::classes::forget_conventions();
    // The settings get new numbers, so that nothing that was compiled before is found.
    let mut known = KNOWN.lock();
    known.addresses.clear();
    known.numbers.clear();
}

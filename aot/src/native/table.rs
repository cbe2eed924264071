//! Records of 64-bit words, and the constant tables that hold them.

use rustc_hash::FxHashMap;

/// A field of a record.
pub(crate) trait Field: Copy {
    /// The size of the record in bytes.
    const SIZE: i64;

    /// Where the field is in the record.
    fn offset(self) -> i64;
}

/// Declares records, each as the enum of its fields.
macro_rules! records {
    ($($(#[$doc:meta])* $record:ident { $($(#[$field_doc:meta])* $field:ident,)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy)]
        pub(crate) enum $record {
            $($(#[$field_doc])* $field,)*
        }

        impl $crate::native::Field for $record {
            const SIZE: i64 = 8 * [$($record::$field),*].len() as i64;

            fn offset(self) -> i64 {
                8 * self as i64
            }
        }
    )*};
}
pub(crate) use records;

/// What a field of a constant row holds.
pub(crate) enum Cell {
    Number(i64),
    /// The distance from the row to this text.
    Text(String),
    /// The distance from the row to this offset in the table.
    At(i64),
}

/// Constant bytes under construction.
#[derive(Default)]
pub(crate) struct Table {
    pub bytes: Vec<u8>,
    texts: FxHashMap<String, i64>,
}

impl Table {
    /// The offset of a text that ends with a NUL.
    pub fn text(&mut self, text: &str) -> i64 {
        if let Some(&offset) = self.texts.get(text) {
            return offset;
        }
        let offset = self.bytes.len() as i64;
        self.bytes.extend(text.bytes().chain([0]));
        self.texts.insert(text.to_owned(), offset);
        offset
    }

    /// Adds consecutive rows and gives the offset of the first. Fields left out are 0.
    pub fn rows<F: Field>(&mut self, rows: impl IntoIterator<Item = Vec<(F, Cell)>>) -> i64 {
        let rows: Vec<_> = rows.into_iter().collect();
        let first = self.bytes.len().next_multiple_of(8);
        self.bytes.resize(first + rows.len() * F::SIZE as usize, 0);
        for (start, row) in (first as i64..).step_by(F::SIZE as usize).zip(rows) {
            for (field, cell) in row {
                let word = match cell {
                    Cell::Number(number) => number,
                    Cell::Text(text) => self.text(&text) - start,
                    Cell::At(offset) => offset - start,
                };
                let at = (start + field.offset()) as usize;
                self.bytes[at..at + 8].copy_from_slice(&word.to_le_bytes());
            }
        }
        first as i64
    }
}

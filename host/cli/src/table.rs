//! Aligned columns for a listing of any length.

use std::fmt::Write;

/// Rows that are aligned together. Later rows can only widen a column.
const PAGE: usize = 1000;

/// Takes rows whose cells are separated by tabs.
pub struct Table {
    /// `<` or `>` for each column but the last.
    alignment: &'static str,
    widths: Vec<usize>,
    rows: Vec<String>,
}

impl Table {
    pub fn new(alignment: &'static str) -> Self {
        Self { alignment, widths: vec![0; alignment.len()], rows: Vec::new() }
    }

    /// Answers a page once it is full.
    pub fn add(&mut self, row: String) -> Option<String> {
        for (width, cell) in self.widths.iter_mut().zip(row.split('\t')) {
            *width = cell.chars().count().max(*width);
        }
        self.rows.push(row);
        (self.rows.len() >= PAGE).then(|| self.take_page())
    }

    pub fn take_page(&mut self) -> String {
        let mut page = String::new();
        for row in self.rows.drain(..) {
            let mut columns = self.alignment.chars().zip(&self.widths);
            for cell in row.split('\t') {
                // Writing to a string cannot fail.
                let _ = match columns.next() {
                    Some(('>', width)) => write!(page, "{cell:>width$}  "),
                    Some((_, width)) => write!(page, "{cell:<width$}  "),
                    None => writeln!(page, "{cell}"),
                };
            }
        }
        page
    }
}

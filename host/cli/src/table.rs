//! Aligned columns for a listing of any length.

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
        for (width, cell) in self.widths.iter_mut().zip(cells(&row)) {
            *width = cell.chars().count().max(*width);
        }
        self.rows.push(row);
        (self.rows.len() >= PAGE).then(|| self.take_page())
    }

    pub fn take_page(&mut self) -> String {
        let mut page = String::new();
        for row in self.rows.drain(..) {
            let mut columns = self.alignment.chars().zip(&self.widths);
            for cell in cells(&row) {
                let Some((alignment, width)) = columns.next() else {
                    page.extend([cell, "\n"]);
                    continue;
                };
                let padding = width - cell.chars().count();
                let before = if alignment == '>' { padding } else { 0 };
                page.extend(std::iter::repeat_n(' ', before));
                page.push_str(cell);
                page.extend(std::iter::repeat_n(' ', padding - before + 2));
            }
        }
        page
    }
}

/// For cells this short, a test of each character beats a search.
fn cells(row: &str) -> impl Iterator<Item = &str> {
    row.split(['\t'])
}

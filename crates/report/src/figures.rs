//! What a page and a terminal both show: shares, and tables of cells.

/// A share, such as `12.5%`.
pub fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

/// Rows of cells, of which the first are headings.
#[derive(Debug, Clone, Default)]
pub struct Grid(pub Vec<Vec<String>>);

impl Grid {
    /// One with only its headings.
    pub fn new(headings: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self(vec![headings.into_iter().map(Into::into).collect()])
    }

    /// Adds a row with a cell for each heading.
    pub fn push(&mut self, cells: impl IntoIterator<Item = String>) {
        self.0.push(cells.into_iter().collect());
    }

    /// Drops the columns that hold nothing but a heading.
    pub fn without_empty_columns(self) -> Self {
        let is_used = |column: &usize| self.0[1..].iter().any(|row| !row[*column].is_empty());
        let used: Vec<usize> = (0..self.0[0].len()).filter(is_used).collect();
        Self(self.0.iter().map(|row| used.iter().map(|&column| row[column].clone()).collect()).collect())
    }
}

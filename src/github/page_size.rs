//! The page size of a list, which shrinks when GitHub fails to return a page.

const SHRINK_FACTOR: usize = 4;
/// The size doubles after this many consecutive pages, because a failure may have had another cause.
const PAGES_BEFORE_GROWTH: usize = 4;

#[derive(Debug, Clone, Copy)]
pub(super) struct PageSize {
    current: usize,
    max: usize,
    success_count: usize,
}

impl PageSize {
    pub fn new(max: usize) -> Self {
        Self { current: max, max, success_count: 0 }
    }

    pub fn get(self) -> usize {
        self.current
    }

    pub fn record_success(&mut self) {
        self.success_count += 1;
        if self.success_count == PAGES_BEFORE_GROWTH {
            (self.current, self.success_count) = ((self.current * 2).min(self.max), 0);
        }
    }

    pub fn shrink(&mut self) {
        (self.current, self.success_count) = ((self.current / SHRINK_FACTOR).max(1), 0);
    }

    pub fn reset(&mut self) {
        *self = Self::new(self.max);
    }
}

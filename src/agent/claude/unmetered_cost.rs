//! Attributes the cumulative cost of a session to the replies that had no usage reading.

use crate::domain::model::Usd;

pub struct UnmeteredCost {
    /// True until a reply has a five-hour reading, and again from one that has none.
    pub is_accruing: bool,
    /// The session's cost when it was last reported. `None` if metered replies have been added since.
    last_session_cost: Option<Usd>,
}

impl UnmeteredCost {
    pub fn new() -> Self {
        Self { is_accruing: true, last_session_cost: Some(Usd::ZERO) }
    }

    pub fn record_reply(&mut self, has_reading: bool) {
        self.is_accruing = !has_reading;
        self.last_session_cost.take_if(|_| has_reading);
    }

    /// Returns the part of `session_cost` that is unmetered and was not returned before.
    pub fn record_session_cost(&mut self, session_cost: Usd) -> Usd {
        if !self.is_accruing {
            return Usd::ZERO;
        }
        let last_cost = self.last_session_cost.unwrap_or(session_cost);
        let increase = session_cost.max(last_cost) - last_cost;
        self.last_session_cost = Some(last_cost + increase);
        increase
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cost_of_metered_replies_is_excluded() {
        let mut cost = UnmeteredCost::new();
        let increases = [(false, 2), (false, 1), (true, 10), (false, 11), (false, 14)].map(|(has_reading, dollars)| {
            cost.record_reply(has_reading);
            cost.record_session_cost(Usd::dollars(dollars))
        });
        assert_eq!(increases, [2, 0, 0, 0, 3].map(Usd::dollars));
    }
}

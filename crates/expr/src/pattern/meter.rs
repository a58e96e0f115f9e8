//! One search is linear, but it may read far past the match that it settles on: `<[^>]*>|<` reads to the end of
//! `<<<<…` for each `<`. So the searches of a `split` or `replaceAll` are charged for what they read.

use regex_automata::Input;
use regex_automata::hybrid::dfa::{Cache, DFA};

use crate::EvalError;
use crate::error::Result;

/// While searches could not have read more than this even at worst, measuring them would cost more than it saves.
const UNMEASURED_BYTES: usize = 16 << 20;

pub struct Meter<'t> {
    pattern: &'t str,
    text: &'t str,
    worst_case: usize,
    automaton: Option<(DFA, Cache)>,
}

impl<'t> Meter<'t> {
    pub fn new(pattern: &'t str, text: &'t str) -> Self {
        Self { pattern, text, worst_case: 0, automaton: None }
    }

    /// The bytes to charge for a search that starts at `from`.
    pub fn cost_of_search(&mut self, from: usize) -> Result<usize> {
        let rest = &self.text.as_bytes()[from..];
        self.worst_case = self.worst_case.saturating_add(rest.len());
        if self.worst_case <= UNMEASURED_BYTES {
            return Ok(0);
        }
        let (dfa, cache) = match &mut self.automaton {
            Some(automaton) => automaton,
            empty => {
                let config = DFA::config().skip_cache_capacity_check(true);
                let dfa = DFA::builder().configure(config).build(self.pattern).map_err(EvalError::new)?;
                let cache = dfa.create_cache();
                empty.insert((dfa, cache))
            }
        };
        let mut state = dfa.start_state_forward(cache, &Input::new(self.text).range(from..)).map_err(EvalError::new)?;
        for (read, byte) in rest.iter().enumerate() {
            state = dfa.next_state(cache, state, *byte).map_err(EvalError::new)?;
            if state.is_dead() {
                return Ok(read);
            }
        }
        Ok(rest.len())
    }
}

//! The outcome of a solve as a message.

use crate::iterative::{Outcome, Stop};
use crate::report::{Phase, Phases};

const STOPS: [Stop; 7] = [
    Stop::Converged,
    Stop::MaxIterations,
    Stop::TooSlow,
    Stop::Stalled,
    Stop::Breakdown,
    Stop::Indefinite,
    Stop::ZeroDiagonal,
];
const PHASES: [Phase; 3] = [Phase::Setup, Phase::Refresh, Phase::Solve];
/// No norm or time is negative.
const ABSENT: f64 = -1.0;

impl Outcome {
    pub(super) fn to_numbers(&self) -> [f64; 12] {
        let [setup, refresh, solve] = PHASES.map(|phase| self.seconds.get(phase).unwrap_or(ABSENT));
        [
            STOPS.iter().position(|&stop| stop == self.stop).expect("all are listed") as f64,
            self.iterations.into(),
            self.initial_residual,
            self.residual,
            self.scaled_residual.unwrap_or(ABSENT),
            self.updated_residual,
            self.norm_factor,
            self.setups.into(),
            self.seconds_iterating,
            setup,
            refresh,
            solve,
        ]
    }

    pub(super) fn from_numbers(numbers: [f64; 12]) -> Self {
        let [
            stop,
            iterations,
            initial_residual,
            residual,
            scaled,
            updated_residual,
            norm_factor,
            setups,
            seconds_iterating,
            times @ ..,
        ] = numbers;
        let mut seconds = Phases::default();
        PHASES
            .into_iter()
            .zip(times)
            .filter(|phase| phase.1 != ABSENT)
            .for_each(|(phase, time)| seconds.add(phase, time));
        Self {
            stop: STOPS[stop as usize],
            iterations: iterations as u32,
            initial_residual,
            residual,
            scaled_residual: Some(scaled).filter(|&scaled| scaled != ABSENT),
            updated_residual,
            norm_factor,
            setups: setups as u32,
            seconds,
            seconds_iterating,
        }
    }
}

// SPDX-License-Identifier: GPL-2.0

//! The statistics of several runs.

/// The mean of a count over several runs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Mean {
    pub value: u64,
    /// The standard error as a percentage of the mean, which is what perf prints after `+-`.
    pub spread: f64,
}

impl Mean {
    pub fn of(samples: impl Iterator<Item = u64>) -> Self {
        let samples: Vec<_> = samples.collect();
        let (runs, sum) = (
            samples.len().max(1),
            samples.iter().copied().map(u128::from).sum::<u128>(),
        );
        let mean = sum as f64 / runs as f64;
        let squares: f64 = samples
            .iter()
            .map(|&sample| (sample as f64 - mean).powi(2))
            .sum();
        let error = (squares / (runs as f64 * (runs as f64 - 1.0))).sqrt();
        Self {
            value: ((sum + runs as u128 / 2) / runs as u128) as u64,
            spread: if runs > 1 && sum != 0 {
                100.0 * error / mean
            } else {
                0.0
            },
        }
    }
}

#[test]
fn the_spread_is_the_standard_error_of_the_mean() {
    let of = |samples: &[u64]| Mean::of(samples.iter().copied());
    assert_eq!(
        of(&[90, 110]),
        Mean {
            value: 100,
            spread: 10.0
        }
    );
    assert_eq!(
        of(&[u64::MAX - 1]),
        Mean {
            value: u64::MAX - 1,
            spread: 0.0
        }
    );
    assert_eq!(
        of(&[0, 0]),
        Mean {
            value: 0,
            spread: 0.0
        }
    );
}

// SPDX-License-Identifier: GPL-2.0

//! The mean and the spread of some counts, and the confidence interval of a change.

/// How often an interval is to hold the true change.
pub const CONFIDENCE: f64 = 0.95;

/// The counts of one event, over the runs of one command.
#[derive(Clone, Copy)]
pub struct Sample {
    pub runs: usize,
    pub mean: f64,
    /// The standard deviation. One run has none.
    pub deviation: Option<f64>,
    pub min: u64,
    pub max: u64,
    /// How far the mean is above `min`.
    excess: f64,
}

impl Sample {
    /// Describes `counts`, of which there is at least one.
    pub fn of(counts: &[u64]) -> Self {
        let (runs, min) = (counts.len(), counts.iter().copied().min().unwrap_or(0));
        // Equal counts then have no spread at all, however large they are.
        let excesses = counts.iter().map(|count| (count - min) as f64);
        let excess = excesses.clone().sum::<f64>() / runs as f64;
        let squares: f64 = excesses.map(|each| (each - excess).powi(2)).sum();
        Self {
            runs,
            mean: min as f64 + excess,
            deviation: (runs > 1).then(|| (squares / (runs - 1) as f64).sqrt()),
            min,
            excess,
            max: counts.iter().copied().max().unwrap_or(0),
        }
    }

    /// `amount` as a percentage of the mean. Anything more than nothing is infinitely more.
    pub fn percent(&self, amount: f64) -> f64 {
        if amount == 0.0 {
            return 0.0;
        }
        100.0 * amount / self.mean
    }

    /// The mean as a whole number. Equal counts give exactly that count.
    pub fn rounded_mean(&self) -> u64 {
        self.min + self.excess.round() as u64
    }

    /// The standard error as a percentage of the mean, which is what perf prints after `+-`.
    pub fn error_percent(&self) -> f64 {
        self.percent(self.variance().unwrap_or(0.0).sqrt())
    }

    /// The variance of the mean.
    fn variance(&self) -> Option<f64> {
        Some(self.deviation?.powi(2) / self.runs as f64)
    }
}

/// What a change amounts to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Finding {
    Same,
    /// The confidence interval includes zero.
    Noise,
    More,
    Fewer,
    /// The means differ, and a single run can't say whether that is noise.
    Unknown,
}

/// How one mean differs from another, in percent of that other.
#[derive(Clone, Copy)]
pub struct Change {
    pub percent: f64,
    /// Half the width of the confidence interval.
    pub margin: Option<f64>,
    pub finding: Finding,
}

/// Half the width of Welch's interval for the difference of two means.
pub fn margin(one: &Sample, other: &Sample, confidence: f64) -> Option<f64> {
    let parts = [(one.variance()?, one.runs), (other.variance()?, other.runs)];
    let variance: f64 = parts.iter().map(|(part, _)| part).sum();
    if variance == 0.0 {
        return Some(0.0);
    }
    let shares = parts.map(|(part, runs)| (part / variance).powi(2) / (runs - 1) as f64);
    let freedom = 1.0 / shares.iter().sum::<f64>();
    // Both tails of Student's t beyond t hold the incomplete beta function of freedom / (freedom + t²).
    let x = puruspe::invbetai(1.0 - confidence, freedom / 2.0, 0.5);
    let t = (freedom * (1.0 - x) / x).sqrt();
    Some(t * variance.sqrt())
}

impl Change {
    pub fn between(reference: &Sample, sample: &Sample) -> Self {
        let (difference, margin) = (
            sample.mean - reference.mean,
            margin(reference, sample, CONFIDENCE),
        );
        let finding = match margin {
            Some(0.0) | None if difference == 0.0 => Finding::Same,
            None => Finding::Unknown,
            Some(margin) if difference.abs() <= margin => Finding::Noise,
            Some(_) if difference > 0.0 => Finding::More,
            Some(_) => Finding::Fewer,
        };
        Self {
            percent: reference.percent(difference),
            margin: margin.map(|margin| reference.percent(margin)),
            finding,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn change(reference: &[u64], counts: &[u64]) -> Change {
        Change::between(&Sample::of(reference), &Sample::of(counts))
    }

    #[test]
    fn the_spread_is_the_standard_error_of_the_mean() {
        let large = u64::MAX - 1;
        for (counts, expected) in [
            (&[90, 110][..], (100, 10.0)),
            (&[large], (large, 0.0)),
            (&[0, 0], (0, 0.0)),
        ] {
            let sample = Sample::of(counts);
            assert_eq!((sample.rounded_mean(), sample.error_percent()), expected);
        }
    }

    #[test]
    fn the_margin_is_the_tables_t_times_the_standard_error() {
        // Both variances are 100, so there are 4 degrees of freedom, for which t is 2.776.
        let equal = change(&[990, 1000, 1010], &[1010, 1020, 1030]);
        assert!((equal.margin.unwrap() - 2.776 * (200.0_f64 / 3.0).sqrt() / 10.0).abs() < 0.001);
        assert_eq!((equal.percent, equal.finding), (2.0, Finding::Noise));
        // Only one varies, so there are 2, for which t is 4.303.
        let unequal = change(&[1000; 9], &[1020, 1030, 1040]);
        assert!((unequal.margin.unwrap() - 4.303 / 3.0_f64.sqrt()).abs() < 0.001);
        assert_eq!(unequal.finding, Finding::More);
    }

    #[test]
    fn t_is_the_tables_from_one_degree_of_freedom_to_very_many() {
        for (runs, t) in [(2, 12.706), (10, 2.262), (122, 1.980), (100_000, 1.960)] {
            let varying: Vec<u64> = (0..runs).map(|run| 1000 + run % 2 * 100).collect();
            let sample = Sample::of(&varying);
            let error = sample.deviation.unwrap() / (runs as f64).sqrt();
            let found = change(&[100; 2], &varying).margin.unwrap() / error;
            assert!((found - t).abs() < 0.001, "{found} for {runs} runs");
        }
    }

    #[test]
    fn exact_counts_single_runs_and_zeros_have_their_findings() {
        let large = (1 << 52) - 1;
        for (reference, counts, percent, finding) in [
            (&[large; 7][..], &[large; 3][..], 0.0, Finding::Same),
            (&[200, 200], &[199, 199], -0.5, Finding::Fewer),
            (&[200], &[201, 201], 0.5, Finding::Unknown),
            (&[0, 0], &[0, 0], 0.0, Finding::Same),
            (&[0, 0], &[1, 1], f64::INFINITY, Finding::More),
        ] {
            let change = change(reference, counts);
            assert_eq!((change.percent, change.finding), (percent, finding));
        }
    }
}

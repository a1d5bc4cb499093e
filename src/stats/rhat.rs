//! Split R-hat, plain and rank-normalised (Vehtari, Gelman, Simpson, Carpenter and Bürkner 2021).

use statrs::distribution::{ContinuousCDF, Normal};

/// R-hat from each half-chain's draws, sum and sum of squares.
///
/// It is NaN if nothing varied or a half has under two draws, and infinite if only the halves differ.
pub fn split_rhat(halves: impl Iterator<Item = [f64; 3]> + Clone) -> f64 {
    let count = halves.clone().count() as f64;
    let average = |value: &dyn Fn([f64; 3]) -> f64| halves.clone().map(value).sum::<f64>() / count;
    let grand_mean = average(&|[draws, sum, _]| sum / draws);
    let between = average(&|[draws, sum, _]| (sum / draws - grand_mean).powi(2)) * count / (count - 1.0);
    let within = average(&|[draws, sum, squares]| (squares - sum * sum / draws).max(0.0) / (draws - 1.0));
    (1.0 - 1.0 / average(&|[draws, ..]| draws) + between / within).sqrt()
}

/// The larger of the bulk and the folded R-hat of equally long chains, as Stan and ArviZ report it.
pub fn rank_split_rhat(chains: &[Vec<f64>]) -> f64 {
    let half = chains[0].len() / 2;
    if half < 2 {
        return f64::NAN;
    }
    let mut draws: Vec<f64> = chains
        .iter()
        .flat_map(|chain| chain[..half].iter().chain(&chain[chain.len() - half..]))
        .copied()
        .collect();
    let of_scores = |scores: &[f64]| {
        split_rhat(
            scores
                .chunks(half)
                .map(|part| [half as f64, part.iter().sum(), part.iter().map(|z| z * z).sum()]),
        )
    };
    let (scores, median) = normal_scores(&draws);
    draws.iter_mut().for_each(|draw| *draw = (*draw - median).abs());
    of_scores(&scores).max(of_scores(&normal_scores(&draws).0))
}

/// The normal quantile of each value's rank, with ties sharing their mean rank, and the median.
fn normal_scores(values: &[f64]) -> (Vec<f64>, f64) {
    let mut sorted: Vec<(f64, usize)> = values.iter().copied().zip(0..).collect();
    sorted.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let mut scores = vec![0.0; values.len()];
    let mut below = 0;
    for tied in sorted.chunk_by(|a, b| a.0 == b.0) {
        let rank = below as f64 + (tied.len() as f64 + 1.0) / 2.0;
        let score = Normal::standard().inverse_cdf((rank - 0.375) / (values.len() as f64 + 0.25));
        tied.iter().for_each(|&(_, index)| scores[index] = score);
        below += tied.len();
    }
    (scores, sorted[(values.len() - 1) / 2].0.midpoint(sorted[values.len() / 2].0))
}

#[cfg(test)]
mod tests {
    use super::*;
    use approx::assert_relative_eq;

    fn chains(value: impl Fn(f64, f64) -> f64) -> Vec<Vec<f64>> {
        (0..4).map(|chain| (0..101).map(|draw| value(chain.into(), draw.into())).collect()).collect()
    }

    #[test]
    fn matches_arviz_for_shifted_scaled_and_tied_chains() {
        let wave = |chain: f64, draw: f64| (draw * draw + 7.0 * chain).sin();
        assert_relative_eq!(
            rank_split_rhat(&chains(|c, d| wave(c, d) + 0.3 * c)),
            1.16315103857,
            max_relative = 1e-9
        );
        assert_relative_eq!(
            rank_split_rhat(&chains(|c, d| wave(c, d) * (1.0 + c))),
            1.24352949994,
            max_relative = 1e-9
        );
        assert_relative_eq!(
            rank_split_rhat(&chains(|c, d| (wave(c, d) + 0.3 * c).floor())),
            1.12026232656,
            max_relative = 1e-9
        );
    }

    #[test]
    fn is_undefined_for_constant_draws_and_huge_for_stuck_chains() {
        assert!(rank_split_rhat(&chains(|_, _| 1.0)).is_nan());
        assert!(rank_split_rhat(&chains(|chain, _| chain)) > 100.0);
    }
}

use std::iter::repeat_n;

use fastrand::Rng;

use super::*;

/// A way to draw scores, and their true mean.
type Scores = (fn(&mut Rng) -> f64, f64);

const KINDS_OF_SCORE: [Scores; 8] = [
    (|random| random.f64(), 0.5),
    (|random| random.f64().powi(3), 0.25),
    (|random| 0.9 + 0.1 * random.f64(), 0.95),
    (|random| random.f64().powf(1.0 / 19.0), 0.95),
    (|random| 1.0 - random.f64().powi(19), 0.95),
    (|random| if random.f64() < 0.1 { 0.8 } else { 1.0 }, 0.98),
    (|random| if random.f64() < 0.03 { 0.0 } else { 0.9 }, 0.873),
    (|random| if random.f64() < 0.1 { 0.01 } else { 0.99 }, 0.892),
];

fn assert_near(actual: f64, expected: f64) {
    assert!((actual - expected).abs() < 1e-4, "{actual} is not {expected}");
}

fn passes(passed: usize, count: usize) -> impl Iterator<Item = f64> {
    repeat_n(1.0, passed).chain(repeat_n(0.0, count - passed))
}

#[test]
fn pass_or_fail_scores_get_wilsons_interval() {
    let Interval { mean, low, high } = interval(passes(16, 20));
    assert_near(mean, 0.8);
    assert_near(low, 0.5840);
    assert_near(high, 0.9193);
    assert_near(interval(passes(20, 20)).low, 0.8389);
    assert_eq!(interval([]), Interval { mean: 0.0, low: 0.0, high: 1.0 });
}

#[test]
fn pass_or_fail_intervals_cover_at_every_pass_rate() {
    for count in [10, 13, 20, 50, 100] {
        let intervals: Vec<_> = (0..=count).map(|passed| interval(passes(passed, count))).collect();
        let mut total = 0.0;
        for rate in (1..1000).map(|thousandths| f64::from(thousandths) / 1e3) {
            let too_low = intervals.iter().filter(|interval| interval.high < rate).count();
            let too_high = intervals.iter().filter(|interval| interval.low > rate).count();
            let chance_of_fewer = |events: usize, chance| {
                events.checked_sub(1).map_or(0.0, |events| binomial_tail(events, count, chance))
            };
            let coverage =
                1.0 - chance_of_fewer(too_low, rate) - chance_of_fewer(too_high, 1.0 - rate);
            assert!(coverage > 0.9, "{coverage} at {rate} of {count}");
            total += coverage;
        }
        assert!(total / 999.0 >= 0.95, "{total} of 999 at {count}");
    }
}

#[test]
fn fractional_intervals_cover_and_a_mark_at_the_true_mean_is_seldom_passed() {
    let mut random = Rng::with_seed(0);
    for (draw, mean) in KINDS_OF_SCORE {
        for count in [10, 50, 300] {
            let mut misses = 0;
            let mut false_passes = 0;
            for _ in 0..1000 {
                let scores: Vec<_> = (0..count).map(|_| draw(&mut random)).collect();
                let Interval { low, high, .. } = interval(scores.iter().copied());
                misses += u32::from(!(low..=high).contains(&mean));
                false_passes += u32::from(p_value_above(scores, mean) <= 0.05);
            }
            assert!(misses <= 70, "{misses} misses of {mean} at {count}");
            assert!(false_passes <= 60, "{false_passes} passes of {mean} at {count}");
        }
    }
}

#[test]
fn pass_or_fail_scores_get_the_exact_binomial_test() {
    assert_near(p_value_above(passes(20, 20), 0.95), 0.3585);
    assert_near(p_value_above(passes(99, 100), 0.95), 0.0371);
    assert_near(p_value_above(passes(95, 100), 0.95), 1.0);
}

#[test]
fn pass_or_fail_pairs_get_mcnemars_exact_test() {
    let p = |gains, losses| {
        let changed = repeat_n((0.0, 1.0), gains).chain(repeat_n((1.0, 0.0), losses));
        paired(changed.chain(repeat_n((1.0, 1.0), 50))).p_value
    };
    assert_near(p(0, 0), 1.0);
    assert_near(p(6, 0), 2.0 / 64.0);
    assert_near(p(2, 10), 2.0 * 79.0 / 4096.0);
    assert_near(p(5100, 4900), 0.0466);
}

#[test]
fn equal_programs_seldom_differ_and_the_interval_holds_a_true_difference() {
    let mut random = Rng::with_seed(0);
    for count in [8, 30, 200] {
        let mut alarms = 0;
        let mut misses = 0;
        for _ in 0..1000 {
            let mut draw = || random.f64().powi(3);
            let equal: Vec<_> = (0..count).map(|_| (draw(), draw())).collect();
            alarms += u32::from(paired(equal).p_value < SIGNIFICANCE);
            let mut draw = |rate| f64::from(random.f64() < rate);
            let unequal: Vec<_> = (0..count).map(|_| (draw(0.6), draw(0.9))).collect();
            let Interval { low, high, .. } = paired(unequal).difference;
            misses += u32::from(!(low..=high).contains(&0.3));
        }
        assert!((25..75).contains(&alarms), "{alarms} false alarms at {count}");
        assert!(misses <= 70, "{misses} misses at {count}");
    }
}

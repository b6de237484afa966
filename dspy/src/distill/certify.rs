//! Shows that few enough of a finished student's labels differ from the teacher's.
//!
//! Two things move toward that, and each round does the one that gains more for a call:
//!
//! - **Deferring** the most doubtful rows to the teacher removes misses.
//! - **Sampling** rows at random, the doubtful ones more often, gives evidence about the rest.
//!
//! The evidence is a bet against the claim that more misses are left than are allowed. Suppose that
//! `m` are left when a row is drawn with chance `q`. Wealth is multiplied by `1 + bet`, less
//! `bet / (q * m)` if the row is a miss. For the true `m` that averages 1, so by Ville's inequality
//! wealth ever reaches `1 / risk` with a chance of at most `risk`. A larger `m` gives more wealth, so
//! it is enough to compute it for the fewest misses that would break the promise.
//!
//! The estimates here choose only the bets and the rounds. If they are wrong, it takes more calls.

/// A round has this many rows, or this share of the rows so far if that is more.
const MIN_ROUND: usize = 25;
const ROUND_SHARE: f64 = 0.02;
/// No row is drawn as if its chance of a miss were below this share of the allowed rate, so that a
/// miss that was thought impossible cannot take all the wealth.
const CHANCE_FLOOR: f64 = 0.25;
/// The most of its wealth that one miss may take.
const MAX_STAKE: f64 = 0.8;
/// How many misses the student's own estimate counts for, beside those that are then seen.
const PRIOR_MISSES: f64 = 10.0;
/// How much of its weight a round of deferring keeps in the estimate for the next.
const DEFERRAL_MEMORY: f64 = 0.8;
/// Deferring has to look this many times better, as a sample also corrects the estimates.
const PREFERENCE_FOR_SAMPLING: f64 = 3.5;

struct Row {
    id: usize,
    chance_of_miss: f64,
    /// Rows are drawn in proportion to this.
    weight: f64,
    is_open: bool,
}

/// A row that was asked about in the current round.
enum Asked {
    Deferred { position: usize },
    Drawn { position: usize, chance: f64, bet: f64 },
}

struct Draw {
    position: usize,
    chance: f64,
    bet: f64,
    is_miss: bool,
    misses_before: usize,
}

/// Sums over the rows that are still the student's.
#[derive(Default)]
struct OpenRows {
    count: usize,
    expected_misses: f64,
    weight: f64,
    /// The sum of each row's chance of a miss over its weight, from which the variance follows.
    spread: f64,
}

/// Sums over the rows that were deferred, in which the latest count most.
#[derive(Default)]
struct DeferredRows {
    count: f64,
    misses: f64,
    expected_misses: f64,
}

pub(super) struct Certifier {
    /// The most doubtful first.
    rows: Vec<Row>,
    open: OpenRows,
    /// The positions in the order in which they are drawn, from the last.
    draw_order: Vec<usize>,
    /// Every row before this position has been asked about.
    frontier: usize,
    allowed_misses: usize,
    risk: f64,
    round: Vec<Asked>,
    draws: Vec<Draw>,
    misses: usize,
    deferred: DeferredRows,
}

impl Certifier {
    /// `rows` has the id of each row that is the student's, and its estimated chance of a miss.
    pub fn new(
        mut rows: Vec<(usize, f64)>,
        allowed_misses: usize,
        risk: f64,
        random: &mut fastrand::Rng,
    ) -> Self {
        rows.sort_by(|left, right| right.1.total_cmp(&left.1));
        let floor = CHANCE_FLOOR * (allowed_misses + 1) as f64 / rows.len() as f64;
        let row = |(id, chance_of_miss): (usize, f64)| Row {
            id,
            chance_of_miss,
            weight: chance_of_miss.max(floor).sqrt(),
            is_open: true,
        };
        let rows: Vec<_> = rows.into_iter().map(row).collect();
        let mut open = OpenRows { count: rows.len(), ..OpenRows::default() };
        for row in &rows {
            open.expected_misses += row.chance_of_miss;
            open.weight += row.weight;
            open.spread += row.chance_of_miss / row.weight;
        }
        // Sorting by these keys is the same as drawing in proportion to weight, one after another.
        let keys: Vec<_> = rows.iter().map(|row| (1.0 - random.f64()).ln() / row.weight).collect();
        let mut draw_order: Vec<_> = (0..rows.len()).collect();
        draw_order.sort_by(|&left, &right| keys[left].total_cmp(&keys[right]));
        Self {
            rows,
            open,
            draw_order,
            frontier: 0,
            allowed_misses,
            risk,
            round: Vec::new(),
            draws: Vec::new(),
            misses: 0,
            deferred: DeferredRows::default(),
        }
    }

    /// The ids of the rows to ask about next. There are none once the promise is shown.
    pub fn next_round(&mut self) -> Vec<usize> {
        let evidence_needed = -self.risk.ln() - self.log_wealth();
        if self.open.count <= self.allowed_misses || evidence_needed <= 0.0 {
            return Vec::new();
        }
        let asked = self.rows.len() - self.open.count;
        let size = MIN_ROUND.max((asked as f64 * ROUND_SHARE) as usize);
        let bet = self.bet(evidence_needed);
        for _ in 0..size.min(self.open.count - self.allowed_misses) {
            let asked = match bet {
                Some(bet) => self.draw(bet),
                None => self.defer(),
            };
            self.round.extend(asked);
        }
        let id = |asked: &Asked| {
            let (Asked::Deferred { position } | Asked::Drawn { position, .. }) = asked;
            self.rows[*position].id
        };
        self.round.iter().map(id).collect()
    }

    /// Takes in, for each row of the round in order, whether the student missed it.
    pub fn record(&mut self, misses: impl IntoIterator<Item = bool>) {
        let deferred = &mut self.deferred;
        if let Some(Asked::Deferred { .. }) = self.round.first() {
            deferred.count *= DEFERRAL_MEMORY;
            deferred.misses *= DEFERRAL_MEMORY;
            deferred.expected_misses *= DEFERRAL_MEMORY;
        }
        for (asked, is_miss) in self.round.drain(..).zip(misses) {
            match asked {
                Asked::Deferred { position } => {
                    deferred.count += 1.0;
                    deferred.misses += f64::from(is_miss);
                    deferred.expected_misses += self.rows[position].chance_of_miss;
                }
                Asked::Drawn { position, chance, bet } => {
                    self.draws.push(Draw {
                        position,
                        chance,
                        bet,
                        is_miss,
                        misses_before: self.misses,
                    });
                }
            }
            self.misses += usize::from(is_miss);
        }
    }

    fn log_wealth(&self) -> f64 {
        let factor = |draw: &Draw| {
            // If too many are left now, then those found since were left as well.
            let left_then = self.allowed_misses + 1 + self.misses - draw.misses_before;
            let loss = f64::from(draw.is_miss) / (draw.chance * left_then as f64);
            (draw.bet * (1.0 - loss)).ln_1p()
        };
        self.draws.iter().map(factor).sum()
    }

    /// The bet on the next round's draws, or `None` if deferring would gain more.
    fn bet(&self, evidence_needed: f64) -> Option<f64> {
        let too_many = (self.allowed_misses + 1) as f64;
        let correction = self.correction();
        let expected = correction * self.open.expected_misses.max(0.0);
        // The mean and the mean square of what a bet of 1 would win.
        let edge = 1.0 - expected / too_many;
        let mean_square_loss = correction * self.open.spread * self.open.weight / too_many.powi(2);
        let mean_square = (mean_square_loss + 2.0 * edge - 1.0).max(edge * edge);
        let worst_loss = self.open.weight / (self.rows.last()?.weight * too_many) - 1.0;
        let bet = (edge / mean_square).min(MAX_STAKE / worst_loss.max(MAX_STAKE));
        let gain_of_draw = bet * edge - bet * bet * mean_square / 2.0;

        // Each miss that deferring removes adds to the winnings of every bet, past and future.
        let DeferredRows { misses: found, expected_misses: predicted, .. } = self.deferred;
        let next = self.rows[self.frontier..].iter().find(|row| row.is_open)?;
        let chance_of_miss =
            next.chance_of_miss * (found + PRIOR_MISSES) / (predicted + PRIOR_MISSES);
        let chance_of_miss = chance_of_miss.max(expected / self.open.count as f64);
        let past_bets: f64 = self.draws.iter().map(|draw| draw.bet).sum();
        let future_bets = bet * evidence_needed / gain_of_draw;
        let gain_of_deferring = chance_of_miss / too_many * (past_bets + future_bets);
        (edge > 0.0 && PREFERENCE_FOR_SAMPLING * gain_of_draw >= gain_of_deferring).then_some(bet)
    }

    /// How many times more misses the sample has had than the student expected.
    fn correction(&self) -> f64 {
        let mean_weight = self.open.weight / self.open.count as f64;
        let mut found = PRIOR_MISSES * self.correction_from_deferred();
        let mut expected = PRIOR_MISSES;
        for draw in self.draws.iter().filter(|draw| draw.position >= self.frontier) {
            let row = &self.rows[draw.position];
            found += f64::from(draw.is_miss) * mean_weight / row.weight;
            expected += row.chance_of_miss * mean_weight / row.weight;
        }
        found / expected
    }

    /// The open rows are less doubtful than the deferred ones, so they should miss no more often.
    /// Without this, a student that is too modest would never be sampled, and so never corrected.
    fn correction_from_deferred(&self) -> f64 {
        let deferred_rate = (self.deferred.misses + 1.0) / (self.deferred.count + 1.0);
        let open_rate = self.open.expected_misses / self.open.count as f64;
        if deferred_rate < open_rate { deferred_rate / open_rate } else { 1.0 }
    }

    fn defer(&mut self) -> Option<Asked> {
        let position =
            (self.frontier..self.rows.len()).find(|&position| self.rows[position].is_open)?;
        self.frontier = position + 1;
        self.close(position);
        Some(Asked::Deferred { position })
    }

    fn draw(&mut self, bet: f64) -> Option<Asked> {
        let mut order = std::iter::from_fn(|| self.draw_order.pop());
        let position = order.find(|&position| self.rows[position].is_open)?;
        let chance = self.rows[position].weight / self.open.weight;
        self.close(position);
        Some(Asked::Drawn { position, chance, bet })
    }

    fn close(&mut self, position: usize) {
        let row = &mut self.rows[position];
        row.is_open = false;
        self.open.count -= 1;
        self.open.expected_misses -= row.chance_of_miss;
        self.open.weight -= row.weight;
        self.open.spread -= row.chance_of_miss / row.weight;
    }
}

#[cfg(test)]
mod tests {
    use super::Certifier;

    const ROWS: usize = 400;
    const ALLOWED: usize = 40;

    /// How many of 1,000 seeds leave too many misses, and the mean number of calls.
    fn simulate(
        estimate: impl Fn(usize) -> f64,
        is_miss: impl Fn(usize) -> bool,
    ) -> (usize, usize) {
        let rows: Vec<_> = (0..ROWS).map(|row| (row, estimate(row))).collect();
        let all_misses = (0..ROWS).filter(|&row| is_miss(row)).count();
        let mut broken = 0;
        let mut calls = 0;
        for seed in 0..1000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut certifier = Certifier::new(rows.clone(), ALLOWED, 0.1, &mut random);
            while let round = certifier.next_round()
                && !round.is_empty()
            {
                calls += round.len();
                certifier.record(round.into_iter().map(&is_miss));
            }
            broken += usize::from(all_misses - certifier.misses > ALLOWED);
        }
        (broken, calls / 1000)
    }

    fn falling(row: usize) -> f64 {
        0.3 * (-(row as f64) / 40.0).exp()
    }

    #[test]
    fn a_good_student_is_certified_with_few_calls() {
        let (broken, calls) = simulate(falling, |row| row < 30 && row % 3 == 0);
        assert!(broken == 0 && calls < 75, "{broken} {calls}");
    }

    #[test]
    fn a_student_that_is_too_modest_is_certified_with_few_calls() {
        let (broken, calls) = simulate(|_| 0.5, |row| row < 30 && row % 3 == 0);
        assert!(broken == 0 && calls < ROWS / 2, "{broken} {calls}");
    }

    #[test]
    fn the_risk_holds_where_the_deferred_rows_look_better_than_the_rest() {
        assert!(simulate(|_| 0.5, |row| row >= ROWS - ALLOWED - 4).0 <= 100);
    }

    #[test]
    fn the_risk_holds_where_a_rare_class_is_missed_with_full_confidence() {
        assert!(simulate(falling, |row| row >= ROWS - ALLOWED - 4).0 <= 100);
    }

    #[test]
    fn the_risk_holds_with_a_noisy_teacher() {
        assert!(simulate(|_| 0.001, |row| row % 9 == 0).0 <= 100);
    }

    #[test]
    fn a_student_that_guesses_costs_no_more_calls_than_rows() {
        let (broken, calls) = simulate(falling, |row| row % 2 == 0);
        assert!(broken <= 100 && calls <= ROWS - ALLOWED, "{broken} {calls}");
    }
}

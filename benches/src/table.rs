//! Collects samples and prints their medians as a Markdown table. Less is better in every row.

use std::fmt;

#[derive(Clone, Copy, PartialEq)]
pub enum Contender {
    Ours,
    Tuned,
    Default,
    /// Writes prepared bytes and parses no JSON.
    Limit,
}

impl Contender {
    pub const ALL: [Self; 4] = [Self::Ours, Self::Tuned, Self::Default, Self::Limit];
}

pub fn percentile(mut samples: Vec<f64>, percent: usize) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() * percent / 100]
}

#[derive(Default)]
pub struct Table(Vec<Row>);

struct Row {
    measure: &'static str,
    samples: [Vec<f64>; Contender::ALL.len()],
}

impl Row {
    fn median(&self, contender: Contender) -> Option<f64> {
        let samples = &self.samples[contender as usize];
        (!samples.is_empty()).then(|| percentile(samples.clone(), 50))
    }

    fn ratio(&self) -> Option<f64> {
        Some(self.median(Contender::Tuned)? / self.median(Contender::Ours)?)
    }
}

impl Table {
    pub fn add(&mut self, measure: &'static str, contender: Contender, sample: f64) {
        let index = self
            .0
            .iter()
            .position(|row| row.measure == measure)
            .unwrap_or_else(|| {
                self.0.push(Row {
                    measure,
                    samples: Default::default(),
                });
                self.0.len() - 1
            });
        self.0[index].samples[contender as usize].push(sample);
    }

    /// For each measure, the tuned rival's figure over ours.
    pub fn ratios(&self) -> Vec<(&'static str, f64)> {
        self.0
            .iter()
            .filter_map(|row| Some((row.measure, row.ratio()?)))
            .collect()
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "| Measure | Ours | Official, tuned | Official, default | Limit | Tuned ÷ ours |"
        )?;
        writeln!(f, "| --- | ---: | ---: | ---: | ---: | ---: |")?;
        for row in &self.0 {
            write!(f, "| {} |", row.measure)?;
            for figure in Contender::ALL
                .map(|c| row.median(c))
                .into_iter()
                .chain([row.ratio()])
            {
                match figure {
                    Some(figure) if figure < 1.0 => write!(f, " {figure:.2} |")?,
                    Some(figure) if figure < 100.0 => write!(f, " {figure:.1} |")?,
                    Some(figure) => write!(f, " {figure:.0} |")?,
                    None => write!(f, " |")?,
                }
            }
            writeln!(f)?;
        }
        Ok(())
    }
}

//! Results: their statistics, their goals, and their forms as text and JSON.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::fs::File;
use std::io;
use std::path::Path;

use procfs::{CpuInfo, Current, Meminfo};
use serde::{Deserialize, Serialize};

use crate::case::{Sample, Variant};
use crate::server::Compression;

/// One section's results, with what is needed to read them later.
#[derive(Serialize, Deserialize)]
pub struct Report {
    pub section: String,
    pub command: String,
    pub hardware: String,
    pub postgres_major: u32,
    /// What ran as wal_delta; `LAB_ACCESS_METHOD` can put heap there.
    pub access_method: String,
    pub tuned_heap: Compression,
    pub quick: bool,
    pub cases: Vec<CaseResult>,
}

impl Report {
    pub fn new(section: &str, quick: bool, tuned_heap: Compression, cases: Vec<CaseResult>) -> Self {
        Self {
            section: section.to_owned(),
            command: ["bench".to_owned()]
                .into_iter()
                .chain(std::env::args().skip(1))
                .collect::<Vec<_>>()
                .join(" "),
            hardware: hardware().unwrap_or_else(|| "unknown hardware".to_owned()),
            postgres_major: lab::Install::from_env().major,
            access_method: lab::access_method(),
            tuned_heap,
            quick,
            cases,
        }
    }

    pub fn save(&self, directory: &Path) -> io::Result<()> {
        std::fs::write(directory.join(format!("{}.json", self.section)), serde_json::to_vec_pretty(self)?)
    }

    /// The section's latest results, if it has been run.
    pub fn load(directory: &Path, section: &str) -> io::Result<Option<Self>> {
        match File::open(directory.join(format!("{section}.json"))) {
            Ok(file) => Ok(Some(serde_json::from_reader(io::BufReader::new(file))?)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error),
        }
    }

    pub fn missed_goals(&self) -> impl Iterator<Item = String> {
        self.cases.iter().flat_map(move |case| {
            let missed = case.verdicts.iter().filter(|verdict| !verdict.holds);
            missed.map(move |verdict| format!("{}, {}: {verdict}", self.section, case.name))
        })
    }
}

fn hardware() -> Option<String> {
    let cpu = CpuInfo::current().ok()?;
    let gigabytes = Meminfo::current().ok()?.mem_total as f64 / f64::from(1 << 30);
    let model = cpu.model_name(0).unwrap_or(std::env::consts::ARCH);
    Some(format!("{} cores of {model}, {gigabytes:.0} GB", cpu.num_cores()))
}

#[derive(Serialize, Deserialize)]
pub struct CaseResult {
    pub name: String,
    conditions: String,
    metrics: Vec<Metric>,
    verdicts: Vec<Verdict>,
}

#[derive(Serialize, Deserialize)]
struct Metric {
    name: String,
    variants: BTreeMap<Variant, Summary>,
}

impl CaseResult {
    pub fn new(name: &str, conditions: &str) -> Self {
        Self { name: name.to_owned(), conditions: conditions.to_owned(), metrics: vec![], verdicts: vec![] }
    }

    pub fn add(&mut self, variant: Variant, sample: Sample) {
        for (name, value) in sample {
            assert!(value.is_finite(), "{name} came out as {value}");
            let index = self.metrics.iter().position(|metric| metric.name == name).unwrap_or_else(|| {
                self.metrics.push(Metric { name: name.to_owned(), variants: BTreeMap::new() });
                self.metrics.len() - 1
            });
            self.metrics[index].variants.entry(variant).or_default().add(value);
        }
    }

    pub fn median(&self, metric: &str, variant: Variant) -> Option<f64> {
        Some(self.metrics.iter().find(|it| it.name == metric)?.variants.get(&variant)?.median)
    }

    pub fn judge(&mut self, goals: Vec<Goal>) {
        self.verdicts = goals.into_iter().map(|goal| self.verdict(goal)).collect();
    }

    fn verdict(&self, goal: Goal) -> Verdict {
        let median = |variant| self.median(&goal.metric, variant).expect("a goal names a measured metric");
        let (value, baseline) = (median(goal.subject), goal.against.map_or(1.0, median));
        let holds = match goal.bound {
            Bound::AtMost(factor) => value <= factor * baseline,
            Bound::AtLeast(factor) => value >= factor * baseline,
        };
        let noise = [(Variant::HeapAgain, Variant::Heap), (Variant::WalDeltaAgain, Variant::WalDelta)]
            .into_iter()
            .find_map(|(again, first)| {
                ratio(self.median(&goal.metric, again)?, self.median(&goal.metric, first)?)
            });
        Verdict { measured: ratio(value, baseline), noise, holds, goal }
    }
}

fn ratio(value: f64, baseline: f64) -> Option<f64> {
    (baseline != 0.0).then(|| value / baseline)
}

impl Display for CaseResult {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "\n{}: {}\n  {:<34}", self.name, self.conditions, "")?;
        for variant in self.metrics.iter().take(1).flat_map(|metric| metric.variants.keys()) {
            write!(f, "{:>16}{:14}", variant.label(), "")?;
        }
        writeln!(f)?;
        for metric in &self.metrics {
            write!(f, "  {:<34}", metric.name)?;
            let baseline = metric.variants.values().next().map_or(0.0, |summary| summary.median);
            for summary in metric.variants.values() {
                let spread = summary.spread().map(|it| format!("±{:.0}%", 100.0 * it)).unwrap_or_default();
                let ratio = ratio(summary.median, baseline).map(|it| format!("{it:.3}x")).unwrap_or_default();
                write!(f, "{:>16} {spread:<6}{ratio:<7}", figure(summary.median))?;
            }
            writeln!(f)?;
        }
        self.verdicts.iter().try_for_each(|verdict| writeln!(f, "  {verdict}"))
    }
}

/// About three significant digits, and all of a whole number's.
fn figure(value: f64) -> String {
    let decimals = [100.0, 10.0, 1.0].iter().filter(|&&limit| value != 0.0 && value.abs() < limit).count();
    format!("{value:.decimals$}")
}

#[derive(Default, Serialize, Deserialize)]
struct Summary {
    median: f64,
    min: f64,
    max: f64,
    /// In the order in which they were taken.
    samples: Vec<f64>,
}

impl Summary {
    fn add(&mut self, value: f64) {
        self.samples.push(value);
        let mut sorted = self.samples.clone();
        sorted.sort_by(f64::total_cmp);
        let last = sorted.len() - 1;
        (self.min, self.max) = (sorted[0], sorted[last]);
        self.median = f64::midpoint(sorted[last / 2], sorted[last.div_ceil(2)]);
    }

    /// Half the range, as a fraction of the median.
    fn spread(&self) -> Option<f64> {
        ratio((self.max - self.min) / 2.0, self.median).filter(|_| self.samples.len() > 1)
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Bound {
    AtMost(f64),
    AtLeast(f64),
}

/// A bound on a median. Unless changed, it is on wal_delta's as a multiple of heap's.
#[derive(Clone, Serialize, Deserialize)]
#[must_use]
pub struct Goal {
    metric: String,
    bound: Bound,
    subject: Variant,
    against: Option<Variant>,
}

impl Goal {
    /// The variants that must have run for a verdict.
    pub fn variants(&self) -> impl Iterator<Item = Variant> {
        [self.subject].into_iter().chain(self.against)
    }

    pub fn at_most(metric: &str, factor: f64) -> Self {
        let (subject, against) = (Variant::WalDelta, Some(Variant::Heap));
        Self { metric: metric.to_owned(), bound: Bound::AtMost(factor), subject, against }
    }

    pub fn at_least(metric: &str, factor: f64) -> Self {
        Self { bound: Bound::AtLeast(factor), ..Self::at_most(metric, factor) }
    }

    pub fn of(self, subject: Variant) -> Self {
        Self { subject, ..self }
    }

    pub fn against(self, baseline: Variant) -> Self {
        Self { against: Some(baseline), ..self }
    }

    /// Bounds the median itself.
    pub fn absolute(self) -> Self {
        Self { against: None, ..self }
    }
}

#[derive(Serialize, Deserialize)]
struct Verdict {
    goal: Goal,
    /// In the bound's terms. There is none against a baseline of zero.
    measured: Option<f64>,
    /// The baseline's second run as a multiple of its first.
    noise: Option<f64>,
    holds: bool,
}

impl Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (relation, limit) = match self.goal.bound {
            Bound::AtMost(limit) => ("at most", limit),
            Bound::AtLeast(limit) => ("at least", limit),
        };
        write!(
            f,
            "{} {} {relation} {limit}",
            if self.holds { "holds: " } else { "MISSED:" },
            self.goal.metric
        )?;
        if let Some(baseline) = self.goal.against {
            write!(f, "x that of {}", baseline.label())?;
        }
        if let Some(measured) = self.measured {
            write!(f, "; measured {}", figure(measured))?;
        }
        match self.noise.filter(|_| self.goal.against.is_some()) {
            Some(noise) => write!(f, ", noise floor {}", figure(noise)),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn case(samples: &[(Variant, &[f64])]) -> CaseResult {
        let mut case = CaseResult::new("case", "");
        for &(variant, values) in samples {
            values.iter().for_each(|&value| case.add(variant, vec![("ms", value)]));
        }
        case
    }

    #[test]
    fn medians_ignore_order_and_outliers() {
        let case = case(&[(Variant::Heap, &[90.0, 1.0, 2.0]), (Variant::WalDelta, &[4.0, 1.0, 90.0, 2.0])]);
        assert_eq!(case.median("ms", Variant::Heap), Some(2.0));
        assert_eq!(case.median("ms", Variant::WalDelta), Some(3.0));
    }

    #[test]
    fn goals_are_judged_against_their_baseline() {
        let case =
            case(&[(Variant::Heap, &[10.0]), (Variant::HeapAgain, &[11.0]), (Variant::WalDelta, &[5.0])]);
        let verdict = case.verdict(Goal::at_most("ms", 0.5));
        assert_eq!((verdict.holds, verdict.measured, verdict.noise), (true, Some(0.5), Some(1.1)));
        assert!(!case.verdict(Goal::at_least("ms", 0.95)).holds);
        assert!(!case.verdict(Goal::at_most("ms", 4.0).absolute()).holds);
    }

    #[test]
    fn only_zero_is_at_most_a_multiple_of_zero() {
        for (value, holds) in [(0.0, true), (1.0, false)] {
            let case = case(&[(Variant::Heap, &[0.0]), (Variant::WalDelta, &[value])]);
            assert_eq!(case.verdict(Goal::at_most("ms", 1.0)).holds, holds);
        }
    }
}

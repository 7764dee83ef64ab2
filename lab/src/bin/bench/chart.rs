//! The charts, drawn from the latest results of each section.

use std::io;
use std::path::Path;

use svg::Document;
use svg::node::element::{Circle, Line, Polyline, Rectangle, Text};

use crate::case::Variant;
use crate::meter::WAL;
use crate::report::{CaseResult, Report};
use crate::server::Compression;

const WIDTH: f64 = 860.0;
/// Below the title and the legend.
const TOP: f64 = 80.0;
const INK: &str = "#24292f";
const GRID: &str = "#d0d7de";
const SERIES: [(Variant, &str); 2] = [(Variant::TunedHeap, "#d98e04"), (Variant::WalDelta, "#1f6feb")];

pub fn draw_all(directory: &Path) -> io::Result<()> {
    let mut reports = Vec::new();
    for section in ["tpcc", "applications", "sysbench", "oltp", "toast", "logical"] {
        reports.extend(load(directory, section)?);
    }
    if !reports.is_empty() {
        svg::save(directory.join("wal.svg"), &bars(&reports))?;
    }
    if let Some(report) = load(directory, "curve")? {
        svg::save(directory.join("curve.svg"), &curve(&report))?;
    }
    Ok(())
}

/// A section's latest results, unless `--variants` left out one that the charts show.
fn load(directory: &Path, section: &str) -> io::Result<Option<Report>> {
    let is_complete = |case: &CaseResult| Variant::COUNTED.iter().all(|&it| case.median(WAL, it).is_some());
    Ok(Report::load(directory, section)?.filter(|report| report.cases.iter().all(is_complete)))
}

/// How many times less WAL than heap.
fn gain(case: &CaseResult, variant: Variant) -> f64 {
    let wal = |variant| case.median(WAL, variant).expect("the charted sections measure WAL");
    wal(Variant::Heap) / wal(variant)
}

/// A logarithmic axis of gains that has room for every case.
struct Axis {
    low: f64,
    high: f64,
}

impl Axis {
    fn fitting<'a>(cases: impl Iterator<Item = &'a CaseResult>) -> Self {
        let gains = cases.flat_map(|case| SERIES.map(|(variant, _)| gain(case, variant)));
        let (low, high) = gains.fold((1.0, 2.0), |(low, high), gain| (gain.min(low), gain.max(high)));
        Self { low: low / 1.2, high: high * 1.2 }
    }

    /// From 0 to 1.
    fn place(&self, gain: f64) -> f64 {
        (gain / self.low).ln() / (self.high / self.low).ln()
    }

    fn ticks(&self) -> impl Iterator<Item = f64> {
        let round = (-1..4).flat_map(|power| [1.0, 2.0, 5.0].map(|digit| digit * 10_f64.powi(power)));
        round.filter(|tick| (self.low..=self.high).contains(tick))
    }
}

fn text(x: f64, y: f64, anchor: &str, content: impl Into<String>) -> Text {
    Text::new(content).set("x", x.round()).set("y", y.round()).set("text-anchor", anchor).set("fill", INK)
}

fn rectangle(x: f64, y: f64, width: f64, height: f64, colour: &str) -> Rectangle {
    let placed = Rectangle::new().set("x", x.round()).set("y", y.round());
    placed.set("width", width.round()).set("height", height).set("fill", colour)
}

fn grid_line(from: (f64, f64), to: (f64, f64), gain: f64) -> Line {
    let line = Line::new().set("x1", from.0.round()).set("y1", from.1.round());
    line.set("x2", to.0.round()).set("y2", to.1.round()).set("stroke", if gain == 1.0 { INK } else { GRID })
}

/// The title, the conditions and the legend, on white so that dark pages can show it too.
fn frame(title: &str, reports: &[Report], height: f64) -> Document {
    let mut conditions = format!("PostgreSQL {}, {}", reports[0].postgres_major, reports[0].hardware);
    if reports.iter().any(|report| report.quick) {
        conditions += "; quick run";
    }
    if let Some(report) = reports.iter().find(|report| report.access_method != lab::EXTENSION) {
        conditions += &format!("; {} stands in for wal_delta", report.access_method);
    }
    let Compression { wal, toast } = &reports[0].tuned_heap;
    Document::new()
        .set("viewBox", (0.0, 0.0, WIDTH, height))
        .set("font-family", "sans-serif")
        .set("font-size", 12)
        .add(rectangle(0.0, 0.0, WIDTH, height, "white"))
        .add(text(16.0, 26.0, "start", title).set("font-size", 16).set("font-weight", "bold"))
        .add(text(16.0, 44.0, "start", conditions))
        .add(rectangle(16.0, 54.0, 10.0, 10.0, SERIES[1].1))
        .add(text(30.0, 63.0, "start", "wal_delta"))
        .add(rectangle(110.0, 54.0, 10.0, 10.0, SERIES[0].1))
        .add(text(
            124.0,
            63.0,
            "start",
            format!("tuned heap: fillfactor 85, wal_compression {wal}, {toast} TOAST"),
        ))
}

fn bars(reports: &[Report]) -> Document {
    const ROW: f64 = 30.0;
    const BAR: f64 = 12.0;
    const LEFT: f64 = 240.0;
    let cases = || reports.iter().flat_map(|report| &report.cases);
    let axis = Axis::fitting(cases());
    let x = |gain| LEFT + axis.place(gain) * (WIDTH - LEFT - 60.0);
    let bottom = TOP + ROW * cases().count() as f64;

    let mut chart = frame("How many times less WAL than heap", reports, bottom + 30.0);
    for tick in axis.ticks() {
        chart = chart.add(grid_line((x(tick), TOP), (x(tick), bottom), tick));
        chart = chart.add(text(x(tick), bottom + 16.0, "middle", format!("{tick}×")));
    }
    for (row, case) in cases().enumerate() {
        let mut y = TOP + ROW * row as f64;
        chart = chart.add(text(LEFT - 8.0, y + 16.0, "end", &case.name));
        for (variant, colour) in SERIES {
            let gain = gain(case, variant);
            let (left, right) = (x(gain.min(1.0)), x(gain.max(1.0)));
            chart = chart.add(rectangle(left, y, right - left, BAR, colour));
            chart = chart.add(text(right + 4.0, y + 10.0, "start", format!("{gain:.1}×")));
            y += BAR;
        }
    }
    chart
}

/// The cases are evenly spaced, and each name starts with its place on the horizontal axis.
fn curve(report: &Report) -> Document {
    const BOTTOM: f64 = 380.0;
    const LEFT: f64 = 60.0;
    let axis = Axis::fitting(report.cases.iter());
    let x = |index| LEFT + (index as f64 + 0.5) / report.cases.len() as f64 * (WIDTH - LEFT - 20.0);
    let y = |gain| BOTTOM - axis.place(gain) * (BOTTOM - TOP);

    let title = "How many times less WAL than heap, by how often a page is updated";
    let mut chart = frame(title, std::slice::from_ref(report), BOTTOM + 50.0);
    chart = chart.add(text(WIDTH / 2.0, BOTTOM + 38.0, "middle", "updates per heap page per checkpoint"));
    for tick in axis.ticks() {
        chart = chart.add(grid_line((LEFT, y(tick)), (WIDTH - 20.0, y(tick)), tick));
        chart = chart.add(text(LEFT - 8.0, y(tick) + 4.0, "end", format!("{tick}×")));
    }
    for (index, case) in report.cases.iter().enumerate() {
        chart = chart.add(text(x(index), BOTTOM + 18.0, "middle", case.name.split(' ').next().unwrap_or("")));
    }
    for ((variant, colour), label_offset) in SERIES.into_iter().zip([18.0, -10.0]) {
        let mut points = Vec::new();
        for (index, case) in report.cases.iter().enumerate() {
            let gain = gain(case, variant);
            let (x, y) = (x(index).round(), y(gain).round());
            points.push((x, y));
            chart = chart.add(Circle::new().set("cx", x).set("cy", y).set("r", 4).set("fill", colour));
            chart = chart.add(text(x, y + label_offset, "middle", format!("{gain:.1}×")));
        }
        let line = Polyline::new().set("points", points).set("fill", "none");
        chart = chart.add(line.set("stroke", colour).set("stroke-width", 2));
    }
    chart
}

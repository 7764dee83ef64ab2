//! The runs side by side, as bars.

use crate::run::Measurement;

const LONGEST_BAR: f64 = 48.0;

/// The last run is the one that the others are compared with.
pub fn print(runs: &[Measurement; 3]) {
    let largest = runs.iter().map(|run| run.total).fold(1.0, f64::max);
    let cells = |bytes: f64| (bytes / largest * LONGEST_BAR).round() as usize;

    println!("\nWAL per transaction, in bytes (█ tables and commits, ░ indexes)\n");
    println!("  {:<12}{:>7}{:>9}", "", "total", "indexes");
    for &Measurement { label, total, index, .. } in runs {
        let bar = "█".repeat(cells(total - index).max(1)) + &"░".repeat(cells(index));
        println!("  {label:<12}{total:>7.0}{index:>9.0}  {bar}");
    }
    println!();
    let [others @ .., ours] = runs;
    for other in others {
        println!("  {} writes {:.1} times less than {}", ours.label, other.total / ours.total, other.label);
    }
}

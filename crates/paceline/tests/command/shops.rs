//! A seeded table with every kind of column, and a target for every kind of loss.

use paceline_runtime::random::Stream;

use crate::desk::{Desk, csv};

/// The columns that are not targets or weights.
pub const FEATURES: &str = "--features x,z,kind,zone,opened --categorical zone";

pub fn table(rows: u64) -> String {
    csv("id,x,z,kind,zone,opened,w,y,busy,grade", rows, |row| {
        let draw = |purpose| Stream::new(7, 0, purpose);
        let (x, z) = (draw("x").below(row, 10_000) as f64 / 1000.0, draw("z").below(row, 200) as f64 / 100.0 - 1.0);
        let (kind, zone, day) =
            (draw("kind").below(row, 6), draw("zone").below(row, 20), 1 + draw("day").below(row, 28));
        let y = 2.0 * x + 3.0 * z + [0.0, 4.0, -3.0][kind as usize % 3] + (zone % 2) as f64 + draw("y").bell(row);
        let z = if draw("gap").below(row, 10) == 0 { String::new() } else { format!("{z:.2}") };
        let busy = if y + 3.0 * draw("busy").bell(row) > 12.0 { "yes" } else { "no" };
        let grade = ["low", "mid", "top"][usize::from(y > 7.0) + usize::from(y > 14.0)];
        let (hour, weight) = (row % 24, 1 + row % 3);
        format!("{row},{x},{z},k{kind},{zone},2024-03-{day:02} {hour:02}:00:00,{weight},{y:.3},{busy},{grade}")
    })
}

/// A desk with the table as `data.csv`, and cut unevenly into `parts/`, where one file has no rows.
pub fn desk(rows: u64) -> Desk {
    let text = table(rows);
    let (desk, lines) = (Desk::with(&text), text.lines().collect::<Vec<_>>());
    for (index, cut) in [1, 8, 8, lines.len() / 3, lines.len()].windows(2).enumerate() {
        desk.write(&format!("parts/{index}.csv"), [&lines[..1], &lines[cut[0]..cut[1]]].concat().join("\n") + "\n");
    }
    desk
}

//! A report as tables, which the terminal and the page share.

use std::fmt;

use super::report::{Report, Spread};

pub(super) struct Table {
    pub(super) title: &'static str,
    pub(super) header: &'static [&'static str],
    pub(super) rows: Vec<Vec<String>>,
}

impl Report {
    /// The method, and each defense's best attacker and cost.
    pub fn brief(&self) -> impl fmt::Display {
        fmt::from_fn(|f| self.write(f, &self.tables()[..2]))
    }

    fn write(&self, f: &mut fmt::Formatter<'_>, tables: &[Table]) -> fmt::Result {
        f.write_str(&self.method())?;
        self.warnings.iter().try_for_each(|warning| write!(f, "\nWarning: {warning}"))?;
        tables.iter().try_for_each(|table| write!(f, "\n\n{table}"))
    }

    pub(super) fn method(&self) -> String {
        let Self {
            epoch,
            level,
            sites,
            training_visits,
            repeats,
            unseen_visits,
            unseen_open_world,
            ..
        } = self;
        format!(
            "Bundle of epoch {epoch}, level {level}. All traffic is simulated by replay.\n\
             Attackers hold the bundle and train on {training_visits} visits to {sites} sites, each defended {repeats} times.\n\
             They are scored on {unseen_visits} later visits, and on {unseen_open_world} to the open world."
        )
    }

    pub(super) fn tables(&self) -> [Table; 4] {
        let spread = |Spread { overall, median, p95 }| {
            format!("{:.0}% ({:.0}%, {:.0}%)", 100.0 * overall, 100.0 * median, 100.0 * p95)
        };
        let optional = |share: Option<f32>| share.map_or("-".into(), percent);
        let (mut summary, mut attacks, mut exposed, mut legend) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for defense in &self.defenses {
            let (name, best) = (defense.name.to_owned(), &defense.attacks[0]);
            summary.push(vec![
                name.clone(),
                format!("{} ±{:.1}", percent(best.top1), 100.0 * best.margin),
                best.attacker.to_string(),
                spread(defense.cost.extra_cells),
                spread(defense.cost.extra_time),
            ]);
            attacks.extend(defense.attacks.iter().map(|attack| {
                let open = attack.open_world;
                vec![
                    name.clone(),
                    attack.attacker.to_string(),
                    percent(attack.top1),
                    percent(attack.top2),
                    percent(attack.top10),
                    optional(attack.five_visits),
                    optional(open.map(|open| open.precision)),
                    optional(open.map(|open| open.recall)),
                    open.map_or("-".into(), |open| format!("{:.2}", open.listed_auc)),
                ]
            }));
            let sites = best
                .most_exposed
                .iter()
                .take(5)
                .map(|site| format!("{} ({:.0}%)", site.site, 100.0 * site.named));
            exposed.push(vec![name.clone(), sites.collect::<Vec<_>>().join(", ")]);
            legend.push(vec![name, defense.description.to_owned()]);
        }
        [
            Table {
                title: "Protection and cost",
                header: &[
                    "Defense",
                    "Site named",
                    "Best attacker",
                    "Extra cells (median, 95th)",
                    "Extra time (median, 95th)",
                ],
                rows: summary,
            },
            Table { title: "The defenses", header: &["Defense", "What it is"], rows: legend },
            Table {
                title: "Every attacker (precision and recall are in the open world; AUC tells listed sites from unlisted, and 0.50 is chance)",
                header: &[
                    "Defense",
                    "Attacker",
                    "Top-1",
                    "Top-2",
                    "Top-10",
                    "Five visits",
                    "Precision",
                    "Recall",
                    "AUC",
                ],
                rows: attacks,
            },
            Table {
                title: "The most exposed sites",
                header: &["Defense", "Site (visits named by the best attacker)"],
                rows: exposed,
            },
        ]
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write(f, &self.tables())
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let header: Vec<_> = self.header.iter().map(|&title| title.to_owned()).collect();
        let lines = || [&header].into_iter().chain(&self.rows);
        let width =
            |column: usize| lines().map(|line| line[column].chars().count()).max().unwrap_or(0);
        f.write_str(self.title)?;
        for line in lines() {
            let cells =
                line.iter().enumerate().map(|(column, cell)| format!("  {cell:0$}", width(column)));
            write!(f, "\n{}", cells.collect::<String>().trim_end())?;
        }
        Ok(())
    }
}

fn percent(share: f32) -> String {
    format!("{:.1}%", 100.0 * share)
}

//! A report as sentences and tables, which the terminal and the page share.

use std::fmt;

use super::report::{AttackResult, DefenseResult, ExposedSite, Report, Spread};

pub(super) struct Table {
    pub(super) title: &'static str,
    pub(super) columns: Vec<Column>,
}

pub(super) struct Column {
    pub(super) title: &'static str,
    /// Empty if the title says it all.
    meaning: &'static str,
    cells: Vec<Option<String>>,
}

/// A column's title, its meaning, and how to read its cell from a row.
type Recipe<Row> = (&'static str, &'static str, fn(Row) -> Option<String>);

impl Report {
    /// The verdict, the method, and each defense's best attacker and cost.
    pub fn brief(&self) -> impl fmt::Display {
        fmt::from_fn(|f| {
            write!(f, "{}\n{}", self.verdict(), self.method())?;
            self.warnings.iter().try_for_each(|warning| write!(f, "\nWarning: {warning}"))?;
            self.tables()[..2].iter().try_for_each(|table| write!(f, "\n\n{table}"))
        })
    }

    /// The default if it was audited, and otherwise the last defense, which may be the control.
    pub(super) fn leading(&self) -> &DefenseResult {
        let default = self.defenses.iter().find(|defense| defense.name.starts_with("flock"));
        default.unwrap_or(&self.defenses[self.defenses.len() - 1])
    }

    pub(super) fn verdict(&self) -> String {
        let DefenseResult { name, site_named, cost, .. } = self.leading();
        let [bare, blind, named, cells, time] = [
            self.defenses[0].site_named,
            1.0 / self.sites as f32,
            *site_named,
            cost.extra_cells.overall,
            cost.extra_time.overall,
        ]
        .map(|share| format!("{:.0}%", 100.0 * share));
        let control = format!(
            "With no defense, the best attacker names the site in {bare} of visits. A blind guess names {blind}."
        );
        match self.defenses.len() {
            1 => control,
            _ => format!(
                "With {name}, the best attacker names the site in {named} of visits, for {cells} more cells and {time} more time.\n{control}"
            ),
        }
    }

    pub(super) fn method(&self) -> String {
        let Self { epoch, level, sites, training_visits, repeats, unseen_visits, .. } = self;
        let open_world = match self.unseen_open_world {
            0 => String::new(),
            visits => format!(", and on {visits} to other sites, the open world"),
        };
        format!(
            "Bundle of epoch {epoch}, level {level}. All traffic is simulated by replay.\n\
             Attackers hold the bundle and train on {training_visits} visits to {sites} sites, each defended {repeats} times.\n\
             They are scored on {unseen_visits} later visits{open_world}."
        )
    }

    pub(super) fn tables(&self) -> [Table; 4] {
        let defenses: Vec<_> = self.defenses.iter().collect();
        let attacks = self.defenses.iter().flat_map(|d| d.attacks.iter().map(move |a| (d.name, a)));
        let name: Recipe<&DefenseResult> = ("Defense", "", |one| Some(one.name.into()));
        let summary: [Recipe<&DefenseResult>; _] = [
            name,
            (
                "Site named",
                "how often the best attacker's first guess is right, ± its 95% margin",
                |one| {
                    Some(format!(
                        "{} ±{:.1}",
                        percent(one.site_named),
                        100.0 * one.attacks[0].margin
                    ))
                },
            ),
            ("Best attacker", "", |one| Some(one.attacks[0].attacker.to_string())),
            (
                "Extra cells",
                "dummies ÷ real cells, over all visits, and then for the median visit and the 95th percentile",
                |one| Some(spread(one.cost.extra_cells)),
            ),
            (
                "Extra time",
                "how much later the last real cell arrives, likewise. A session's time includes its reading",
                |one| Some(spread(one.cost.extra_time)),
            ),
        ];
        let every_attacker: [Recipe<(&str, &AttackResult)>; _] = [
            ("Defense", "", |(name, _)| Some(name.into())),
            (
                "Attacker",
                "bundle lookup matches the published references; timing forest, window counts and burst network \
                 learn from the wire; decisions learns only from when the link changes its rate",
                |(_, one)| Some(one.attacker.to_string()),
            ),
            ("Top-1", "its first guess is right", |(_, one)| Some(percent(one.top1))),
            ("Top-2", "one of its first two is", |(_, one)| Some(percent(one.top2))),
            ("Top-10", "one of its first ten is", |(_, one)| Some(percent(one.top10))),
            (
                "Five visits",
                "it names the site of five visits that it knows to be to one site",
                |(_, one)| one.five_visits.map(percent),
            ),
            (
                "Precision",
                "among visits to the open world too, how many of its alarms name the right site",
                |(_, one)| Some(percent(one.open_world?.precision)),
            ),
            ("Recall", "how many visits to its sites raise such an alarm", |(_, one)| {
                Some(percent(one.open_world?.recall))
            }),
            (
                "AUC",
                "how well it tells its sites from the open world; 0.50 is chance",
                |(_, one)| Some(format!("{:.2}", one.open_world?.listed_auc)),
            ),
        ];
        let exposed: Recipe<&DefenseResult> = (
            "Sites",
            "those about which the best attacker is most often right when it names them",
            |one| {
                let site = |one: &ExposedSite| {
                    format!("{} (right {} of {})", one.site, one.right, one.guesses)
                };
                let sites: Vec<_> = one.attacks[0].most_exposed.iter().take(3).map(site).collect();
                (!sites.is_empty()).then(|| sites.join(", "))
            },
        );
        [
            Table::new("Protection and cost", &defenses, &summary),
            Table::new(
                "The defenses",
                &defenses,
                &[name, ("What it is", "", |one| Some(one.description.into()))],
            ),
            Table::new("Every attacker", &attacks.collect::<Vec<_>>(), &every_attacker),
            Table::new("The most exposed sites", &defenses, &[name, exposed]),
        ]
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tables = self.tables();
        write!(f, "{}", self.brief())?;
        tables[2..].iter().try_for_each(|table| write!(f, "\n\n{table}"))?;
        f.write_str("\n\nTerms")?;
        let mut terms = tables.iter().flat_map(Table::terms);
        terms.try_for_each(|(term, meaning)| write!(f, "\n  {term}: {meaning}"))
    }
}

impl Table {
    /// A column with nothing in it is left out.
    fn new<Row: Copy>(title: &'static str, rows: &[Row], recipes: &[Recipe<Row>]) -> Self {
        let column = |&(title, meaning, read): &Recipe<Row>| Column {
            title,
            meaning,
            cells: rows.iter().copied().map(read).collect(),
        };
        let has_cells = |column: &Column| column.cells.iter().any(Option::is_some);
        Self { title, columns: recipes.iter().map(column).filter(has_cells).collect() }
    }

    pub(super) fn rows(&self) -> impl Iterator<Item = Vec<&str>> {
        let row = |at: usize| {
            self.columns.iter().map(|column| column.cells[at].as_deref().unwrap_or("-")).collect()
        };
        (0..self.columns[0].cells.len()).map(row)
    }

    pub(super) fn terms(&self) -> impl Iterator<Item = (&str, &str)> {
        let explained = self.columns.iter().filter(|column| !column.meaning.is_empty());
        explained.map(|column| (column.title, column.meaning))
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let header = self.columns.iter().map(|column| column.title).collect();
        let lines: Vec<Vec<_>> = [header].into_iter().chain(self.rows()).collect();
        let width = |column: usize| {
            lines.iter().map(|line| line[column].chars().count()).max().unwrap_or(0)
        };
        f.write_str(self.title)?;
        for line in &lines {
            let cells =
                line.iter().enumerate().map(|(column, cell)| format!("  {cell:0$}", width(column)));
            write!(f, "\n{}", cells.collect::<String>().trim_end())?;
        }
        Ok(())
    }
}

fn spread(Spread { overall, median, p95 }: Spread) -> String {
    format!("{:.0}% (median {:.0}%, 95th {:.0}%)", 100.0 * overall, 100.0 * median, 100.0 * p95)
}

fn percent(share: f32) -> String {
    format!("{:.1}%", 100.0 * share)
}

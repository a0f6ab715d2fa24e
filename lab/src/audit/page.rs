//! A report as one HTML page that needs no other file.

use maud::{DOCTYPE, Markup, PreEscaped, html};
use mockingbird_schema::Cell;
use plotters::coord::Shift;
use plotters::prelude::*;

use super::report::{DefenseResult, Report};

const STYLE: &str = "body{font:15px/1.5 system-ui,sans-serif;max-width:60rem;margin:2rem auto;padding:0 1rem;color:#222;background:#fff}\
    table{border-collapse:collapse}th,td{text-align:left;padding:.15rem 1rem .15rem 0;border-bottom:1px solid #ddd}\
    h2{font-size:1.1rem;margin-top:2rem}svg{max-width:100%;height:auto}.warning{background:#fde8d0;padding:.5rem 1rem}";
const REAL: RGBColor = RGBColor(0, 94, 168);
const DUMMY: RGBColor = RGBColor(240, 170, 70);
const BARS: usize = 120;

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type Drawn = Result<(), Box<dyn std::error::Error>>;

impl Report {
    /// The tables, with plots of cost against protection and of a visit before and after.
    pub fn to_html(&self) -> String {
        let [summary, others @ ..] = self.tables().map(|table| {
            html! {
                h2 { (table.title) }
                table {
                    tr { @for title in table.header { th { (title) } } }
                    @for row in &table.rows { tr { @for cell in row { td { (cell) } } } }
                }
            }
        });
        let before = &self.defenses[0];
        let after = self
            .defenses
            .iter()
            .find(|defense| defense.name.starts_with("flock"))
            .or(self.defenses.last());
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width";
                title { "Mockingbird audit" }
                style { (PreEscaped(STYLE)) }
                h1 { "Mockingbird audit" }
                p { (self.method()) }
                @for warning in &self.warnings { p.warning { (warning) } }
                (summary)
                h2 { "Cost against protection" }
                (plot(380, |area| cost_against_protection(area, &self.defenses)))
                h2 { "A visit of median size, before and after" }
                p { "Real cells are blue and dummies orange. An observer cannot tell them apart. Outgoing cells point up." }
                (plot(440, |area| before_and_after(area, [before, after.unwrap_or(before)])))
                @for table in others { (table) }
            }
        };
        page.into_string()
    }
}

fn plot(height: u32, draw: impl FnOnce(&Area<'_>) -> Drawn) -> Markup {
    let mut svg = String::new();
    let drawn = draw(&SVGBackend::with_string(&mut svg, (900, height)).into_drawing_area());
    match drawn {
        Ok(()) => PreEscaped(svg),
        Err(cause) => html! { p.warning { "The plot failed: " (cause) } },
    }
}

fn cost_against_protection(area: &Area<'_>, defenses: &[DefenseResult]) -> Drawn {
    let point = |defense: &DefenseResult| {
        (100.0 * defense.cost.extra_cells.overall, 100.0 * defense.site_named)
    };
    let dearest = defenses.iter().map(|defense| point(defense).0).fold(50.0, f32::max);
    let mut chart = ChartBuilder::on(area)
        .margin(10)
        .x_label_area_size(45)
        .y_label_area_size(55)
        .build_cartesian_2d(0.0..1.1 * dearest, 0.0..105_f32)?;
    let percent = |value: &f32| format!("{value:.0}%");
    chart
        .configure_mesh()
        .max_light_lines(0)
        .label_style(("sans-serif", 16))
        .x_desc("Extra cells")
        .y_desc("Site named")
        .x_label_formatter(&percent)
        .y_label_formatter(&percent)
        .draw()?;
    for (index, defense) in defenses.iter().enumerate() {
        let color = Palette99::pick(index).filled();
        chart
            .draw_series([Circle::new(point(defense), 6, color)])?
            .label(defense.name)
            .legend(move |(x, y)| Circle::new((x + 10, y), 6, color));
    }
    let mut legend = chart.configure_series_labels();
    Ok(legend
        .position(SeriesLabelPosition::MiddleRight)
        .background_style(WHITE.mix(0.8))
        .label_font(("sans-serif", 16))
        .draw()?)
}

fn before_and_after(area: &Area<'_>, defenses: [&DefenseResult; 2]) -> Drawn {
    let seconds = |&(cell, _): &(Cell, bool)| cell.time().as_secs_f64();
    let end = defenses
        .iter()
        .flat_map(|defense| defense.example.last())
        .map(seconds)
        .fold(1e-3, f64::max);
    let bar_width = end / BARS as f64;
    // Cells a second in each bar, for each direction: the real ones, and all.
    let bars = defenses.map(|defense| {
        let mut bars = vec![[[0.0; 2]; 2]; BARS];
        for frame @ &(cell, real) in &defense.example {
            let [real_rate, rate] = &mut bars
                [((seconds(frame) / bar_width) as usize).min(BARS - 1)][cell.direction() as usize];
            let step = f64::from(cell.direction().sign()) / bar_width;
            (*real_rate, *rate) = (*real_rate + if real { step } else { 0.0 }, *rate + step);
        }
        bars
    });
    let rates = || bars.iter().flatten().flatten().flatten().copied();
    let (lowest, highest) = (rates().fold(-1.0, f64::min), rates().fold(1.0, f64::max));
    for ((area, defense), bars) in area.split_evenly((2, 1)).iter().zip(defenses).zip(&bars) {
        let mut chart = ChartBuilder::on(area);
        chart
            .caption(defense.description, ("sans-serif", 17))
            .margin(6)
            .x_label_area_size(40)
            .y_label_area_size(65);
        let mut chart = chart.build_cartesian_2d(0.0..end, lowest..highest)?;
        let size = |rate: &f64| format!("{:.0}", rate.abs());
        chart
            .configure_mesh()
            .disable_mesh()
            .y_labels(5)
            .label_style(("sans-serif", 15))
            .x_desc("Seconds")
            .y_desc("Cells a second")
            .y_label_formatter(&size)
            .draw()?;
        for (which, color) in [(1, DUMMY), (0, REAL)] {
            let rectangles = bars.iter().enumerate().flat_map(|(at, directions)| {
                let (left, right) = (at as f64 * bar_width, (at + 1) as f64 * bar_width);
                let rates = directions.iter().map(|rates| rates[which]).filter(|&rate| rate != 0.0);
                rates.map(move |rate| Rectangle::new([(left, 0.0), (right, rate)], color.filled()))
            });
            chart.draw_series(rectangles)?;
        }
    }
    Ok(())
}

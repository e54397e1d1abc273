//! The pieces of a self-contained page: text, tables and log-log plots.

/// Text as a page shows it, never as markup.
pub(crate) fn escaped(text: impl AsRef<[u8]>) -> String {
    let text = String::from_utf8_lossy(text.as_ref());
    [('&', "&amp;"), ('<', "&lt;"), ('>', "&gt;"), ('"', "&quot;")]
        .into_iter()
        .fold(text.into_owned(), |text, (special, entity)| text.replace(special, entity))
}

/// `body` is markup.
pub(crate) fn document(title: &str, body: &str) -> String {
    format!(
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <title>{0}</title>\n<style>\n{1}</style>\n<h1>{0}</h1>\n{body}</html>\n",
        escaped(title),
        include_str!("page.css")
    )
}

pub(crate) fn table<Row: IntoIterator<Item = String>>(
    headings: impl IntoIterator<Item = impl AsRef<[u8]>>,
    rows: impl IntoIterator<Item = Row>,
) -> String {
    let headings: String = headings.into_iter().map(|text| format!("<th>{}", escaped(text))).collect();
    let row = |row: Row| {
        format!("<tr>{}\n", row.into_iter().map(|text| format!("<td>{}", escaped(text))).collect::<String>())
    };
    format!(
        "<div class=\"wide\"><table>\n<tr>{headings}\n{}</table></div>",
        rows.into_iter().map(row).collect::<String>()
    )
}

/// A logarithmic axis of whole decades.
#[derive(Clone, Copy)]
pub(crate) struct Axis<'a> {
    title: &'a str,
    decades: (i32, i32),
}

impl<'a> Axis<'a> {
    pub fn spanning(title: &'a str, values: impl Iterator<Item = f64>) -> Self {
        let decades = values.filter(|value| value.is_normal()).map(|value| value.log10().floor() as i32);
        let decades = decades.fold(None, |span: Option<(i32, i32)>, at| {
            Some(span.map_or((at, at + 1), |(low, high)| (low.min(at), high.max(at + 1))))
        });
        Self { title, decades: decades.unwrap_or((0, 1)) }
    }

    pub fn low(self) -> f64 {
        10f64.powi(self.decades.0)
    }

    pub fn high(self) -> f64 {
        10f64.powi(self.decades.1)
    }

    fn fraction(self, value: f64) -> f64 {
        (value.log10() - f64::from(self.decades.0)) / f64::from(self.decades.1 - self.decades.0)
    }

    fn ticks(self) -> impl Iterator<Item = (f64, String)> {
        (self.decades.0..=self.decades.1).map(|decade| {
            let value = 10f64.powi(decade);
            (value, if decade.abs() <= 3 { value.to_string() } else { format!("1e{decade}") })
        })
    }
}

/// An SVG plot. Series are coloured by the classes `s0`, `s1` and so on.
pub(crate) struct Plot<'a> {
    size: (f64, f64),
    x: Axis<'a>,
    y: Axis<'a>,
    marks: String,
    labels: Vec<(f64, f64)>,
}

impl<'a> Plot<'a> {
    const LEFT: f64 = 60.0;
    const BELOW: f64 = 44.0;
    const EDGE: f64 = 18.0;

    pub fn new(width: f64, height: f64, x: Axis<'a>, y: Axis<'a>) -> Self {
        let mut plot = Self { size: (width, height), x, y, marks: String::new(), labels: Vec::new() };
        for (value, text) in x.ticks() {
            plot.line("rule", [(value, y.low()), (value, y.high())]);
            plot.text((plot.place((value, y.low())).0, height - Self::BELOW + 16.0), "middle", &text);
        }
        for (value, text) in y.ticks() {
            plot.line("rule", [(x.low(), value), (x.high(), value)]);
            plot.text((Self::LEFT - 6.0, plot.place((x.low(), value)).1 + 4.0), "end", &text);
        }
        plot
    }

    fn place(&self, (x, y): (f64, f64)) -> (f64, f64) {
        let (width, height) = (self.size.0 - Self::LEFT - Self::EDGE, self.size.1 - Self::BELOW - Self::EDGE);
        (Self::LEFT + width * self.x.fraction(x), Self::EDGE + height * (1.0 - self.y.fraction(y)))
    }

    fn text(&mut self, (x, y): (f64, f64), anchor: &str, text: &str) {
        self.marks +=
            &format!("<text x=\"{x:.1}\" y=\"{y:.1}\" text-anchor=\"{anchor}\">{}</text>", escaped(text));
    }

    pub fn line(&mut self, class: &str, points: impl IntoIterator<Item = (f64, f64)>) {
        let points: String = points
            .into_iter()
            .map(|point| self.place(point))
            .map(|(x, y)| format!("{x:.1},{y:.1} "))
            .collect();
        self.marks += &format!("<polyline class=\"{class}\" points=\"{points}\"/>");
    }

    /// A point that shows `name` under the pointer.
    pub fn dot(&mut self, series: usize, point: (f64, f64), name: &str) {
        let (x, y) = self.place(point);
        self.marks += &format!(
            "<circle class=\"s{series}\" cx=\"{x:.1}\" cy=\"{y:.1}\" r=\"4\"><title>{}</title></circle>",
            escaped(name)
        );
    }

    /// A short text beside a point, moved down until it is clear of the earlier ones.
    pub fn label(&mut self, point: (f64, f64), text: &str) {
        let (x, mut y) = self.place(point);
        while self.labels.iter().any(|other| (other.0 - x).abs() < 15.0 && (other.1 - y).abs() < 11.0) {
            y += 3.0;
        }
        self.labels.push((x, y));
        self.text((x + 7.0, y + 9.0), "start", text);
    }

    pub fn svg(mut self) -> String {
        let (width, height) = self.size;
        self.text(((width + Self::LEFT) / 2.0, height - 6.0), "middle", self.x.title);
        format!(
            "<svg viewBox=\"0 0 {width} {height}\" role=\"img\" aria-label=\"{1} against {0}\">{2}\
             <text transform=\"translate(12 {3}) rotate(-90)\" text-anchor=\"middle\">{1}</text></svg>\n",
            escaped(self.x.title),
            escaped(self.y.title),
            self.marks,
            (height - Self::BELOW) / 2.0
        )
    }
}

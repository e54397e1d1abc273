//! Files that are as a simulator wrote them, whose rows need no interpreting.

use std::io::{BufRead, Read};
use std::path::Path;

use hotloop_device::stats::fields::Dialect;

use super::Layout;
use super::energyplus::{self, LoneValue};
use super::head::{Head, MAX_LINE_BYTES};
use super::numbers::is_number;
use super::read::{Role, read, roles};
use crate::Result;

/// The file's head and the layout that it starts, if the reference reader would have nothing to say of them.
fn plain_head(path: &Path) -> Option<(Head, Layout)> {
    let head = Head::read(path).ok()?;
    let (roles, layout) = roles(&head, None);
    let is_plain = head.terminator == b'\n'
        && head.separator != b' '
        && !head.has_title
        && roles[0] == Role::Label
        && layout.columns() + 1 == roles.len()
        && !layout.names().iter().all(|name| is_number(name))
        && energyplus::rejoined(&head.header).is_none();
    is_plain.then_some((head, layout))
}

/// The text below the header, if that is the header of `layout` and the fast path may try the rows.
pub fn open_plain(path: &Path, layout: &Layout) -> Option<(Dialect, Box<dyn Read + Send>)> {
    let (head, found) = plain_head(path)?;
    let first_may_be_blank = LoneValue::under(found.names(), head.is_padded) == LoneValue::InSecondColumn;
    (found.label_name() == layout.label_name()
        && found.names() == layout.names()
        && layout.has_plain_labels(head.separator))
    .then_some((Dialect { separator: head.separator, first_may_be_blank }, head.rows as _))
}

/// The layout of a table. Its numbers may not have been looked at.
pub fn outline(path: &Path) -> Result<Layout> {
    skim(path).map_or_else(|| Ok(read(path, None)?.layout), Ok)
}

fn skim(path: &Path) -> Option<Layout> {
    let (mut head, mut layout) = plain_head(path)?;
    let mut line = Vec::new();
    while head.rows.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line).ok()? > 0 {
        let label = &line[..memchr::memchr(head.separator, &line)?];
        if !line.ends_with(b"\n") || label.trim_ascii().is_empty() || memchr::memchr(b'"', &line).is_some() {
            return None;
        }
        layout.push_row(label).ok()?;
        line.clear();
    }
    (layout.rows() > 0).then_some(layout)
}
